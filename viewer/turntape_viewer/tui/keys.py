"""Key bindings. Each has an id, by which a user can move it, and a line for the help screen."""

import re

from textual.binding import Binding, BindingType

type Keys = list[BindingType]


def key(keys: str, action: str, description: str, *, footer: str | None = None) -> Binding:
    """The id is the action's name. With a `footer` label, the footer shows the key too."""
    return Binding(
        keys,
        action,
        description=footer or description,
        tooltip=description,
        show=footer is not None,
        id="-".join(re.findall("[a-z]+", action.lower())),
        # Priority keys act in the order typed, however fast. Escape goes to the innermost taker.
        priority=keys != "escape",
    )
