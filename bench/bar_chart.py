"""Draws ratios as horizontal bars in SVG."""

from collections.abc import Mapping
from html import escape

WIDTH = 560
LABELS_WIDTH = 140
LONGEST_BAR = 360
TITLE_HEIGHT = 36
ROW_HEIGHT = 26
BAR_HEIGHT = 16
FOOT_HEIGHT = 28
# An image cannot know the colour of its page. These have a contrast of 4 on white and near black.
INK = "#737c87"
BAR = "#2f7de1"


def svg(title: str, ratios: Mapping[str, float], baseline: str) -> str:
    """The bars start at 0. A dashed line, labelled `baseline`, marks the ratio 1."""
    unit = LONGEST_BAR / max(1, *ratios.values())
    one = LABELS_WIDTH + unit
    bottom = TITLE_HEIGHT + ROW_HEIGHT * len(ratios)
    height = bottom + FOOT_HEIGHT
    shapes = [f"<title>{escape(title)}</title>", _text(WIDTH / 2, 18, title, "middle", bold=True)]
    for row, (label, ratio) in enumerate(ratios.items()):
        top = TITLE_HEIGHT + ROW_HEIGHT * row
        shapes += [
            _text(LABELS_WIDTH - 10, top + 13, label, "end"),
            f'<rect x="{LABELS_WIDTH}" y="{top}" width="{ratio * unit:.1f}" height="{BAR_HEIGHT}" '
            f'rx="2" fill="{BAR}"/>',
            _text(LABELS_WIDTH + max(1, ratio) * unit + 8, top + 13, f"{ratio:.2f}x", bold=True),
        ]
    shapes += [
        f'<path d="M{one:.1f} {TITLE_HEIGHT - 6}V{bottom}" stroke="{INK}" stroke-width="1.5" '
        'stroke-dasharray="4 3"/>',
        _text(one, bottom + 16, baseline, "middle"),
    ]
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" role="img" '
        f'viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="13" fill="{INK}">'
    )
    return "\n  ".join([opening, *shapes]) + "\n</svg>\n"


def _text(x: float, y: float, text: str, anchor: str = "start", bold: bool = False) -> str:
    weight = ' font-weight="bold"' if bold else ""
    return f'<text x="{x:.1f}" y="{y}" text-anchor="{anchor}"{weight}>{escape(text)}</text>'
