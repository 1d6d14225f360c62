"""`assert_no_findings`, when replaying and when recording."""

import httpx
import pytest

from tests.support.model_server import ModelServer, calls
from tests.support.tapes import saved

TAPE = """
    turntape: 1
    api: openai-chat
    model: small
    conversations:
      - round_trips:
          - user: Look it up.
            reply: [{call: get, id: call_1, arguments: {id: X-99}}]
"""
BODY = {"model": "small", "messages": [{"role": "user", "content": "Look it up."}]}


@pytest.fixture
def opened(request, tmp_path, monkeypatch):
    def opened(mode):
        monkeypatch.setattr(request.config.option, "turntape_mode", mode)
        request.node.add_marker(pytest.mark.turntape(saved(tmp_path, TAPE)))
        return request.getfixturevalue("turntape")

    return opened


def test_replayed_fault_fails_unless_only_new_ones_count(opened, provider):
    turntape = opened("replay")
    with pytest.raises(AssertionError, match="nothing to check"):
        turntape.assert_no_findings()
    httpx.post(f"{provider.url}/v1/chat/completions", json=BODY)

    turntape.assert_no_findings()
    turntape.assert_no_findings("warning", only_new=True)
    with pytest.raises(AssertionError, match=r"warning ungrounded-argument: .*X-99"):
        turntape.assert_no_findings("warning")


def test_recording_is_compared_with_the_old_tape(opened):
    turntape = opened("record")
    with ModelServer([calls("get", id="Y-11"), calls("get", user_id="U-22")]) as model:
        httpx.post(f"{model.url}/v1/chat/completions", json=BODY)
        turntape.assert_no_findings("warning", only_new=True)
        httpx.post(f"{model.url}/v1/chat/completions", json=BODY)

    with pytest.raises(AssertionError, match="U-22"):
        turntape.assert_no_findings("warning", only_new=True)
