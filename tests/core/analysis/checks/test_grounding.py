import pytest
from msgspec.structs import replace

from tests.support.checks import found, tool, with_requests
from tests.support.composed_turns import call, composed
from tests.support.edits import edited
from turntape.model import Media, Message, Text

UUID = "3f2b8c1e-7a4d-4e9b-b6c5-0d1e2f3a4b5c"


def asked(question, made, earlier="none"):
    return composed((question, [(call("search"), earlier)], [(made, "ok")], "Done."))


def is_flagged(conversation):
    return bool(found("ungrounded-argument", conversation))


@pytest.mark.parametrize(
    ("made", "earlier"),
    [
        (call("get", Id=49), {"Id": 495}),
        (call("get", customerID="C-1002"), {"id": "C-1001"}),
        (call("get", order_id="ORD-495"), {"id": "C-495"}),
        (call("get", target=UUID), "none"),
        (call("get", account_id="YOUR_ACCOUNT_ID"), "none"),
        (call("get", filter={"ids": ["A-100", "A-200"]}), ["A-100"]),
        (call("get", 注文番号="88213"), "なし"),
        (call("add_to_cart", cart_id="cart_8812"), "none"),
    ],
)
def test_invented_identifier_is_flagged(made, earlier):
    assert is_flagged(asked("Look it up.", made, earlier))


@pytest.mark.parametrize(
    ("question", "made", "earlier"),
    [
        ("Look.", call("get", Id=495.0), {"Id": 495}),
        ("Look.", call("get", id="顧客-12"), r'{"id": "\u9867\u5ba2-12"}'),
        ("Look.", call("get", id="a/77"), r'{"ids": "x\na\/77"}'),
        ("注文ＡＢ－１２３４の状況は？", call("get", order_id="AB-1234"), "none"),
        ("Where is order 123?", call("get", order_id="ORD-0123"), "none"),
        ("Account 1234 5678", call("get", account_number="12345678"), "none"),
        ("Open logs2026.", call("get", arn="arn:aws:s3:::logs2026"), "none"),
        ("Look.", call("get", calendar_id="primary", zone_id="Etc/GMT+9", limit=100), "none"),
        ("Look.", call("get", paid=250, valid="2026-01-01", grid="10x10"), "none"),
        ("Pay.", call("pay", idempotency_key=UUID), "none"),
        ("Note it.", call("create_note", note_id="note-17"), "none"),
        ("Plan.", call("plan", todos=[{"id": "step-10"}]), "none"),
    ],
)
def test_value_that_was_given_or_is_no_identifier_passes(question, made, earlier):
    assert not is_flagged(asked(question, made, earlier))


def test_id_from_the_system_prompt_or_a_definition_passes():
    conversation = asked("Look.", call("get", id="T-77"))

    assert not is_flagged(with_requests(conversation, system=(Text("Tenant: T-77"),)))
    assert not is_flagged(with_requests(conversation, tools=(tool("get", id={"enum": ["T-77"]}),)))


def test_later_result_does_not_excuse_an_id():
    assert is_flagged(composed(("Look.", [(call("get", id="T-77"), {"id": "T-77"})], "T-77.")))


def test_nothing_is_claimed_where_the_model_read_what_the_recording_lacks():
    conversation = asked("Look.", call("get", id="T-77"))
    first = conversation.round_trips[0].request
    picture = Message("user", (Media(kind="image", data="AA=="),))

    for request in (replace(first, messages=(picture,)), replace(first, previous_reply_id="r0")):
        assert not is_flagged(edited(conversation, 0, request=request))
