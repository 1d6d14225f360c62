"""One whole conversation, as `show` prints it."""

from collections.abc import Iterable, Iterator

from rich.text import Text

from turntape.analysis.growth import Growth
from turntape.display import one_line
from turntape.model import Conversation
from turntape_viewer.text import spending
from turntape_viewer.text.sequence import Row, draw_header, draw_wrapped

_MOST_LINES = 6  # of one message


def draw_conversation(
    conversation: Conversation, growth: Growth, width: int, rows: Iterable[Row]
) -> Iterator[Text]:
    if conversation.title:
        yield Text(one_line(conversation.title), "bold")
    if conversation.round_trips:
        yield Text(spending.identity(conversation), "dim")
        yield Text(spending.totals(growth))
    yield Text()
    yield draw_header(width, legend=bool(conversation.round_trips))
    for row in rows:
        yield from draw_wrapped(row, width, _MOST_LINES)
    if growth.split.total:
        yield Text()
        yield from spending.draw_spending(growth, width)
