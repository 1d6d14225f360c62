"""Conversations as one HTML file. It has no script, and loads nothing."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import jinja2

from turntape import tokens
from turntape.analysis.checks import Settings
from turntape.analysis.growth import SEGMENTS, measure_growth
from turntape.checking import check_settings
from turntape.display import one_line
from turntape.model import Conversation
from turntape.tokens import Estimator
from turntape_viewer.html.charts import charts_of, segments
from turntape_viewer.html.details import detail_of, item_detail
from turntape_viewer.text import spending
from turntape_viewer.text.sequence import ARROWS, LANES
from turntape_viewer.text.sequence.checked import checked_rows

_LISTED_ITEMS = 40


def page(conversations: Iterator[Conversation]) -> Iterator[str]:
    """The page for one conversation or more, in pieces, so that only one is held at a time."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    estimator, checks = tokens.estimator(), check_settings()
    first = next(conversations)
    return templates.get_template("page.html").generate(
        title=one_line(first.title) or first.id,
        conversations=(_section(each, estimator, checks) for each in chain([first], conversations)),
        arrows=ARROWS,
        lanes=LANES,
        segment_names=SEGMENTS,
        segments=segments,
        detail_of=detail_of,
        item_detail=item_detail,
        spending=spending,
    )


def _section(conversation: Conversation, estimator: Estimator, checks: Settings) -> dict[str, Any]:
    growth = measure_growth(conversation, estimator)
    return {
        "conversation": conversation,
        "title": one_line(conversation.title) or conversation.id,
        "growth": growth,
        "rows": checked_rows(conversation, growth, checks),
        "charts": charts_of(growth),
        "largest": growth.items[:_LISTED_ITEMS],
        "unlisted": len(growth.items[_LISTED_ITEMS:]),
    }
