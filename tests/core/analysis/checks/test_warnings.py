import pytest
from msgspec.structs import replace

from tests.support.checks import found, messages
from tests.support.composed_turns import call, composed
from tests.support.edits import edited


def steps(*pairs):
    return composed(("Go.", *([pair] for pair in pairs), "Done."))


@pytest.mark.parametrize(
    ("result", "words"),
    [
        ("HTTP 401 Unauthorized", "with 401, probably because the tool's API key"),
        ({"error": {"code": 422, "message": "date"}}, "with 422, probably because an argument"),
        ({"statusCode": 502, "body": "no"}, "with 502, probably because the tool's own upstream"),
        ("エラー：上流が応答しません（502）", "with 502"),
        ({"detail": [{"loc": ["date"], "msg": "Field required"}]}, "f failed."),
        ({"result": "Error executing tool f: boom"}, "f failed."),
        ("{'success': False, 'reason': 'closed'}", "f failed."),
        ("KeyError: 'amount 500'", "f failed."),
        ("予約の登録に失敗しました。", "f failed."),
    ],
)
def test_result_that_reads_as_an_error(result, words):
    [message] = messages("tool-error", steps((call("f"), result)))

    assert words in message


@pytest.mark.parametrize(
    "result",
    [
        {"error": None, "rows": 3},
        {"errors": [], "code": 200},
        {"id": "job-1", "status": "error", "error": "out of memory"},
        {"code": 404, "name": "Room"},
        "Error handling in Python uses try and except.",
        "The server returned 450 rows.",
        "エラーはありません。",
        "ERROR: disk full\n" * 500,
    ],
)
def test_result_that_only_speaks_of_errors(result):
    assert found("tool-error", steps((call("f"), result))) == []


BOOK, LOOK = call("BookMeeting", at="13:00"), call("get_state", of="db")
CANCEL, RUN, EDIT = call("cancel_booking", n=1), call("run_tests"), call("edit", line=1)


@pytest.mark.parametrize(
    ("pairs", "kinds"),
    [
        ([(BOOK, "B-1"), (LOOK, "up"), (BOOK, "B-2")], ["write"]),
        ([(BOOK, "Error: busy"), (BOOK, "B-1")], []),
        ([(BOOK, {"status": "needs_confirmation"}), (BOOK, "B-1")], []),
        ([(BOOK, "B-1"), (CANCEL, "ok"), (BOOK, "B-2")], []),
        ([(BOOK, "Error: 1"), (BOOK, "Error: 2"), (BOOK, "Error: 3")], ["loop"]),
        ([(call("summarise_book", n=1), "x")] * 2, []),
        ([(LOOK, "down")] * 2, []),
        ([(LOOK, "down")] * 3, ["loop"]),
        ([(LOOK, "10%"), (LOOK, "60%"), (LOOK, "100%")], []),
        (
            [(RUN, "red"), (EDIT, "ok"), (RUN, "red"), (call("edit", line=2), "ok"), (RUN, "red")],
            [],
        ),
        ([(RUN, "red"), (EDIT, "ok")] * 3, ["loop"]),
    ],
)
def test_repeated_call(pairs, kinds):
    assert [each.kind for each in found("repeated-call", steps(*pairs))] == kinds


@pytest.mark.parametrize(
    ("question", "count"), [("Did it work?", 1), ("Book it again.", 0), ("もう一度お願い", 0)]
)
def test_write_repeated_in_a_later_turn(question, count):
    turns = ("Book.", [(BOOK, "B-1")], "Done."), (question, [(BOOK, "B-2")], "Done.")

    assert len(found("repeated-call", composed(*turns))) == count


def test_retry_of_a_request_repeats_no_call():
    conversation = steps((BOOK, "B-1"))
    first, second = conversation.round_trips
    retry = replace(first, id="retry")

    assert not found("repeated-call", replace(conversation, round_trips=(first, retry, second)))


def test_call_limit_counts_by_turn_and_by_conversation():
    turn = ("Go.", [(call("f", n=n), "ok") for n in range(3)], "Done.")
    conversation = composed(turn, turn)

    assert not found("call-limit", conversation, max_calls_per_turn=3, max_calls_per_conversation=6)
    assert messages(
        "call-limit", conversation, max_calls_per_turn=2, max_calls_per_conversation=5
    ) == [
        "One turn made 3 tool calls, over the limit of 2.",
        "One conversation made 6 tool calls, over the limit of 5.",
    ]


@pytest.mark.parametrize(
    ("said", "answer", "lack"),
    [
        ("Shall I book 13:00?", "Sure.", None),
        ("13時で予約してよろしいですか。", "お願いします", None),
        ("13:00 is free.", "Go ahead.", None),
        ("Shall I book 13:00?", "No problem, do.", None),
        ("13:00 is free. Anything else?", "Book it.", "without asking"),
        ("13時が空いています。", "予約して", "without asking"),
        ("Shall I book 13:00?", "No, wait.", "after the user said no"),
        ("予約しますか？", "いいえ", "after the user said no"),
    ],
)
def test_unconfirmed_write(said, answer, lack):
    conversation = composed(("Hello.", said), (answer, [(LOOK, "up")], [(BOOK, "B-1")], "Done."))

    raised = messages("unconfirmed-write", conversation, writes=("book*",))

    assert [lack in each for each in raised] == ([True] if lack else [])
    assert not found("unconfirmed-write", conversation)


def test_truncated_reply():
    def cut(**how):
        return messages("truncated-reply", edited(composed(("Hi.", "Hel")), 0, **how))

    assert "limit of 1,000 tokens" in cut(stop_reason="max_tokens", max_tokens=1000)[0]
    assert "broke off" in cut(incomplete=True)[0]
    assert cut(stop_reason="max_tokens", max_tokens=1) == []
