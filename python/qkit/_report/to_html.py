"""A report as one HTML page, which needs no other file. Its script only arranges the table."""

import math
from collections.abc import Sequence
from importlib import resources
from xml.etree.ElementTree import Element

from qkit._report import findings, formatting, plots
from qkit._report.markup import tag, to_page
from qkit._report.records import Layer, Measurements

_TEXT_HEADINGS = ("#", "Layer", "Precision", "Kernel")
_FIGURE_HEADINGS = (
    *("Own dB", "Total dB", "Worst channel", "Mean error", "Largest error"),
    *("Clipped", "Headroom", "µs"),
)


def render(report: Measurements) -> str:
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width"),
        tag("title", "qkit accuracy report"),
        _embed("style", "page.css"),
    )
    layers = report.layers
    worst, lost = findings.worst_layers(layers), findings.lost_channels(layers)
    sizes = formatting.counted(len(layers), "layer"), formatting.counted(report.samples, "sample")
    body = tag(
        "body",
        tag("h1", "qkit accuracy report"),
        _note(f"{sizes[0]} against the float model, over {sizes[1]}."),
        _cards(report),
        *_findings("Worst layers", worst),
        *_findings("Lost channels", lost),
        *_list("Advice, as tried on these samples", findings.describe_advice(report.advice)),
        *_list("Worst samples", [*map(findings.describe_sample, report.worst_samples)]),
        *_plot(layers, worst),
        *_table(layers),
        *_histograms(layers),
        _embed("script", "page.js"),
    )
    return to_page(tag("html", head, body, lang="en"))


def _embed(name: str, file: str) -> Element:
    element = Element(name)
    element.text = resources.files(__package__).joinpath(file).read_text("utf-8")
    return element


def _note(*parts: Element | str) -> Element:
    return tag("p", *parts, class_="note")


def _list(title: str, lines: Sequence[str]) -> list[Element]:
    return [tag("h2", title), tag("ul", *(tag("li", line) for line in lines))] if lines else []


def _cards(report: Measurements) -> Element:
    cards = [
        (
            f"Output {name}",
            formatting.with_unit(deviation.sqnr),
            f"mean error {deviation.mean:.3g}, largest {deviation.largest:.3g}",
        )
        for name, deviation in report.outputs.items()
    ]
    for score in report.scores:
        original, quantized = findings.describe_score(score)
        cards.append((score.name.capitalize(), quantized, f"{original} in float"))
    if multiplies := sum(layer.multiplies for layer in report.layers):
        in_int8, in_bits = (
            sum(layer.multiplies for layer in report.layers if layer.precision == precision)
            for precision in ("int8", "binary")
        )
        if in_bits:
            cards.append(("Binary multiplies", f"{in_bits / multiplies:.1%}", f"of {multiplies:,}"))
        cards.append(("Multiplies in int8", f"{in_int8 / multiplies:.1%}", f"of {multiplies:,}"))
    if seconds := sum(layer.seconds for layer in report.layers):
        cards.append(("Time", f"{formatting.microseconds(seconds)} µs", "one sample, one thread"))
    boxes = (
        tag("div", tag("span", title), tag("strong", figure), tag("span", detail))
        for title, figure, detail in cards
    )
    return tag("div", *boxes, class_="cards")


def _findings(title: str, found: Sequence[findings.Finding]) -> list[Element]:
    items = [
        tag(
            "li",
            tag("a", finding.name, href=f"#layer-{finding.position}", class_="name"),
            f": {finding.problem}",
        )
        for finding in found
    ]
    return [tag("h2", title), tag("ul", *items)] if items else []


def _plot(layers: Sequence[Layer], worst: Sequence[findings.Finding]) -> list[Element]:
    legend = _note(
        tag("span", "own: given the float model's inputs", class_="key own"),
        tag("span", "total: with what it inherits", class_="key total"),
        tag("span", "worst layers", class_="key ring"),
        tag("span", "time", class_="key time"),
    )
    about = _note("SQNR by layer; higher is better. A hollow point is exact, or off the scale.")
    plot = plots.error_plot(layers, [finding.position for finding in worst])
    panel = tag("div", legend, plot, class_="panel wide")
    return [tag("h2", "Error and time along the graph"), about, panel]


def _table(layers: Sequence[Layer]) -> list[Element]:
    headings = [tag("th", tag("button", heading)) for heading in _TEXT_HEADINGS]
    headings += [tag("th", tag("button", heading), class_="figure") for heading in _FIGURE_HEADINGS]
    rows = (_row(index, layer) for index, layer in enumerate(layers))
    table = tag("table", tag("thead", tag("tr", *headings)), tag("tbody", *rows))
    legend = _note(
        "The worst channel is by a layer's own error; the mean and largest errors are total. "
        "Headroom is the bits that the largest possible sum leaves in the accumulator. "
        "Click a heading to sort."
    )
    groups = (tag("option", it) for it in ("nothing", "module", "ops", "precision"))
    controls = tag(
        "p",
        tag(
            "label",
            "Filter ",
            tag("input", id="filter", type="search", placeholder="name, op or precision"),
        ),
        tag("label", "Group by ", tag("select", *groups, id="group")),
        tag("span", id="shown", class_="note"),
        class_="controls",
    )
    return [tag("h2", "Layers"), legend, controls, tag("div", table, class_="panel wide")]


def _row(index: int, layer: Layer) -> Element:
    def figure(value: float | None, *parts: Element | str, is_bad: bool = False) -> Element:
        """The script sorts by the value, which JavaScript must be able to read."""
        key = None if value is None or math.isnan(value) else f"{min(max(value, -1e99), 1e99):.9g}"
        return tag("td", *parts, class_="figure bad" if is_bad else "figure", data_key=key)

    link = f"#values-{index}" if any(layer.histogram) else None
    name, ops = tag("a", layer.name, href=link, class_="name"), tag("small", layer.ops)
    own, total = layer.own, layer.total
    return tag(
        "tr",
        tag("td", str(index), class_="note", data_key=str(index)),
        tag("td", name, " ", ops, tag("small", layer.reason, class_="reason")),
        tag("td", layer.precision),
        tag("td", layer.kernel, class_="kernel"),
        figure(own.sqnr, formatting.decibels(own.sqnr)),
        figure(total.sqnr, formatting.decibels(total.sqnr)),
        figure(
            own.worst_channel_sqnr,
            tag("small", f"#{own.worst_channel} "),
            formatting.decibels(own.worst_channel_sqnr),
            is_bad=findings.loses_a_channel(layer),
        ),
        figure(total.mean, f"{total.mean:.3g}"),
        figure(total.largest, f"{total.largest:.3g}"),
        figure(
            layer.clipped,
            formatting.percent(layer.clipped) if layer.clip_range else "",
            is_bad=findings.clips_heavily(layer),
        ),
        figure(layer.headroom, formatting.bits(layer.headroom)),
        figure(layer.seconds * 1e6, formatting.microseconds(layer.seconds)),
        id=f"layer-{index}",
    )


def _histograms(layers: Sequence[Layer]) -> list[Element]:
    charts = [
        tag(
            "figure",
            tag("a", f"{index}: {layer.tensor}", href=f"#layer-{index}", class_="name"),
            plots.histogram(layer),
            tag("figcaption", _caption(layer), class_="note"),
            id=f"values-{index}",
            class_="panel",
        )
        for index, layer in enumerate(layers)
        if any(layer.histogram)
    ]
    legend = _note(
        tag("span", "within the clip range", class_="key total"),
        tag("span", "clipped", class_="key cut"),
        "The float values after any equalization; counts are on a logarithmic scale.",
    )
    return [tag("h2", "Values and clip ranges"), legend, tag("div", *charts, class_="charts")]


def _caption(layer: Layer) -> str:
    if layer.clip_range is None:
        return "not rounded"
    low, high = layer.clip_range
    clipped = formatting.percent(layer.clipped) if layer.clipped else "none"
    return f"range {low:.3g} to {high:.3g}; {clipped} clipped"
