"""A rerun's results in words. The same lines serve the terminal, pytest and JUnit."""

from collections import Counter
from collections.abc import Iterator, Sequence

from rich import box
from rich.table import Table
from rich.text import Text

from turntape.analysis.diff import Difference
from turntape.analysis.figures import Figures, change
from turntape.display import one_line, plural, visible
from turntape.jsonvalue import Json, canonical
from turntape.phrases import call_line, text_line
from turntape.prices import dollars
from turntape.request_diff_text import text_diff_lines
from turntape_replay.rerun.results import TapeResult, TurnResult

_SIDES = ("recorded", "live")
_SHORT = 200  # Longer texts are cut down to where they differ.
_MOST_DIFFERENCES = 12
_STYLES = {"passed": "green", "failed": "bold red", "not finished": "bold yellow"}


def outcome(result: TapeResult) -> str:
    return "not finished" if result.errors else "passed" if result.passed else "failed"


def report_lines(result: TapeResult) -> Iterator[Text]:
    heading = Text.assemble(
        (visible(result.subject.name), "bold"), ": ", (outcome(result), _STYLES[outcome(result)])
    )
    if result.runs[-1].repeat > 1 and result.pass_rate is not None:
        heading.append(f", pass rate {result.pass_rate:.0%} (needs {result.min_pass_rate:.0%})")
    yield heading
    for turn in result.turns:
        yield from (_indented(line) for line in turn_lines(result, turn))
    yield from (_indented(Text(visible(note), "dim")) for note in result.notes)


def plain_report(result: TapeResult) -> str:
    lines = [line.plain for line in report_lines(result)]
    return "\n".join(lines + [f"  {visible(error)}" for error in result.errors])


def turn_lines(result: TapeResult, turn: TurnResult) -> list[Text]:
    """Nothing for a turn that went just as recorded."""
    found = [each for repeat in turn.repeats for each in repeat.differences]
    distinct = {canonical(each): each for each in found}
    counts = Counter(map(canonical, found))
    lines = []
    for key, difference in list(distinct.items())[-_MOST_DIFFERENCES:]:
        title, details = _describe(difference)
        times = f" ({counts[key]}×)" if counts[key] > 1 else ""
        lines += [Text(title + times, "red"), *details]
    if len(distinct) > _MOST_DIFFERENCES:
        lines.insert(0, Text(f"{len(distinct) - _MOST_DIFFERENCES} more are in --json", "dim"))
    recorded, live = turn.repeats[0].before, turn.repeats[0].after
    assert recorded
    assert live
    old, new = recorded.answer, live.answer
    is_judged = any(each.kind == "wording" for each in found)
    if old is not None and new is not None and old != new and not is_judged:
        lines += [Text("other wording, which is no failure", "dim"), *_compared(old, new)]
    heading = Text.assemble(
        (f"Turn {turn_name(result, turn)}  ", "bold"), one_line(recorded.question, 70)
    )
    return [heading, *map(_indented, lines)] if lines else []


def turn_name(result: TapeResult, turn: TurnResult) -> str:
    has_several = len(result.subject.tape.conversations) > 1
    return f"{turn.number} of {turn.conversation}" if has_several else str(turn.number)


def summary_table(results: Sequence[TapeResult]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for name in ("tape", "turn", "result", "round trips", "tokens", "cost", "latency"):
        table.add_column(name, overflow="fold")
    for result in results:
        for position, turn in enumerate(result.turns):
            label = Text("" if position else visible(result.subject.name))
            table.add_row(
                label, turn_name(result, turn), _verdict(turn), *_changes(turn.recorded, turn.live)
            )
    turns = [turn for result in results for turn in result.turns]
    if len(turns) > 1:
        sides = ([turn.recorded for turn in turns], [turn.live for turn in turns])
        table.add_section()
        table.add_row("total", "", "", *_changes(*map(_added_up, sides)), style="bold")
    return table


def tally(results: Sequence[TapeResult]) -> str:
    counts = Counter(map(outcome, results))
    noun = "tape" if all(each.subject.path for each in results) else "conversation"
    parts = ", ".join(f"{counts[name]:,} {name}" for name in _STYLES if counts[name])
    return f"{plural(len(results), noun)}: {parts}."


def _describe(difference: Difference) -> tuple[str, list[Text]]:
    expected, actual = difference.expected, difference.actual
    match difference.kind:
        case "changed_call":
            if max(len(_call(expected)), len(_call(actual))) <= _SHORT:
                return "changed call", _compared(_call(expected), _call(actual))
            old, new = (canonical(each["arguments"]).decode() for each in (expected, actual))
            return f"changed call to {one_line(actual['name'])}", _compared(old, new)
        case "missing_call":
            return f"missing call: {_call(expected)}", []
        case "extra_call":
            return f"extra call: {_call(actual)}", []
        case "call_order":
            old, new = (", ".join(map(_call, each)) for each in (expected, actual))
            return "calls in another order", _compared(old, new)
        case "missing_stub":
            advice = "  If the call is right, loosen its arguments or add a stub under `expect:`."
            return f"no stub for {_call(actual)}, so the turn ended", [Text(advice, "dim")]
        case "loop":
            return (
                f"loop: no answer after {plural(actual, 'round trip')} (recorded: {expected})",
                [],
            )
        case "token_budget":
            return f"over the token budget: {actual:,} of {expected:,}", []
    return "wording", _compared(expected, actual, ("expected", "live"))


def _call(row: Json) -> str:
    return call_line(row["name"], row["arguments"])


def _compared(old: str, new: str, sides: tuple[str, str] = _SIDES) -> list[Text]:
    if max(len(old), len(new)) > _SHORT and old[:20] == new[:20]:
        return text_diff_lines(old, new, sides)
    return [
        Text.assemble((f"  {side + ':':<10}", "dim"), text_line(text))
        for side, text in zip(sides, (old, new), strict=True)
    ]


def _verdict(turn: TurnResult) -> Text:
    kinds = [each.kind for repeat in turn.repeats for each in repeat.differences]
    # A loop is the cause of the missing and extra calls that come with it.
    words = "loop" if "loop" in kinds else kinds[0].replace("_", " ") if kinds else "same"
    if len(turn.repeats) > 1:
        words = f"{turn.passes}/{len(turn.repeats)} same"
    return Text(words, "red" if kinds else "green")


def _changes(recorded: Figures, live: Figures) -> list[str]:
    old, new = (f"{each.round_trips:,.1f}".removesuffix(".0") for each in (recorded, live))
    return [
        old if old == new else f"{old} → {new}",
        change(recorded.tokens, live.tokens, "{:,.0f}".format),
        change(recorded.cost, live.cost, dollars),
        change(recorded.latency_ms, live.latency_ms, lambda ms: f"{ms / 1000:,.1f}s"),
    ]


def _added_up(figures: Sequence[Figures]) -> Figures:
    columns = {
        name: [getattr(each, name) for each in figures] for name in Figures.__struct_fields__
    }
    totals: Json = {name: None if None in each else sum(each) for name, each in columns.items()}
    return Figures(**totals)


def _indented(line: Text) -> Text:
    return Text("  ") + line
