"""Pointwise ops that share values: in a layer's epilogue, and as one lookup."""

import numpy as np

from support.activation_texts import ACTIVATIONS, gelu, silu, squeeze_and_excite
from support.graphs import codes, integers
from support.layer_texts import dense
from support.op_cases import BATCH, TARGETS
from support.plans import plan


def kernels(cases):
    return [kernel.ops for kernel in plan(cases.path)]


def test_an_activation_stays_in_its_layer(cases):
    x = cases.input(5, 9, 7)
    layers = (
        lambda x: cases.conv(x, 21, (3, 3), as_floats=True),
        lambda x: cases.depthwise(x, as_floats=True),
        lambda x: cases.matmul(x, 35, as_floats=True),
    )
    for layer, activation in zip(layers, ACTIVATIONS, strict=True):
        x = cases.quantize(activation(cases, layer(x)))
        cases.expect(x)
    cases.expect(gelu(cases, cases.conv(cases.input(4, 5, 3, dtype=np.float32), 19, (3, 3))))
    cases.check((*TARGETS, "amx", "neon-i8mm"))
    assert sum("mul" in ops for ops in kernels(cases)) == 4
    assert all(ops[0] in ("conv", "matmul") for ops in kernels(cases) if "mul" in ops)


def test_a_value_that_is_read_outside_of_the_activation(cases):
    y = cases.conv(cases.input(5, 6, 7), 19, as_floats=True)
    gate = cases.unary("sigmoid", y)
    cases.expect(cases.pool("max_pool", gate, (2, 2)))
    cases.expect(cases.op("mul", y, gate))
    # This sum must wait for a kernel that reads the layer's result.
    z = cases.conv(cases.input(5, 6, 7), 19, as_floats=True)
    cases.expect(cases.add(silu(cases, z), cases.pool("avg_pool", z, (3, 3), pads=[1] * 4)))
    cases.check()


def test_squeeze_and_excite(cases):
    x = cases.depthwise(cases.input(5, 6, 40))
    cases.expect(cases.conv(cases.quantize(squeeze_and_excite(cases, x)), 9, (3, 3)))
    cases.check()
    assert not any(ops == ["dequantize"] for ops in kernels(cases))


def test_layer_normalization(cases):
    x = cases.matmul(cases.input(5, 9), 45, as_floats=True)

    def mean(y):
        return cases.op("reduce", y, shape=(5, 1), axis=2, combiner="mean")

    centred = cases.add(x, cases.op("mul", mean(x), cases.scalar(-1)))
    variance = cases.op("add", mean(cases.op("mul", centred, centred)), cases.scalar(1e-5))
    cases.expect(cases.quantize(cases.op("div", centred, cases.math("sqrt", variance))))
    cases.check()


def test_a_table(cases, rng):
    table = integers(rng, np.uint8, 256)
    attribute = f"table = {dense(table).replace('xi8', 'xui8')}"
    for width in 1, 100, 256:
        array = np.resize(rng.permutation(256).astype(np.uint8), (BATCH, width))
        x = cases.given(array, codes(1))
        cases.expect(cases.unary("lut", x, attribute, codes=codes(2, 3)), table[array])
    image = cases.unary("lut", cases.conv(cases.input(5, 6, 7), 19), attribute, codes=codes(2, 3))
    cases.expect(cases.depthwise(image))
    cases.check((*TARGETS, "neon-dot"))


def test_an_activation_of_bytes_becomes_a_table(cases):
    every_code = np.tile(np.arange(256, dtype=np.uint8), (BATCH, 1))
    for activation in ACTIVATIONS:
        x = cases.dequantize(cases.given(every_code, codes(0.04, 131)))
        cases.expect(cases.unary("quantize", activation(cases, x), codes=codes(0.021, 20)))
    cases.check()
    assert kernels(cases) == [["lut"]] * len(ACTIVATIONS)
