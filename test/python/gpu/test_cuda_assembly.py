"""NVIDIA's assembler takes the PTX of whole networks, and keeps their kernels in registers."""

import itertools
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import qkit
from support import networks
from support.bag_graphs import bag_model
from support.binary_graphs import binary_classifier
from support.checks import PLAIN
from support.emulator import find_ptxas
from support.graphs import floats

PTXAS = find_ptxas()
CHIPS = {"cuda": ["sm_80", "sm_90"], "cuda-sm90": ["sm_90a"]}
REPORT = re.compile(
    r"Function properties for (\w+)\s+"
    r"(\d+) bytes stack frame, (\d+) bytes spill stores, (\d+) bytes spill loads"
)

pytestmark = pytest.mark.skipif(not PTXAS, reason="needs ptxas")


def classifier(build):
    def make(rng):
        model = qkit.quantize(build(rng), floats(rng, 1, *networks.IMAGE), **PLAIN)
        assert model.int8_share == 1
        return model

    return make, ["{}x3x224x224"], "k32.row.col.s32.u8.s8|k32.s32.u8.s8"


# For each, a maker, the shapes of its inputs, and an instruction that it must use.
MODELS = {
    "resnet18": classifier(networks.resnet18),
    "resnet50": classifier(networks.resnet50),
    "mobilenet_v2": classifier(networks.mobilenet_v2),
    "table": (
        lambda rng: qkit.quantize(bag_model(floats(rng, 100, 128)), embedding_bits=4),
        ["2000", "{}"],
        "fma.rn.f32",
    ),
    "binary": (lambda rng: qkit.quantize(binary_classifier(rng)), ["{}x3x8x8"], "and.popc"),
}


@pytest.fixture(scope="module", params=MODELS)
def saved(request, tmp_path_factory):
    make, shapes, instruction = MODELS[request.param]
    path = tmp_path_factory.mktemp("assembly") / "model.qkit"
    make(np.random.default_rng(0)).save(path)
    return path, shapes, instruction


def assemble(path, chip):
    """Returns the bytes of stack and spills of each kernel."""
    command = [PTXAS, "--verbose", "--warning-as-error", f"--gpu-name={chip}", path]
    result = subprocess.run([*command, "-o", path.with_suffix(f".{chip}")], capture_output=True)
    assert result.returncode == 0, result.stderr.decode()
    # It would otherwise wait for each `wgmma` before the next.
    assert not re.search("serialized|wait is injected", result.stderr.decode())
    return {name: sum(map(int, sizes)) for name, *sizes in REPORT.findall(result.stderr.decode())}


@pytest.mark.parametrize("target", CHIPS)
@pytest.mark.parametrize("batch", [1, 64])
def test_a_network_assembles_without_spills(saved, batch, target):
    model, shapes, instruction = saved
    path = model.with_suffix(".ptx")
    options = [f"--target={target}", "--emit=ptx", *(f"--shape={s.format(batch)}" for s in shapes)]
    subprocess.run(
        [sys.executable, "-m", "qkit", "compile", *options, model, "-o", path], check=True
    )

    ptx = path.read_text()
    assert re.search(instruction, ptx)
    # Without a rounding mode, ptxas may fuse a float product into a sum.
    assert re.findall(r"\S*\.(?:approx|ftz|full)\b\S*|\b(?:add|sub|mul|mad)\.f\d+", ptx) == []
    kernels = re.findall(r"\.entry (\w+)", ptx)
    with ThreadPoolExecutor(2) as pool:
        for report in pool.map(assemble, itertools.repeat(path), CHIPS[target]):
            assert report == dict.fromkeys(kernels, 0)
