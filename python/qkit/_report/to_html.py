"""A report as one HTML page, which needs no script and no other file."""

from collections.abc import Sequence
from importlib import resources

from qkit._report import findings, formatting, plots
from qkit._report.markup import Markup, tag
from qkit._report.records import Layer, Measurements

_META = Markup('<meta charset="utf-8"><meta name="viewport" content="width=device-width">')
_TEXT_HEADINGS = ("#", "Layer", "Precision", "Kernel")
_FIGURE_HEADINGS = (
    *("Own dB", "Total dB", "Worst channel", "Mean error", "Largest error"),
    *("Clipped", "Headroom", "µs"),
)


def render(report: Measurements) -> str:
    style = Markup(resources.files(__package__).joinpath("page.css").read_text("utf-8"))
    head = tag("head", _META, tag("title", "qkit accuracy report"), tag("style", style))
    layers = report.layers
    worst, lost = findings.worst_layers(layers), findings.lost_channels(layers)
    sizes = formatting.counted(len(layers), "layer"), formatting.counted(report.samples, "sample")
    body = tag(
        "body",
        tag("h1", "qkit accuracy report"),
        _note(f"{sizes[0]} against the float model, over {sizes[1]}."),
        _cards(report),
        *_findings("Worst layers", worst),
        *([_note(findings.BUDGET_HINT)] if worst else []),
        *_findings("Lost channels", lost),
        *_plot(layers, worst),
        *_table(layers),
        *_histograms(layers),
    )
    return f"<!DOCTYPE html>\n{tag('html', head, body, lang='en')}\n"


def _note(*parts: str) -> Markup:
    return tag("p", *parts, class_="note")


def _cards(report: Measurements) -> Markup:
    cards = [
        (
            f"Output {name}",
            formatting.with_unit(deviation.sqnr),
            f"mean error {deviation.mean:.3g}, largest {deviation.largest:.3g}",
        )
        for name, deviation in report.outputs.items()
    ]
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


def _findings(title: str, found: Sequence[findings.Finding]) -> list[Markup]:
    items = [
        tag(
            "li",
            tag("a", finding.name, href=f"#layer-{finding.position}", class_="name"),
            f": {finding.problem}; {finding.advice}",
        )
        for finding in found
    ]
    return [tag("h2", title), tag("ul", *items)] if items else []


def _plot(layers: Sequence[Layer], worst: Sequence[findings.Finding]) -> list[Markup]:
    legend = _note(
        tag("span", "own: given the float model's inputs", class_="key own"),
        tag("span", "total: with what it inherits", class_="key total"),
        tag("span", "worst layers", class_="key ring"),
    )
    about = _note("SQNR by layer; higher is better. A hollow point is exact, or off the scale.")
    plot = plots.error_plot(layers, [finding.position for finding in worst])
    panel = tag("div", legend, plot, class_="panel wide")
    return [tag("h2", "Error along the graph"), about, panel]


def _table(layers: Sequence[Layer]) -> list[Markup]:
    headings = [tag("th", heading) for heading in _TEXT_HEADINGS]
    headings += [tag("th", heading, class_="figure") for heading in _FIGURE_HEADINGS]
    rows = (_row(index, layer) for index, layer in enumerate(layers))
    table = tag("table", tag("thead", tag("tr", *headings)), tag("tbody", *rows))
    legend = _note(
        "The worst channel is by a layer's own error; the mean and largest errors are total. "
        "Headroom is the bits that the largest possible sum leaves in the accumulator."
    )
    return [tag("h2", "Layers"), legend, tag("div", table, class_="panel wide")]


def _row(index: int, layer: Layer) -> Markup:
    def figure(*parts: str, is_bad: bool = False) -> Markup:
        return tag("td", *parts, class_="figure bad" if is_bad else "figure")

    link = f"#values-{index}" if any(layer.histogram) else None
    name, ops = tag("a", layer.name, href=link, class_="name"), tag("small", layer.ops)
    return tag(
        "tr",
        tag("td", str(index), class_="note"),
        tag("td", name, " ", ops, tag("small", layer.reason, class_="reason")),
        tag("td", layer.precision),
        tag("td", layer.kernel, class_="kernel"),
        figure(formatting.decibels(layer.own.sqnr)),
        figure(formatting.decibels(layer.total.sqnr)),
        figure(
            tag("small", f"#{layer.own.worst_channel} "),
            formatting.decibels(layer.own.worst_channel_sqnr),
            is_bad=findings.loses_a_channel(layer),
        ),
        figure(f"{layer.total.mean:.3g}"),
        figure(f"{layer.total.largest:.3g}"),
        figure(
            formatting.percent(layer.clipped) if layer.clip_range else "",
            is_bad=findings.clips_heavily(layer),
        ),
        figure(formatting.bits(layer.headroom)),
        figure(formatting.microseconds(layer.seconds)),
        id=f"layer-{index}",
    )


def _histograms(layers: Sequence[Layer]) -> list[Markup]:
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
