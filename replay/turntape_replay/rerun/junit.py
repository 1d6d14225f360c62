"""A rerun's results as JUnit XML."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from msgspec.structs import asdict

from turntape.display import visible
from turntape_replay.rerun.report import turn_lines, turn_name
from turntape_replay.rerun.results import TapeResult, TurnResult

_NOT_IN_XML = {0xFFFE: "\ufffd", 0xFFFF: "\ufffd"}


def junit_xml(results: Sequence[TapeResult]) -> bytes:
    """A suite for each tape, and a case for each turn. What could not run is an error."""
    root = Element("testsuites", name="turntape rerun")
    for result in results:
        name = _safe(result.subject.name)
        suite = SubElement(root, "testsuite", name=name)
        for turn in result.turns:
            seconds = f"{(turn.live.latency_ms or 0) / 1000:.3f}"
            title = f"turn {turn_name(result, turn)}"
            case = SubElement(suite, "testcase", classname=name, name=title, time=seconds)
            _describe(case, result, turn)
        for error in result.errors:
            case = SubElement(suite, "testcase", classname=name, name="not finished")
            SubElement(case, "error", message=_safe(error))
        if result.notes:
            SubElement(suite, "system-out").text = _safe("\n".join(result.notes))
    for element in (root, *root):
        for count, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error")):
            element.set(count, str(len(element.findall(f".//{tag}"))))
    indent(root)
    return bytes(tostring(root, encoding="utf-8", xml_declaration=True))


def _describe(case: Element, result: TapeResult, turn: TurnResult) -> None:
    kinds = dict.fromkeys(each.kind for each in turn.differences)
    text = _safe("\n".join(line.plain for line in turn_lines(result, turn)))
    if kinds and (result.pass_rate or 0) < result.min_pass_rate:
        SubElement(case, "failure", message=", ".join(kinds)).text = text
    elif text:
        SubElement(case, "system-out").text = text
    properties = SubElement(case, "properties")
    for side, figures in (("recorded", turn.recorded), ("live", turn.live)):
        for name, value in asdict(figures).items():
            if value is not None:
                SubElement(properties, "property", name=f"{side}_{name}", value=str(value))


def _safe(text: str) -> str:
    return visible(text).translate(_NOT_IN_XML)
