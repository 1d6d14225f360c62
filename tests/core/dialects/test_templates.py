"""Histories inside one prompt."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.dialects import PROMPT_MODELS, request_at, resent, sent
from turntape.model import Capture, Message, Origin, Request, Text, text_of
from turntape.store import Store

URL = "/model/meta.llama3-8b-instruct-v1:0/invoke"
HEADER = "<|start_header_id|>{}<|end_header_id|>\n\n".format
# Each is the first prompt, and what the second adds after the reply.
CHATS = [
    (
        f"\n<|begin_of_text|>{HEADER('system')}Be brief.<|eot_id|>\n"
        f"{HEADER('user')}Hi?<|eot_id|>{HEADER('assistant')}",
        f"<|eot_id|>{HEADER('user')}Why?<|eot_id|>{HEADER('assistant')}",
    ),
    ("<s>[INST] <<SYS>>\nBe brief.\n<</SYS>>\n\nHi? [/INST]", " </s><s>[INST] Why? [/INST]"),
    (
        "<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\nHi?<|im_end|>\n"
        "<|im_start|>assistant\n",
        "<|im_end|>\n<|im_start|>user\nWhy?<|im_end|>\n<|im_start|>assistant\n",
    ),
    ("Be brief.\n\nHuman: Hi?\n\nAssistant:", "\n\nHuman: Why?\n\nAssistant:"),
    ("Be brief.\nUser: Hi?\nBot:", "\nUser: Why?\nBot:"),
]


def asking(prompt):
    return request_at(URL, {"prompt": prompt})


def said(request):
    return text_of(request.system), [(each.role, each.text) for each in request.messages]


@pytest.mark.parametrize(("first", "more"), CHATS)
def test_a_templated_prompt_is_read_as_messages_and_written_as_it_came(first, more):
    prompt = f"{first}Hello.{more}"

    request = asking(prompt)

    assert said(request) == (
        "Be brief.",
        [("user", "Hi?"), ("assistant", "Hello."), ("user", "Why?")],
    )
    assert sent("bedrock-invoke", request) == {"prompt": prompt}


def test_the_usual_template_adds_no_joints_to_a_tape():
    prompt = f"<|begin_of_text|>{HEADER('user')}Hi?<|eot_id|>{HEADER('assistant')}"

    request = asking(prompt)

    assert request.settings.extra == {"template": {}}
    assert sent("bedrock-invoke", request) == {"prompt": prompt}


@pytest.mark.parametrize(("first", "more"), CHATS)
def test_a_growing_prompt_is_one_conversation(first, more):
    captures = [
        Capture(
            kind="file",
            origin=Origin("f", index),
            url=URL,
            request_body=json.dumps({"prompt": prompt}).encode(),
            response_body=b'{"generation": " Hello.", "stop_reason": "stop"}',
        )
        for index, prompt in enumerate([first, f"{first} Hello.{more}"])
    ]

    with Store.temporary() as store:
        store.add(captures)
        opening, following = sorted(store.summaries(), key=lambda trip: trip.origin.index)

    assert (following.parent, following.turn) == (opening.id, 2)


@pytest.mark.parametrize(
    "prompt", ["Sum this up:\nUser: Hi\nBot: Hello\nSummary:", "Is <s>this</s> struck out?"]
)
def test_a_prompt_that_is_no_chat_stays_whole(prompt):
    assert said(asking(prompt)) == ("", [("user", prompt)])


@pytest.mark.parametrize("model", PROMPT_MODELS)
def test_a_history_from_elsewhere_is_written_in_the_models_own_template(model):
    roles = "user", "assistant", "user"
    request = Request(model=model, messages=tuple(Message(role, (Text(role),)) for role in roles))

    assert said(resent("bedrock-invoke", request)) == said(request)


PIECES = ["[INST]", "[/INST]", "<<SYS>>", "</s>", "\n\nHuman:", "\nBot:", " ", "\n", "x"]


@given(st.lists(st.sampled_from(PIECES), min_size=1).map("".join))
def test_no_word_of_a_prompt_is_lost(prompt):
    assert sent("bedrock-invoke", asking(prompt))["prompt"].count("x") == prompt.count("x")
