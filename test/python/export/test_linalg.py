"""Whole models in upstream dialects. The execution tests and the ops' cases try each op."""

from pathlib import Path

import numpy as np
import pytest

import qkit
from support.checks import assert_same, run
from support.graphs import FASHION_RESNET
from support.linalg import LinalgForm
from support.plans import run_file

SAMPLES = Path(__file__).parents[1] / "samples"


@pytest.fixture(scope="module")
def images():
    return np.load(FASHION_RESNET.with_name("fashion_samples.npz"))["image"]


@pytest.mark.parametrize(
    "name", ["1/bags", "1/binary", "1/encoder", "1/layers", "1/moves", "2/encoder", "2/recurrent"]
)
def test_a_stored_model_with_free_axes(write_mlir, name):
    model = qkit.load(SAMPLES / f"ops-{name}.qkit")
    session = qkit.Session(model)
    with np.load(SAMPLES / f"ops-{name}.npz") as stored:
        feeds = {port.name: stored[f"1/{port.name}"] for port in session.get_inputs()}
        outputs = run_file(write_mlir(str(model)), feeds, "linalg")
        for port, actual in zip(session.get_outputs(), outputs, strict=True):
            assert_same(actual, stored[f"1/{port.name}"], port.name)


def test_iree_gives_the_bytes_of_a_quantized_resnet(write_mlir, images):
    compiler, runtime = (pytest.importorskip(f"iree.{it}") for it in ("compiler", "runtime"))
    model = qkit.quantize(FASHION_RESNET, images)
    fixed = "--qkit-specialize-shapes=shapes=4x1x28x28 fix-batch"
    flags = [
        "--iree-hal-target-device=local",
        "--iree-hal-local-target-device-backends=llvm-cpu",
        "--iree-llvmcpu-target-cpu=host",
        "--iree-global-opt-use-im2col-for-convs",
    ]
    text = LinalgForm.of_model(write_mlir(str(model)), fixed).text
    code, config = compiler.compile_str(text, extra_args=flags), runtime.Config("local-sync")
    module = runtime.load_vm_module(runtime.VmModule.copy_buffer(config.vm_instance, code), config)
    assert_same(module["model"](images[:4]).to_host(), run(model, {"image": images[:4]})[0])
