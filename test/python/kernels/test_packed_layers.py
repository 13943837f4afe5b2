"""Layers that read their weights packed, for a few rows and for many."""

import numpy as np
import pytest

import qkit
from support import oracle
from support.checks import assert_same
from support.graphs import floats
from support.guards import assert_stays_in_bounds
from support.layer_texts import quantized, tensor
from support.network_texts import Constant, Network, Value, nibble_weights
from support.op_cases import BATCH, TARGETS
from support.oracle import f32
from support.plans import call, run_file

ALL_TARGETS = (*TARGETS, "neon-dot", "amx")


def pack_codes(codes, bits):
    """Follows the description of `qkit.unpack`. `codes` is `[O, K]`."""
    packed = np.zeros((-(-len(codes) // 16), -(-codes.shape[1] // 32), bits, 64), np.uint8)
    for (o, k), code in np.ndenumerate(codes.view(np.uint8)):
        i = k % 32
        line, shift = (i // 8, i & 4) if bits == 4 else (i // 4, 0)
        packed[o // 16, k // 32, line, 4 * (o % 16) + i % 4] |= code << shift
    return packed


def pack_parameters(values):
    padded = np.pad(values, [(0, -len(values) % 16), (0, 0)])
    return padded.reshape(-1, 16, values.shape[1]).swapaxes(1, 2).copy()


class Blocks:
    """A random matrix with float scales, as constants of `cases`."""

    def __init__(self, cases, inputs, outputs, bits, block, zeros=None):
        rng, count = cases.rng, -(-(inputs + -inputs % 32) // block)
        least = 0 if bits == 4 else -128
        self.codes = rng.integers(least, least + 2**bits, (outputs, inputs), np.int8)
        self.scales = floats(rng, outputs, count)
        self.zeros = np.full(self.scales.shape, 8 if bits == 4 else 0)
        arrays = [pack_codes(self.codes, bits), pack_parameters(self.scales)]
        if zeros:
            self.zeros = rng.uniform(0, 16, self.scales.shape).astype(zeros)
            arrays.append(pack_parameters(self.zeros))
        self.cases, self.operands = cases, [cases.packed(it) for it in arrays]
        self.attributes = f"shape = array<i64: {inputs}, {outputs}>, block = {block}"
        scales, zeros = (it.repeat(block, 1)[:, :inputs] for it in (self.scales, self.zeros))
        self.weights = (self.codes.astype(f32) - zeros.astype(f32)) * scales

    def op(self, op, *first):
        """Returns the text up to the result's type."""
        names, types = zip(*((x.name, x.type) for x in (*first, *self.operands)), strict=True)
        return f"qkit.{op} {', '.join(names)} {{{self.attributes}}} : ({', '.join(types)}) ->"

    def apply(self, op, x, *shape):
        return self.cases.define(Value("", shape, None, 1), lambda y: f"{self.op(op, x)} {y.type}")


def test_nibbles_give_the_bytes_of_the_plain_layer(rng, write_mlir, tmp_path):
    network = Network(rng)
    packed = {"weights": nibble_weights}
    x = network.conv(network.input(7, 5, 32, dtype=np.int8), 60, (3, 3), (2, 1), **packed)
    x = network.conv(x, 60, (1, 2), pads=(0, 2, 0, 0), dilations=(1, 2), residual=x, **packed)
    row = network.matmul(network.input(90), 160, **packed)
    source = write_mlir(network.text(x, network.matmul(row, 13, as_floats=True, **packed)))
    path = tmp_path / "packed.mlir"
    call("qkit-opt", source, "--qkit-pack-weights", "-o", path)
    assert path.read_text().count("qkit.unpack") == 4

    for batch, targets in {2: ALL_TARGETS, 1: ["cpu"], 3: ["cpu"], 7: ["cpu"], 9: ["cpu"]}.items():
        feeds = network.feeds(batch)
        expected = run_file(source, feeds, "reference")
        for target in ("reference", *targets):
            for actual, wanted in zip(run_file(path, feeds, target, 2), expected, strict=True):
                assert_same(actual, wanted, f"{batch} samples on {target}")
    assert_stays_in_bounds(tmp_path, qkit.load(path), network.feeds(5))


@pytest.mark.parametrize("largest", [32, 64, 127])
def test_bytes_cannot_saturate_a_short_sum(rng, write_mlir, largest):
    """AVX2 adds two quads, one or none in 16 bits, as the weights allow."""
    network = Network(rng)
    x = network.input(70, zero_point=0)
    codes = rng.choice(np.int8([-largest, largest]), (21, 70), p=[0.2, 0.8])
    bytes_, bias = network.packed(pack_codes(codes, 8)), network.packed(np.zeros(21, np.int32))
    weights, sums = tensor((70, 21), "!quant.uniform<i8:f32, 1.0>"), "tensor<?x21xi32>"
    network.lines += [
        f"%w = qkit.unpack {bytes_.name} {{shape = array<i64: 70, 21>}}"
        f" : ({bytes_.type}) -> {weights}",
        f"%y = qkit.matmul {x.name}, %w, {bias.name}"
        f" : (tensor<?x70x{quantized(x.codes)}>, {weights}, {bias.type}) -> {sums}",
    ]
    path = write_mlir(network.text(Value("%y", (21,), None, 1, "i32")))
    for rows, targets in {2: ALL_TARGETS, 300: ["cpu"]}.items():
        values = rng.choice(np.uint8([0, 255]), (rows, 70), p=[0.1, 0.9])
        for target in ("reference", *targets):
            (actual,) = run_file(path, {"x0": values}, target, 2)
            assert_same(actual, values.astype(np.int32) @ codes.T, target)


@pytest.mark.parametrize("rows", [1, 7])
def test_block_matmul(cases, rows):
    for blocks, block, outputs, zeros in [
        (3, 32, 37, None),
        (2, 128, 16, np.int8),
        (1, 64, 5, f32),
    ]:
        matrix = Blocks(cases, blocks * block, outputs, 4, block, zeros)
        x, values = cases.random(f32, rows, blocks, block)
        x = cases.op("round_rows", x, shape=[rows, blocks, block + 4], plain="ui8")
        expected = oracle.block_matmul(values, matrix.codes, matrix.scales, matrix.zeros)
        cases.expect(matrix.apply("block_matmul", x, rows, outputs), expected)
    cases.check(ALL_TARGETS)


@pytest.mark.parametrize("rows", [1, 7])
def test_floats_by_packed_weights(cases, rows):
    for inputs, outputs, bits, block, zeros in [(70, 37, 4, 16, f32), (128, 16, 8, 64, None)]:
        matrix = Blocks(cases, inputs, outputs, bits, block, zeros)
        x, values = cases.random(f32, rows, inputs)
        bias, name = floats(cases.rng, outputs), f"%w{bits}"
        weights = Value(name, (outputs,), None, 1).type.replace("?", str(inputs))
        cases.lines.append(f"{name} = {matrix.op('unpack')} {weights}")
        operands = x, Constant(name, weights), cases.packed(bias)
        y = cases.op("matmul", *operands, shape=[rows, outputs])
        flat = oracle.matmul_floats(values.reshape(-1, inputs), matrix.weights.T, bias)
        cases.expect(y, flat.reshape(BATCH, rows, outputs))
    cases.check()


def test_columns(cases):
    indices = cases.rng.integers(-37, 37, (BATCH, 6))
    for bits, block, zeros in [(4, 16, np.int8), (8, 32, None), (4, 128, f32)]:
        matrix = Blocks(cases, 70, 37, bits, block, zeros)
        y = matrix.apply("unpack_columns", cases.given(indices), 6, 70)
        cases.expect(y, matrix.weights[indices])
    cases.check()
    cases.fed["x1"] = np.full_like(indices, 37)
    for target in ("reference", "cpu", "cuda"):
        with pytest.raises(qkit.Error, match="index"):
            run_file(cases.path, cases.fed, target)
