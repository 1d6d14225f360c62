"""A mistake in a tape, worded for the person who has just edited it."""

import difflib
import re

import yaml

from turntape.display import one_line
from turntape.tape.document import SettingsShape, Shape, ShapeError, ToolShape, UsageShape

_UNKNOWN_KEY = re.compile(r"Object contains unknown field `(.*)`", re.DOTALL)
_STEP = re.compile(r"\.(\w+)|\[(\d+)\]")


def explain(mistake: ShapeError, path: str, text: bytes | None) -> str:
    message, place = str(mistake), mistake.place
    steps = [key or int(index) for key, index in _STEP.findall(place)]
    if unknown := _UNKNOWN_KEY.fullmatch(message):
        steps.append(unknown[1])
        likely = difflib.get_close_matches(unknown[1].lower(), _keys(Shape) - {unknown[1]}, n=1)
        message = f"`{unknown[1]}` is not a key here" + "".join(
            f"; is it `{key}`?" for key in likely
        )
    elif place.endswith(".region"):
        message = "Expected the name of a region, such as us-east-1"
    where = f"{path}, line {_line(text, steps)}" if text else path
    if place:
        where += f", at {place.removeprefix('.')}"
    stop = "" if message.endswith("?") else "."
    return f"{where}: {one_line(message, 300)}{stop} Correct the tape, or export it again."


def _keys(shape: type[Shape]) -> set[str]:
    shapes = (shape, SettingsShape, ToolShape, UsageShape)
    own = {key for each in shapes for key in each.__struct_fields__}
    return own.union(*map(_keys, shape.__subclasses__()))


def _line(text: bytes, steps: list[str | int]) -> int:
    node = marked = yaml.compose(text, yaml.CSafeLoader)
    for step in steps:
        if isinstance(node, yaml.MappingNode):
            pairs = (pair for pair in node.value if pair[0].value == step)
            marked, node = next(pairs, (marked, None))
        elif isinstance(node, yaml.SequenceNode) and isinstance(step, int):
            marked = node = node.value[step]
    return int(marked.start_mark.line) + 1 if marked else 1
