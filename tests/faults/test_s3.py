import gzip
import itertools

import pytest

from tests.support.aws import s3_error
from tests.support.cli import turntape, turntape_json
from tests.support.faults import contents
from tests.support.logs import HOUR, lines, moved, write
from tests.support.scattered_log import scattered_log
from turntape.store import Store

EXPIRED = s3_error(400, "ExpiredToken")
OUTAGE = s3_error(500, "InternalError")


@pytest.fixture
def s3(aws, tmp_path):
    """s3://logs has six objects of 8 records, and a seventh whose reply is in data/."""
    folder = tmp_path / "bucket" / HOUR
    scattered_log(folder, conversations=6, files=6)
    record, name, body = moved(1)
    write(folder / "moved.json.gz", gzip.compress(lines(record)))
    write(folder / "data" / name, body)
    aws.upload(tmp_path / "bucket", "logs")
    turntape("import", "s3://logs", "--store", tmp_path / "clean")
    return aws


def round_trips(path):
    """Without captures: a record that was first read without its body keeps that capture too."""
    with Store.open(path) as store:
        return list(store.round_trips())


def assert_the_next_import_completes(s3, store):
    s3.intercept = None
    (counts,) = turntape_json("import", "s3://logs", "--strict")
    assert round_trips(store) == round_trips(store.parent / "clean")
    return counts


@pytest.mark.parametrize("after", [0, 5, 8], ids=["listing", "objects", "moved body"])
def test_credentials_that_expire_stop_the_import_with_how_to_go_on(s3, store, after):
    requests = itertools.count()
    s3.intercept = lambda _: EXPIRED if next(requests) >= after else None

    result = turntape("import", "s3://logs")

    assert result.exit_code == 2
    assert len(result.stderr.splitlines()) == 1
    assert "aws sso login" in result.stderr
    assert "run the command again" in result.stderr
    assert_the_next_import_completes(s3, store)


def test_credentials_that_expire_in_a_worker_process_do_the_same(aws, logs, clean, store):
    aws.upload(logs, "logs")
    aws.intercept = lambda call: EXPIRED if call.path == "/logs/020.json.gz" else None

    result = turntape("import", "s3://logs")
    aws.intercept = None
    (resumed,) = turntape_json("import", "s3://logs")

    assert (result.exit_code, "aws sso login" in result.stderr) == (2, True)
    assert 0 < resumed["round_trips"] < 480
    assert contents(store)[0] == clean[0]


@pytest.mark.parametrize("failing", ["003.json.gz", "r1_output.json.gz"])
def test_an_object_that_fails_is_named_and_read_by_the_next_import(s3, store, failing):
    s3.intercept = lambda call: OUTAGE if call.path.endswith(failing) else None

    result = turntape("import", "s3://logs")

    assert result.exit_code == 0
    assert failing in result.stderr
    assert "Try again" in result.stderr
    assert assert_the_next_import_completes(s3, store)["unchanged_files"] == 6


def test_a_download_that_breaks_off_is_not_taken_for_the_whole_object(s3, store, tmp_path):
    whole = gzip.decompress((tmp_path / "bucket" / HOUR / "003.json.gz").read_bytes())
    cut = 200, b"".join(whole.splitlines(keepends=True)[:4]), len(whole)
    s3.intercept = lambda call: cut if call.path.endswith("003.json.gz") else None

    result = turntape("import", "s3://logs")

    assert "003.json.gz: the download broke off. Try again." in result.stderr
    assert assert_the_next_import_completes(s3, store)["unchanged_files"] == 6


def test_an_error_that_passes_is_retried_unseen(s3, store, tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "2")
    errors = [s3_error(503, "SlowDown")]
    s3.intercept = lambda call: errors.pop() if errors and "003" in call.path else None

    assert (turntape("import", "s3://logs").stderr, errors) == ("", [])
    assert contents(store) == contents(tmp_path / "clean")
