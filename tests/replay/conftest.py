import importlib

import pytest

from tests.support.server import Server, json_response


@pytest.fixture
def pytester(request):
    """It forgets what an inner run imports, so import the slow modules first."""
    for name in ("httpx", "turntape.store", "turntape_replay.pytest_plugin.fixture", "rich.text"):
        importlib.import_module(name)
    return request.getfixturevalue("pytester")


@pytest.fixture
def provider():
    """Stands where the real model would be. A replay must never reach it."""
    with Server(lambda _: json_response({}, 418), tls=True) as server:
        yield server
    assert server.received == []
