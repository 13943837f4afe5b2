"""Activations that are several ops, and read their operand more than once."""


def silu(network, x):
    return network.op("mul", x, network.unary("sigmoid", x))


def hard_swish(network, x):
    shifted = network.op("add", x, network.scalar(3))
    gate = network.unary("clip", shifted, "min = 0.0 : f32, max = 6.0 : f32")
    return network.op("div", network.op("mul", x, gate), network.scalar(6))


def gelu(network, x):
    erf = network.math("erf", network.op("div", x, network.scalar(2**0.5)))
    gated = network.op("mul", x, network.op("add", erf, network.scalar(1)))
    return network.op("mul", gated, network.scalar(0.5))


def squeeze_and_excite(network, x):
    """Takes codes, and returns floats."""
    means = network.pool("avg_pool", x, x.shape[:2])
    gains = network.unary("sigmoid", network.conv(means, x.shape[-1], as_floats=True))
    return network.op("mul", network.dequantize(x), gains)


ACTIVATIONS = (silu, hard_swish, gelu)
