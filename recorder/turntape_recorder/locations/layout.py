"""How Bedrock names what it writes to S3. A downloaded copy keeps those names."""

import re
from datetime import UTC, datetime, timedelta

from turntape_recorder.locations.base import Window

# A record is delivered after its call has ended, and a call's parent came before it.
MARGIN = timedelta(hours=1)

_BODY = re.compile(
    r"(^|/)(data/[^/]+|[0-9a-f]{8}-[0-9a-f-]{27})_(input|output)(\.json(\.gz)?|_media_[^/]*)$"
)
_DATED_FOLDER = re.compile(
    r"BedrockModelInvocationLogs/[^/]+/(\d{4})(?:/(\d\d)(?:/(\d\d)(?:/(\d\d))?)?)?(?:/|$)"
)
_DATED_FILE = re.compile(r"(?:^|/)(\d{4})(\d\d)(\d\d)T(\d\d)\d{7}Z_\w+\.json(?:\.gz)?$")


def is_moved_body(path: str) -> bool:
    return _BODY.search(path) is not None


def holds_no_records(path: str) -> bool:
    """A moved body is read through its record, or it would count as a second call."""
    return is_moved_body(path) or "amazon-bedrock-logs-permission-check" in path


def may_overlap(path: str, window: Window) -> bool:
    """False if the date in the name of this folder or object puts it well outside the window."""
    if not (window.since or window.until):
        return True
    if (dated := _DATED_FILE.search(path) or _DATED_FOLDER.search(path)) is None:
        return True
    date = tuple(int(part) for part in dated.groups() if part)
    too_early = window.since and date < _date(window.since, -MARGIN)[: len(date)]
    too_late = window.until and date > _date(window.until, MARGIN)[: len(date)]
    return not (too_early or too_late)


def _date(moment: datetime, shift: timedelta) -> tuple[int, ...]:
    try:
        return (moment + shift).astimezone(UTC).timetuple()[:4]
    except OverflowError:
        return (moment.year,)
