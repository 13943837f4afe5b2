"""The code for Arm gives the interpreter's bytes, under QEMU."""

import numpy as np
import pytest

import qkit
from support.binary_graphs import binary_classifier
from support.checks import run
from support.graphs import between, floats
from support.libraries import Program, c_compiler, needs
from support.network_texts import Network, nibble_weights
from support.plans import call

# Each of QEMU's CPUs has no more than its target needs, so that a stray instruction would fault.
CPUS = {"generic": "cortex-a53", "neon-dot": "cortex-a76", "neon-i8mm": "max"}

pytestmark = needs("qemu-aarch64", c_compiler("aarch64"))


@pytest.fixture
def check(load_mlir, tmp_path):
    """Compiles a model's text, and returns its assembly. The feeds are in the inputs' order."""

    def check(text, feeds):
        model, targets = load_mlir(text), f"--target={','.join(CPUS)}"
        program = Program(model, tmp_path / "model.o", targets, architecture="aarch64")
        expected = run(model, feeds, "reference")
        for target, cpu in CPUS.items():
            assert program.check(feeds, expected, cpu) == target
        return call("llvm-objdump", "--disassemble", program.library)

    return check


def test_a_network_of_codes(rng, check):
    network = Network(rng)
    picture = network.transpose(network.input(3, 19, 21, dtype=np.float32), 0, 2, 3, 1)
    x = network.relu(network.conv(network.quantize(picture), 19, (3, 3), (2, 2)))
    x = network.conv(network.depthwise(network.conv(x, 37)), 19, residual=x)
    y = network.pool("max_pool", x, (3, 3), (2, 2), [1] * 4)
    y = network.pool("avg_pool", network.concat(y, network.conv(y, 6, (3, 3), like=y)), (2, 2))
    results = x, network.softmax(network.matmul(y, 10)), network.conv(x, 9, as_floats=True)
    assembly = check(network.text(*results, chunk=2), network.feeds(3))
    assert {"sdot", "usdot"} <= set(assembly.split())


def test_weights_of_4_bits(rng, check, write_mlir):
    network = Network(rng)
    x = network.conv(network.input(5, 4, 32), 60, (3, 3), weights=nibble_weights)
    y = network.matmul(network.input(90), 29, weights=nibble_weights)
    text = call("qkit-opt", write_mlir(network.text(x, y)), "--qkit-pack-weights")
    assert text.count("qkit.unpack") == 2
    check(text, network.feeds(2))


def test_a_network_of_floats(rng, check):
    network = Network(rng)
    x = network.relu(network.conv(network.input(9, 11, 3, dtype=np.float32), 19, (3, 3)))
    y = network.pool("max_pool", network.add(network.depthwise(x), x), (2, 2), (2, 2))
    y = network.softmax(network.matmul(network.pool("avg_pool", y, (3, 3)), 37))
    check(network.text(x, y), network.feeds(2))


def test_large_images_through_rings(rng, check):
    network = Network(rng)
    x = network.conv(network.input(230, 210, 2), 32)
    x = network.depthwise(x, (5, 2), pads=(between(rng, 2, 6), 1, between(rng, 3, 6), 0))
    x = network.pool("max_pool", x, (2, 2), (2, 1), (1, 0, 1, 0))
    # Kernels that run as one are named for the last.
    assert "<conv_" not in check(network.text(x), network.feeds(1))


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
