import turntape as library
from tests.support.checks import tool, with_requests
from tests.support.composed_turns import call, composed
from tests.support.model_server import ModelServer, calls
from tests.support.rerunning import rerun_against

TOOLS = (tool("book", minutes={"maximum": 240}),)
LOOSE = {"arguments": {"book": "ignore"}}
TOO_LONG = [calls("book", minutes=300), "Booked."]


def booking(minutes):
    turn = ("Book.", [(call("book", minutes=minutes), "ok")], "Booked.")
    return with_requests(composed(turn), tools=TOOLS)


def test_new_finding_is_a_difference_only_when_asked_for(tape):
    path = tape(booking(30), **LOOSE)

    outcome = rerun_against(TOO_LONG, path, "--fail-on", "error")

    assert (outcome.status, outcome.found) == (1, [(1, "new_finding")])
    assert outcome.row["differences"][0]["actual"]["rule"] == "invalid-arguments"
    assert rerun_against(TOO_LONG, path).status == 0


def test_fault_that_the_recording_has_too_is_not_new(tape):
    assert rerun_against(TOO_LONG, tape(booking(999), **LOOSE), "--fail-on", "note").status == 0


def test_misspelt_rule_is_refused_before_anything_is_sent(tape):
    outcome = rerun_against(TOO_LONG, tape(booking(30)), "--fail-on", "eror")

    assert (outcome.status, outcome.model.requests) == (2, [])


def test_report_says_what_was_found(tape):
    with ModelServer(TOO_LONG) as model:
        result = library.rerun(tape(booking(30), **LOOSE), base_url=model.url, fail_on="error")

    assert not result
    assert "new finding, invalid-arguments: In a call of book, minutes is 300" in str(result)
