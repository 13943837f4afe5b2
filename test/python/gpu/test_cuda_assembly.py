"""NVIDIA's assembler takes the PTX of whole networks, and keeps their kernels in registers."""

import itertools
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import qkit
from bench.gpu.assembly import assemble
from support import networks
from support.bag_graphs import bag_model
from support.binary_graphs import binary_classifier
from support.checks import PLAIN
from support.graphs import floats, integers, single_op
from support.plans import call

CHIPS = {"cuda": ["sm_80", "sm_90"], "cuda-sm90": ["sm_90a"]}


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
        for report in pool.map(assemble, itertools.repeat(ptx), CHIPS[target]):
            spills = {name: kernel.spilled_bytes for name, kernel in report.items()}
            assert spills == dict.fromkeys(kernels, 0)


@pytest.mark.parametrize("chip", CHIPS["cuda"])
@pytest.mark.parametrize("side", [1, 3])
def test_the_main_loop_of_a_large_layer_wastes_few_instructions(rng, tmp_path, chip, side):
    x, weights = (
        integers(rng, np.uint8, 64, 1024, 28, 28),
        integers(rng, np.int8, 256, 1024, side, side),
    )
    qkit.load(single_op("ConvInteger", x, weights, pads=[side // 2] * 4)).save(tmp_path / "a.qkit")
    options = f"--target=cuda:{chip}:108", "--emit=ptx"
    call("qkit-compile", *options, tmp_path / "a.qkit", "-o", tmp_path / "a.ptx")
    kernels = assemble((tmp_path / "a.ptx").read_text(), chip).values()
    (layer,) = (kernel for kernel in kernels if kernel.main_loop)
    assert layer.instructions_per_mma <= 3.3
    assert layer.spilled_bytes == 0
