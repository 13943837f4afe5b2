"""Building HTML and SVG in which text is escaped unless it is known to be markup."""

import html

from qkit._terminal import printable


class Markup(str):
    """Text that has been escaped."""


def tag(name: str, /, *children: str, **attributes: str | float | None) -> Markup:
    """In an attribute's name, "_" stands for "-" and is dropped at the end, as in `class_`."""
    pairs = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{_value(value)}"'
        for key, value in attributes.items()
        if value is not None
    )
    return Markup(f"<{name}{pairs}>{''.join(map(_escaped, children))}</{name}>")


def _value(value: str | float) -> str:
    return _escaped(value) if isinstance(value, str) else f"{round(value, 1):g}"


def _escaped(text: str) -> str:
    return text if isinstance(text, Markup) else html.escape(printable(text))
