"""Normalizing by statistics of the input itself, as reductions and pointwise ops."""

from collections.abc import Callable
from functools import partial

import numpy as np
from onnx import TensorProto

from qkit._importing import idioms
from qkit._importing.builder import Builder
from qkit._importing.formulas import Numbers, floats
from qkit._importing.operands import Operand, UnsupportedError, normalize_axis
from qkit._onnx.registry import Attributes, anything, converter, one_of

_STATISTICS = {"epsilon": anything, "stash_type": one_of(TensorProto.FLOAT)}
_GROUPS = _STATISTICS | {"num_groups": anything}


@converter("LayerNormalization", _STATISTICS | {"axis": anything}, several_outputs=True)
def layer_normalization(
    build: Builder,
    attributes: Attributes,
    x: Operand,
    scale: Operand,
    bias: Operand | None = None,
    *,
    outputs: int,
) -> list[Operand]:
    average = partial(Numbers.reduce, combiner="mean", axes=_trailing_axes(attributes, x))
    y, mean, gain = _standardize(floats(build, x), average, attributes["epsilon"])
    y *= floats(build, scale)
    return [(y if bias is None else y + floats(build, bias)).tensor, mean.tensor, gain.tensor]


@converter("RMSNormalization", _STATISTICS | {"axis": anything})
def rms_normalization(
    build: Builder, attributes: Attributes, x: Operand, scale: Operand
) -> Operand:
    v = floats(build, x)
    mean_square = (v * v).reduce("mean", _trailing_axes(attributes, x))
    return (v * _gain(mean_square, attributes["epsilon"]) * floats(build, scale)).tensor


@converter("InstanceNormalization", {"epsilon": anything})
def instance_normalization(
    build: Builder, attributes: Attributes, x: Operand, scale: Operand, bias: Operand
) -> Operand:
    _check_has_channels(x)
    y, _, _ = _standardize(floats(build, x), _channel_means, attributes["epsilon"])
    return _by_channel(y, scale, bias).tensor


@converter("GroupNormalization", _GROUPS, since=21)
def group_normalization(
    build: Builder, attributes: Attributes, x: Operand, scale: Operand, bias: Operand
) -> Operand:
    """From opset 21, with a fixed number of channels."""
    _check_has_channels(x)
    channels, groups = x.shape[1], attributes["num_groups"]
    if not isinstance(channels, int):
        raise UnsupportedError("a symbolic number of channels")
    if groups < 1 or channels % groups:
        raise ValueError(f"cannot split {channels} channels into {groups} groups")

    def group_means(values: Numbers) -> Numbers:
        # Only the channels' means are regrouped, so that images keep their layout.
        means = _channel_means(values).tensor
        grouped = Numbers(build, build.reshape(means, [x.shape[0], groups, channels // groups]))
        each = build.reshape(grouped.reduce("mean", [2]).tensor, [x.shape[0], 1, 1, groups])
        sources = np.arange(groups).repeat(channels // groups).tolist()
        spread = build.op("take", each, axis=3, indices=sources)
        # The transpose lets the layout pass see these as channels-last, like the images.
        pixels = build.op("transpose", spread, permutation=[0, 3, 1, 2])
        return Numbers(build, build.reshape(pixels, means.shape))

    y, _, _ = _standardize(floats(build, x), group_means, attributes["epsilon"])
    return _by_channel(y, scale, bias).tensor


@converter("LpNormalization", {"axis": anything, "p": one_of(1, 2)})
def lp_normalization(build: Builder, attributes: Attributes, x: Operand) -> Operand:
    v, axes = floats(build, x), [normalize_axis(attributes["axis"], x.ndim)]
    if attributes["p"] == 1:
        norm = abs(v).reduce("sum", axes)
    else:
        norm = (v * v).reduce("sum", axes).math("sqrt")
    return (v / norm.if_zero(1, norm)).tensor


@converter("LogSoftmax", {"axis": anything})
def log_softmax_over_trailing_axes(build: Builder, attributes: Attributes, x: Operand) -> Operand:
    return _log_softmax(floats(build, x), _trailing_axes(attributes, x)).tensor


@converter("LogSoftmax", {"axis": anything}, since=13)
def log_softmax(build: Builder, attributes: Attributes, x: Operand) -> Operand:
    return _log_softmax(floats(build, x), [normalize_axis(attributes["axis"], x.ndim)]).tensor


def _log_softmax(x: Numbers, axes: list[int]) -> Numbers:
    shifted = x - x.reduce("max", axes)
    # The peak's own 1 stays out of the sum, or a likely class would round to a log of 0.
    peaks = shifted.if_above(0, 1, 0, inclusive=True).reduce("sum", axes)
    rest = shifted.if_above(0, 0, shifted.math("exp"), inclusive=True).reduce("sum", axes)
    return shifted - _log1p(rest + (peaks - 1))


def _log1p(x: Numbers) -> Numbers:
    """Adds back what the sum rounded away, times the slope of the log."""
    rounded = x + 1
    return rounded.math("log") + (x - (rounded - 1)) / rounded


def _standardize(
    x: Numbers, average: Callable[[Numbers], Numbers], epsilon: float
) -> tuple[Numbers, Numbers, Numbers]:
    """Also returns the mean, and the reciprocal of the deviation."""
    mean = average(x)
    centred = x - mean
    gain = _gain(average(centred * centred), epsilon)
    return centred * gain, mean, gain


def _gain(variance: Numbers, epsilon: float) -> Numbers:
    return 1 / (variance + epsilon).math("sqrt")


def _channel_means(x: Numbers) -> Numbers:
    axes = list(range(2, x.tensor.ndim))
    if len(axes) == 2:
        return Numbers(x.build, idioms.mean(x.build, x.tensor, axes, keeps_axes=True))
    return x.reduce("mean", axes)


def _by_channel(x: Numbers, scale: Operand, bias: Operand) -> Numbers:
    channels = x.tensor.shape[1]

    def spread(parameter: Operand) -> Numbers:
        if parameter.ndim != 1 or (isinstance(channels, int) and parameter.shape[0] != channels):
            raise ValueError(
                f"it has {channels} channels, but parameters of shape {list(parameter.shape)}"
            )
        shape = [*parameter.shape, *[1] * (x.tensor.ndim - 2)]
        return floats(x.build, idioms.reshape(x.build, parameter, shape))

    return x * spread(scale) + spread(bias)


def _trailing_axes(attributes: Attributes, x: Operand) -> list[int]:
    return list(range(normalize_axis(attributes["axis"], x.ndim), x.ndim))


def _check_has_channels(x: Operand) -> None:
    if x.ndim < 2:
        raise ValueError(f"its input must have a batch and channels, but has rank {x.ndim}")
