"""A report as text, as JSON and as a page, from made-up figures."""

import json
import math
import re
import shutil
import subprocess
from dataclasses import replace
from urllib.parse import unquote

import numpy as np
import pytest
from PIL import Image

import qkit
from qkit._report.records import Advice, Deviation, Layer, Sample, Score

ODD_NAME = '<b id="odd">&"\x1b[2J'
LONG_NAME = "/backbone/features/" * 8 + "Conv"


def deviation(sqnr, channel_sqnr=None):
    return Deviation(sqnr, 0.01, 0, 0.2, 5, sqnr if channel_sqnr is None else channel_sqnr)


def layer(name, sqnr, **changes):
    plain = Layer(
        *(name, f"{name}_out", "conv+minimum", "int8", "", "pairs 5x2"),
        *(1.5e-3, 1000, 9.5, deviation(sqnr), deviation(min(sqnr, 25))),
        *((0.0, 3.0), 0.0002, (0.0, 4.0), [900, 400, 80, 0, 9, 3, 1, 1]),
    )
    return replace(plain, **changes)


@pytest.fixture
def report():
    in_float = {"precision": "float", "reason": "excluded", "headroom": None, "clip_range": None}
    layers = [
        layer("fine", 40),
        layer(LONG_NAME, 31, precision="int16/int8", reason="promoted", seconds=1.25),
        layer("clipping", 22, clipped=0.08),
        layer("losing", 35, own=deviation(35, channel_sqnr=0.2)),
        layer(ODD_NAME, 12),
        layer("exact", math.inf, **in_float),
        layer("silent", -math.inf, histogram_range=(0.0, 0.0), histogram=[7], clip_range=(0, 0)),
    ]
    outputs = {"logits": deviation(25), ODD_NAME: deviation(math.inf)}
    advice = [Advice(f"exclude={ODD_NAME!r}", 6.25, 0.8), Advice("clip='minmax'", -0.5, 1)]
    samples = [Sample(7, ODD_NAME, 11, 3, 3, 4)]
    return qkit.Report(32, outputs, layers, [Score("accuracy", 0.9, 0.875)], samples, advice)


def test_the_table_fits_a_terminal(report):
    lines = str(report).splitlines()
    assert max(len(line) for line in lines if LONG_NAME not in line) <= 120
    assert all(line.isprintable() for line in lines)
    assert " ".join(lines[1].split()) == (
        "fine conv+minimum int8 pairs 5x2 40.0 25.0 40.0 0.02% 9.5 1,500"
    )
    assert "  exact: excluded" in lines


def test_the_text_ends_with_what_to_try(report):
    worst, lost = str(report).partition("Worst layers:\n")[2].split("\n\nLost channels:\n")
    assert re.findall(r"(\S+) dB on its own", " ".join(worst.split())) == ["12.0", "22.0", "31.0"]
    assert "clipping: 22.0 dB on its own; 8.00% of its values are clipped" in worst
    lost, advice = lost.split("\n\nAdvice, as tried on these samples:\n")
    assert lost == "  losing_out: channel 5 is at 0.2 dB"
    gain, idle, _ = advice.splitlines()
    assert gain.endswith(": +6.2 dB, with 80% of the multiplies in int8")
    assert idle == "  Under 1 dB came of clip='minmax'."


def test_json_is_versioned_and_strict(report, tmp_path):
    report.save(tmp_path / "report.JSON")
    document = json.loads((tmp_path / "report.JSON").read_text(), parse_constant=pytest.fail)
    assert (document["format"], document["version"], document["samples"]) == ("qkit-report", 1, 32)
    assert document["outputs"][ODD_NAME]["sqnr"] == "inf"
    sqnrs = [float(entry["own"]["sqnr"]) for entry in document["layers"]]
    assert sqnrs == [entry.own.sqnr for entry in report.layers]
    assert document["layers"][0]["clip_range"] == [0, 3]


@pytest.mark.parametrize("name", ["report.txt", "absent/report.html", "folder.json"])
def test_a_failed_save_names_the_file_and_leaves_none(report, tmp_path, name):
    (tmp_path / "folder.json").mkdir()
    with pytest.raises(qkit.Error, match=re.escape(name)):
        report.save(tmp_path / name)
    assert [path.name for path in tmp_path.rglob("*")] == ["folder.json"]


@pytest.mark.parametrize("count", [0, 1, 7])
def test_the_page_is_self_contained(report, tmp_path, count):
    replace(report, layers=report.layers[:count]).save(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert page.count('<tr id="layer-') == count
    assert not re.search(r'<link|src=|url\(|@import|href="[^#]|\b(nan|inf)"', page)


# Reports what the browser made of the page, in its title.
PROBE = """<script>
const all = selector => [...document.querySelectorAll(selector)];
const box = element => element.getBoundingClientRect();
document.title = encodeURIComponent(JSON.stringify({
  names: all("tbody .name").map(element => element.textContent),
  injected: all("#odd").length,
  ownHeights: all("#errors circle.own").map(element => -box(element).y),
  timeHeights: all("#errors .time").map(element => box(element).height),
  barsDrawn: all(".histogram").map(svg => box(svg.querySelector(".kept")).width > 0),
  clippedBars: all(".histogram").map(svg => svg.querySelectorAll(".cut").length),
  deadLinks: all("a[href]").filter(a => !document.querySelector(a.getAttribute("href"))).length,
  overflow: document.documentElement.scrollWidth - document.documentElement.clientWidth,
}));
</script>"""


def open_in_browser(report, probe, folder, width=1280):
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    if not browser:
        pytest.skip("install chromium to run this")
    page, picture = folder / "report.html", folder / "report.png"
    report.save(page)
    page.write_text(page.read_text() + probe)
    command = [
        *(browser, "--headless", "--disable-gpu", f"--user-data-dir={folder / 'profile'}"),
        "--no-sandbox",  # It cannot start as root, or in most containers.
        *("--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"),
        *(f"--window-size={width},1600", f"--screenshot={picture}", "--dump-dom", page.as_uri()),
    ]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    return json.loads(unquote(re.search("<title>(.*?)</title>", dom)[1])), picture


@pytest.mark.parametrize("width", [1280, 500])
def test_the_page_in_a_browser(report, tmp_path, width):
    seen, picture = open_in_browser(report, PROBE, tmp_path, width)
    assert np.argmax(seen["timeHeights"]) == 1
    assert seen["names"] == [entry.node.replace("\x1b", r"\x1b") for entry in report.layers]
    assert (seen["injected"], seen["deadLinks"], seen["overflow"]) == (0, 0, 0)
    sqnrs = [entry.own.sqnr for entry in report.layers]
    assert np.argsort(seen["ownHeights"]).tolist() == np.argsort(sqnrs).tolist()
    assert seen["barsDrawn"] == [True] * 7
    assert seen["clippedBars"] == [1, 1, 1, 1, 1, 0, 0]
    colours = np.asarray(Image.open(picture).convert("RGB")).astype(int)
    assert (np.ptp(colours, axis=2) > 100).mean() > 0.001, "the plots left no coloured pixels"


# Uses the controls, and reports the rows after each step.
ARRANGING = """<script>
const rows = () => [...document.querySelectorAll("tbody tr")].map(row => row.id || row.textContent);
const click = title =>
  [...document.querySelectorAll("th button")].find(it => it.textContent == title).click();
function set(id, value, event) {
  document.getElementById(id).value = value;
  document.getElementById(id).dispatchEvent(new Event(event));
}
const steps = [() => click("Own dB"), () => click("Own dB"),
  () => set("filter", "BLOCK7/ int16", "input"),
  () => set("filter", "", "input"), () => set("group", "module", "change")];
document.title = encodeURIComponent(JSON.stringify(steps.map(step => (step(), rows()))));
</script>"""


def test_two_thousand_layers_are_sorted_filtered_and_grouped(rng, report, tmp_path):
    sqnrs = [math.inf, *rng.permutation(1999) / 10 - 20]
    layers = [
        layer(f"/net/block{i // 100}/conv{i}/Conv", sqnr, precision="int8" if i % 50 else "int16")
        for i, sqnr in enumerate(sqnrs)
    ]
    seen, _ = open_in_browser(replace(report, layers=layers), ARRANGING, tmp_path)
    rising, falling, filtered, _, grouped = seen
    assert rising == falling[::-1] == [f"layer-{i}" for i in np.argsort(sqnrs)]
    assert sorted(filtered) == ["layer-700", "layer-750"]
    worst = min(sqnrs[:100])
    assert grouped[0] == f"/net/block0: 100 of the layers, own dB down to {worst:.1f}, 150000.0 µs"
    assert sorted(grouped[1:101]) == sorted(f"layer-{i}" for i in range(100))
    assert len(grouped) == 2020
