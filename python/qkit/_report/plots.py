"""The drawings of the HTML report, in SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import Element

from qkit._report import formatting
from qkit._report.markup import tag
from qkit._report.records import Layer

# Beyond this, error is float rounding, and would flatten the part of the plot that matters.
_HIGHEST_SQNR = 120.0
_TIME_BASE = 360


@dataclass(frozen=True)
class _Axis:
    """Maps values to pixels. Those out of range go to the nearer end."""

    low: float
    high: float
    start: float
    end: float

    def __call__(self, value: float) -> float:
        share = (value - self.low) / (self.high - self.low) if self.high > self.low else 0.5
        return self.start + (self.end - self.start) * (min(share, 1) if share > 0 else 0)


def error_plot(layers: Sequence[Layer], marked: Sequence[int]) -> Element:
    """Draws SQNR along the graph and time below it, with a ring around the `marked` layers."""
    ticks = _sqnr_ticks([sqnr for layer in layers for sqnr in (layer.own.sqnr, layer.total.sqnr)])
    x, y = _Axis(-0.5, len(layers) - 0.5, 56, 1112), _Axis(ticks[0], ticks[-1], 268, 14)
    parts = []
    for tick in ticks:
        parts.append(tag("line", class_="grid", x1=x.start, x2=x.end, y1=y(tick), y2=y(tick)))
        parts.append(tag("text", f"{tick} dB", x=x.start - 8, y=y(tick) + 4, text_anchor="end"))
    for index in range(0, len(layers), len(layers) // 30 + 1):
        parts.append(tag("text", str(index), x=x(index), y=_TIME_BASE + 20, text_anchor="middle"))
    points = (f"{x(index):.1f},{y(layer.total.sqnr):.1f}" for index, layer in enumerate(layers))
    parts.append(tag("polyline", class_="total", points=" ".join(points)))
    parts += [
        tag("circle", class_="ring", cx=x(index), cy=y(layers[index].own.sqnr), r=8)
        for index in marked
    ]
    longest = max((layer.seconds for layer in layers), default=0)
    time = _Axis(0, longest or 1, _TIME_BASE, 290)
    parts.append(tag("line", class_="grid", x1=x.start, x2=x.end, y1=time.start, y2=time.start))
    parts.append(
        tag("text", f"{formatting.microseconds(longest) or 0} µs", x=x.start, y=time.end - 4)
    )
    parts += [_column(index, layer, x, y, time) for index, layer in enumerate(layers)]
    label = "Own and total SQNR of each layer, and its time"
    return tag("svg", *parts, id="errors", viewBox="0 0 1120 388", aria_label=label)


def _sqnr_ticks(values: Sequence[float]) -> range:
    plotted = [value for value in values if abs(value) < _HIGHEST_SQNR] or [0, _HIGHEST_SQNR - 1]
    step = 10 if max(plotted) - min(plotted) > 35 else 5
    first, last = math.floor(min(plotted) / step), math.floor(max(plotted) / step) + 1
    return range(first * step, last * step + 1, step)


def _column(index: int, layer: Layer, x: _Axis, y: _Axis, time: _Axis) -> Element:
    """A layer's two points and its bar, in a strip that names it and leads to its row."""
    own, total = formatting.with_unit(layer.own.sqnr), formatting.with_unit(layer.total.sqnr)
    left, top = x(index - 0.5), time(layer.seconds)
    width, duration = x(index + 0.5) - left, formatting.microseconds(layer.seconds) or 0
    own_style = "own" if y.low <= layer.own.sqnr <= y.high else "own beyond"
    return tag(
        "a",
        tag("title", f"{index}: {layer.name}; own {own}, total {total}; {duration} µs"),
        tag("rect", class_="strip", x=left, y=y.end, width=width, height=time.start - y.end),
        tag("rect", class_="time", x=left, y=top, width=0.8 * width, height=time.start - top),
        tag("circle", class_="total", cx=x(index), cy=y(layer.total.sqnr), r=2.5),
        tag("circle", class_=own_style, cx=x(index), cy=y(layer.own.sqnr), r=3.5),
        href=f"#layer-{index}",
    )


def histogram(layer: Layer) -> Element:
    """Draws the counts on a logarithmic scale, since clipping is about the thin tails."""
    least, most = layer.histogram_range
    low, high = layer.clip_range or layer.histogram_range
    x = _Axis(min(least, low), max(most, high), 4, 256)
    y = _Axis(0, math.log1p(max(layer.histogram)), 76, 8)
    width = (most - least) / len(layer.histogram)

    outlines = {"kept": "", "cut": ""}
    for index, count in enumerate(layer.histogram):
        if count:
            left = least + index * width
            start, end = x(left), max(x(left + width), x(left) + 1)
            style = "cut" if left + width / 2 < low or left + width / 2 > high else "kept"
            top = y(math.log1p(count))
            outlines[style] += f"M{start:.1f} {y.start}V{top:.1f}H{end:.1f}V{y.start}z"

    parts = [tag("path", class_=style, d=outline) for style, outline in outlines.items() if outline]
    if layer.clip_range:
        band = tag("rect", class_="range", x=x(low), y=2, width=x(high) - x(low), height=74)
        limits = tag("path", class_="limit", d=f"M{x(low):.1f} 2V76M{x(high):.1f} 2V76")
        parts = [band, *parts, limits]
    parts.append(tag("line", class_="grid", x1=x.start, x2=x.end, y1=y.start, y2=y.start))
    parts.append(tag("text", f"{x.low:.3g}", x=x.start, y=91))
    parts.append(tag("text", f"{x.high:.3g}", x=x.end, y=91, text_anchor="end"))
    label = f"Histogram of {layer.tensor}"
    return tag("svg", *parts, class_="histogram", viewBox="0 0 260 96", aria_label=label)
