import pytest

from tests.support.cli import turntape
from tests.support.faults import contents
from tests.support.logs import write
from tests.support.scattered_log import scattered_log


@pytest.fixture(scope="session")
def logs(tmp_path_factory):
    """Blank files make it heavy enough for worker processes, and still quick to read."""
    folder = tmp_path_factory.mktemp("logs")
    scattered_log(folder, conversations=60, files=24)
    for n in range(0, 24, 3):
        write(folder / f"{n:03}.blank", b" " * 2**20)
    return folder


@pytest.fixture(scope="session")
def clean_store(logs, tmp_path_factory):
    path = tmp_path_factory.mktemp("clean") / "store.db"
    assert "Added 480 round trips" in turntape("import", logs, "--store", path).stdout
    return path


@pytest.fixture(scope="session")
def clean(clean_store):
    """What an import of `logs` holds when nothing goes wrong."""
    return contents(clean_store)


@pytest.fixture
def store(tmp_path, monkeypatch):
    """The file that commands use."""
    monkeypatch.setenv("TURNTAPE_STORE", str(tmp_path / "store.db"))
    return tmp_path / "store.db"
