import pytest
from contacts_agent import ask
from directory import TOOLS

pytestmark = pytest.mark.turntape("contacts.tape.yaml")

QUESTION = "久保田さんのメールアドレスを教えて"


def test_the_agent_finds_an_address(turntape):
    assert "kubota@example.com" in ask(QUESTION)

    turntape.assert_tools_called("search_contacts", "get_contact")
    turntape.assert_tool_called("get_contact", contact_id=311)
    turntape.assert_at_most(round_trips=3, tokens=2_500)


def test_the_loop_works_with_no_real_tool(turntape):
    stubs = {name: turntape.stub(tool) for name, tool in TOOLS.items()}

    assert "kubota@example.com" in ask(QUESTION, tools=stubs)


def test_the_tools_still_give_what_the_model_saw(turntape):
    turntape.assert_tools_unchanged(TOOLS)


@pytest.mark.turntape(refuse=2)
def test_the_agent_survives_a_throttled_call(turntape):
    assert "kubota@example.com" in ask(QUESTION)
    assert turntape.refused == 1
