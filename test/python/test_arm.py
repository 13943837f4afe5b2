"""The code for Arm gives the interpreter's bytes, under QEMU."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from binary_graphs import binary_classifier
from checks import assert_same, run
from graphs import between, floats
from network_texts import Network
from plans import call

import qkit

# LLVM's features, and a CPU of QEMU's. The first lacks i8mm, so that a stray `usdot` would fault.
TARGETS = {"neon-dot": ("+dotprod", "cortex-a76"), "neon-i8mm": ("+dotprod,+i8mm", "max")}
TRIPLE = "aarch64-linux-gnu"
MISSING = [tool for tool in ("qemu-aarch64", "clang", "ld.lld", "llc") if not shutil.which(tool)]

pytestmark = pytest.mark.skipif(
    bool(MISSING), reason=f"install {', '.join(MISSING)} to run Arm code (QEMU is in qemu-user)"
)


@pytest.fixture(scope="module")
def runtime(tmp_path_factory):
    source = Path(__file__).with_name("arm_runtime.c")
    path = tmp_path_factory.mktemp("arm") / "runtime.o"
    call("clang", f"--target={TRIPLE}", "-ffreestanding", "-O1", "-c", source, "-o", path)
    return path


def read_size(module, name):
    found = re.search(rf"qkit\.{name} = (\d+)", module)
    return int(found[1]) if found else 0


def read_weights(module):
    """A resource starts with four bytes that give its alignment."""
    found = re.search(r'weights: "0x\w{8}(\w*)"', module)
    return bytes.fromhex(found[1]) if found else b""


@pytest.fixture(params=TARGETS)
def check(request, runtime, tmp_path):
    """Compiles a model's text, and returns its assembly. The feeds are in the inputs' order."""
    target, (features, cpu) = request.param, TARGETS[request.param]
    source, code, program = (tmp_path / name for name in ("model.mlir", "model.o", "model"))

    def check(text, feeds, passes=("to-llvm=target={}",)):
        source.write_text(text)
        module = call("qkit-opt", source, *(f"--qkit-{name}".format(target) for name in passes))
        ir = call("mlir-translate", "--mlir-to-llvmir", input=module.encode())
        flags = f"-mtriple={TRIPLE}", f"-mattr={features}", "-relocation-model=pic"
        call("llc", *flags, "-filetype=obj", "-o", code, input=ir.encode())
        call("ld.lld", "-static", runtime, code, "-o", program)

        inputs, expected = list(feeds.values()), run(qkit.load(source), feeds, "reference")
        weights = read_weights(module)
        header = [len(weights), read_size(module, "workspace"), read_size(module, "thread_memory")]
        header += [len(inputs), len(expected), len(expected[0]), *map(len, inputs)]
        header += [array.nbytes for array in [*inputs, *expected]]
        given = b"".join([np.int64(header).tobytes(), weights, *(x.tobytes() for x in inputs)])
        command = ["qemu-aarch64", "-cpu", cpu, program]
        rest = subprocess.check_output(command, input=given, cwd=tmp_path, timeout=120)
        for wanted in expected:
            actual, rest = np.frombuffer(rest, wanted.dtype, wanted.size), rest[wanted.nbytes :]
            assert_same(actual.reshape(wanted.shape), wanted)
        return call("llvm-objdump", "--disassemble", code)

    return check


def test_a_network_of_codes(rng, check):
    network = Network(rng)
    picture = network.transpose(network.input(3, 19, 21, dtype=np.float32), 0, 2, 3, 1)
    x = network.relu(network.conv(network.quantize(picture), 19, (3, 3), (2, 2)))
    x = network.conv(network.depthwise(network.conv(x, 37)), 19, residual=x)
    y = network.pool("max_pool", x, (3, 3), (2, 2), [1] * 4)
    y = network.pool("avg_pool", network.concat(y, network.conv(y, 6, (3, 3), like=y)), (2, 2))
    results = x, network.softmax(network.matmul(y, 10)), network.conv(x, 9, as_floats=True)
    assert re.search(r"\su?sdot\s", check(network.text(*results, chunk=2), network.feeds(3)))


def test_a_network_of_floats(rng, check):
    network = Network(rng)
    x = network.relu(network.conv(network.input(9, 11, 3, dtype=np.float32), 19, (3, 3)))
    y = network.pool("max_pool", network.add(network.depthwise(x), x), (2, 2), (2, 2))
    y = network.softmax(network.matmul(network.pool("avg_pool", y, (3, 3)), 37))
    check(network.text(x, y), network.feeds(2))


def test_the_smallest_images_through_rings(rng, check):
    """A session streams only large images, whose tasks never have more padding than rows."""
    network, results = Network(rng), []
    for height in 1, 2, 11:
        x = network.conv(network.input(height, 3, 2), 5)
        x = network.depthwise(x, (5, 2), pads=(between(rng, 2, 6), 1, between(rng, 3, 6), 0))
        x = network.pool("max_pool", x, (2, 2), (2, 1), (1, 0, 1, 0))
        results.append(network.conv(x, 3, (3, 1), as_floats=True))
    passes = (
        "fuse",
        "schedule=target={}",
        "stream-rows=least-bytes=1",
        "plan-memory",
        "kernels-to-llvm=target={}",
    )
    assembly = check(network.text(*results, chunk=2), network.feeds(3), passes)
    assert not re.search(r"<max_pool_\d+>:", assembly)


def test_rounding_and_saturation(check):
    x = np.float32([[0.5, 1.5, 2.5, -0.5, -1.5, 1e10, -1e10, np.inf, -np.inf, np.nan, -0.0]])
    types = "tensor<?x11xf32>", "tensor<?x11x!quant.uniform<i8:f32, 1.0:3>>"
    text = f"""
        func.func @main(%x: {types[0]} {{qkit.name = "x"}}) -> ({types[1]}, {types[0]}) {{
          %codes = qkit.quantize %x : {types[0]} to {types[1]}
          %positive = qkit.relu %x : {types[0]}
          return %codes, %positive : {types[1]}, {types[0]}
        }}"""
    check(text, {"x": x})


def test_a_binary_network(rng, check):
    x = floats(rng, 3, 3, 8, 8)
    text = str(qkit.quantize(binary_classifier(rng), x))
    assert "qkit.binary_conv" in text
    check(text, {"x": x})


@pytest.mark.parametrize("bits", [8, 4])
def test_a_table(rng, check, bits):
    """The model packs the rows, and then pools them."""
    width, lengths = 22, np.int32([3, 0, 40, 1])
    rows, fused = f"tensor<50x{width}xf32>", f"tensor<50x{30 if bits == 8 else 15}xui8>"
    indices, bags, sums = "tensor<?xi32>", "tensor<4xi32>", f"tensor<4x{width}xf32>"
    text = f"""
        func.func @main(%rows: {rows} {{qkit.name = "rows"}},
                        %indices: {indices} {{qkit.name = "indices"}},
                        %lengths: {bags} {{qkit.name = "lengths"}}) -> ({sums}, {fused}) {{
          %fused = qkit.rowwise_quantize %rows {{bits = {bits}}} : ({rows}) -> {fused}
          %sums = qkit.sparse_lengths_reduce %fused, %indices, %lengths
              {{bits = {bits}, width = {width}}} : ({fused}, {indices}, {bags}) -> {sums}
          return %sums, %fused : {sums}, {fused}
        }}"""
    chosen = rng.integers(0, 50, lengths.sum(), np.int32)
    check(text, {"rows": floats(rng, 50, width), "indices": chosen, "lengths": lengths})
