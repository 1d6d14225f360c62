"""Not needed in your project: it lets turntape's own test run import this folder's modules, and
gives boto3 an endpoint where nothing listens, to show that a replay needs none."""

import socket
import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parent))


@pytest.fixture(autouse=True)
def no_bedrock(request, monkeypatch):
    import boto3
    import contacts_agent

    if request.config.getoption("turntape_mode") != "replay":
        yield
        return
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        nowhere = f"http://127.0.0.1:{closed.getsockname()[1]}"
        client = boto3.client("bedrock-runtime", "ap-northeast-1", endpoint_url=nowhere)
        monkeypatch.setattr(contacts_agent, "bedrock", client)
        yield
