"""The main screen, on the sample logs."""

from tests.support.viewer import CONFERENCE, CONTACTS, SAMPLES, viewing

WIDE = (160, 40)


def titles(user):
    return [entry.summary.title[:5] for entry in user.app.screen.conversations.rows[:3]]


async def test_a_newcomer_sees_where_the_tokens_went_and_reads_the_result_in_japanese():
    async with viewing(*SAMPLES) as user:
        assert "of the input tokens went to the system prompt and tool definitions" in user.screen

        await user.press(".")

        assert '   "Name": "髙梨 千尋",' in user.screen


async def test_the_list_sorts_by_each_column_both_ways():
    async with viewing(*SAMPLES) as user:
        assert titles(user) == ["髙梨さんの", "What ", "Which"]
        await user.press("c O")
        assert titles(user) == ["Which", "What ", "髙梨さんの"]
        await user.pilot.click(
            "ConversationList", offset=(user.screen.split("\n")[2].find("Cost"), 1)
        )
        assert titles(user) == ["What ", "髙梨さんの", "Which"]
        await user.press("o")
        assert "with no conversation" in user.selected[0]


async def test_typing_filters_titles_and_enter_searches_escaped_japanese_in_results():
    async with viewing(*SAMPLES, size=WIDE) as user:
        await user.press("c /")
        await user.type("DATAB")
        assert titles(user) == ["Which"]

        await user.press("escape /")
        await user.type("真壁")
        assert "Nothing matches" in user.screen
        await user.press("enter")
        assert titles(user) == ["髙梨さんの"]
        assert "大河内" in user.selected[1]
        assert "真壁 里奈" in user.screen

        await user.press("escape")
        assert len(titles(user)) == 3


async def test_e_goes_round_the_errors_and_unfolds_their_turn():
    async with viewing(CONFERENCE, size=WIDE) as user:
        await user.press("f")
        assert user.screen.count("▸") == 2
        assert "#1" not in user.screen

        await user.press("e")
        assert "502" in user.selected[1]
        await user.press("e")
        assert "invalid-arguments" in user.selected[1]
        await user.press("e")
        assert "422" in user.selected[1]
        await user.press("E E")
        assert "502" in user.selected[1]

        await user.press("space")
        assert "▸─ Turn 1" in user.selected[1]


async def test_b_ranks_the_growth_and_the_detail_says_why_the_round_trips_were_linked():
    async with viewing(CONTACTS, size=WIDE) as user:
        await user.press("b")
        assert "+504" in user.selected[1]
        assert "Follows #4  linked by: same tool-call id" in user.screen
        assert "only now" in user.screen

        await user.press("b")
        assert "+131" in user.selected[1]


async def test_the_tabs_show_the_request_the_reply_the_raw_body_and_the_headers():
    async with viewing(CONFERENCE, size=WIDE) as user:
        await user.press("j j 2")
        assert "You staff the help desk" in user.screen
        await user.press("3")
        assert "call get_schedule" in user.screen
        await user.press("l")
        assert '"role": "system"' in user.screen
        await user.press("5")
        assert "x-request-id" in user.screen

        await user.press(".")
        assert "GET https://desk.example.com/get_schedule" in user.screen
        assert "not-a-real-key" not in user.screen


async def test_the_detail_can_be_searched_and_copied():
    async with viewing(CONTACTS) as user:
        await user.press("j j 2 enter /")
        await user.type("personid")
        await user.press("enter")
        assert "match 1/4" in user.screen
        assert '"PersonId"' in user.screen
        await user.press("N")
        assert "match 4/4" in user.screen

        await user.press("y")
        assert "9223372036854775807" in user.app.clipboard


async def test_the_mouse_selects_rows_tabs_and_text():
    async with viewing(CONTACTS) as user:
        await user.pilot.click("SequencePane", offset=(30, 7))
        await user.settle()
        assert "1 Result" in user.screen

        await user.pilot.mouse_down("DetailPane", offset=(5, 3))
        await user.settle()
        await user.pilot.hover("DetailPane", offset=(10, 3))
        await user.pilot.mouse_up("DetailPane", offset=(10, 3))
        await user.press("y")
        assert user.app.clipboard == '"Name"'

        await user.pilot.click("DetailPane", offset=(38, 0))
        await user.settle()
        assert "a log keeps no headers" in user.screen


async def test_the_footer_keeps_help_and_quit_at_any_width_and_its_keys_can_be_clicked():
    async with viewing(CONTACTS, size=(60, 24)) as user:
        footer = user.screen.splitlines()[-1]
        assert footer.endswith("? Help q Quit")

        await user.pilot.click("KeyBar", offset=(footer.index("Tokens"), 0))

        await user.sees("Input by round trip")


async def test_zoom_gives_each_pane_in_turn_the_whole_screen():
    async with viewing(CONTACTS) as user:
        await user.press("z")
        assert "Turn 2" in user.screen
        assert "Conversations" not in user.screen
        await user.press("tab")
        assert "Turn 1" not in user.screen
        assert "turntape vocabulary" in user.screen
        await user.press("z")
        assert "Conversations" in user.screen
