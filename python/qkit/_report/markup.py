"""HTML and SVG as a tree of elements, which ElementTree escapes as it writes them."""

from xml.etree.ElementTree import Element, tostring

from qkit._terminal import printable


def tag(name: str, /, *children: Element | str, **attributes: str | float | None) -> Element:
    """In an attribute's name, "_" stands for "-" and is dropped at the end, as in `class_`."""
    element = Element(name)
    for key, value in attributes.items():
        if value is not None:
            text = printable(value) if isinstance(value, str) else f"{round(value, 1):g}"
            element.set(key.rstrip("_").replace("_", "-"), text)
    for child in children:
        if not isinstance(child, str):
            element.append(child)
        elif len(element):
            element[-1].tail = (element[-1].tail or "") + printable(child)
        else:
            element.text = (element.text or "") + printable(child)
    return element


def to_page(root: Element) -> str:
    return f"<!DOCTYPE html>\n{tostring(root, 'unicode', method='html')}\n"
