"""Normalizing by statistics of the input itself, as reductions and pointwise ops."""

from collections.abc import Callable
from functools import partial

from onnx import TensorProto

from qkit._importing.dims import normalize_axis
from qkit._importing.images import reduce_by_pool
from qkit._importing.refusals import UnsupportedError
from qkit._importing.tensor import Tensor
from qkit._onnx.registry import Attributes, anything, converter, one_of

_STATISTICS = {"epsilon": anything, "stash_type": one_of(TensorProto.FLOAT)}
_GROUPS = _STATISTICS | {"num_groups": anything}


@converter("LayerNormalization", _STATISTICS | {"axis": anything}, several_outputs=True)
def layer_normalization(
    attributes: Attributes, x: Tensor, scale: Tensor, bias: Tensor | None = None, *, outputs: int
) -> list[Tensor]:
    average = partial(Tensor.reduce, combiner="mean", axes=_trailing_axes(attributes, x))
    y, mean, gain = _standardize(x.floats(), average, attributes["epsilon"])
    y *= scale.floats()
    return [y if bias is None else y + bias.floats(), mean, gain]


@converter("RMSNormalization", _STATISTICS | {"axis": anything})
def rms_normalization(attributes: Attributes, x: Tensor, scale: Tensor) -> Tensor:
    y, _ = by_mean_square(x.floats(), _trailing_axes(attributes, x), attributes["epsilon"])
    return y * scale.floats()


def by_mean_square(x: Tensor, axes: list[int], epsilon: float) -> tuple[Tensor, Tensor]:
    """Also returns the gain."""
    gain = _gain((x * x).reduce("mean", axes), epsilon)
    return x * gain, gain


@converter("InstanceNormalization", {"epsilon": anything})
def instance_normalization(
    attributes: Attributes, x: Tensor, scale: Tensor, bias: Tensor
) -> Tensor:
    _check_has_channels(x)
    y, _, _ = _standardize(x.floats(), _channel_means, attributes["epsilon"])
    return _by_channel(y, scale, bias)


@converter("GroupNormalization", _GROUPS)
def group_normalization_by_group(attributes: Attributes, x: Tensor, *parameters: Tensor) -> Tensor:
    _check_has_channels(x)
    groups = attributes["num_groups"]
    if groups < 1 or any(it.shape != (groups,) for it in parameters):
        raise ValueError(f"it needs a scale and a bias for each of {groups} groups")
    shape = [groups, x.shape[1] // groups]
    repeated = (it.reshape([groups, 1]).broadcast(shape) for it in parameters)
    return group_normalization(attributes, x, *(it.reshape([-1]) for it in repeated))


@converter("GroupNormalization", _GROUPS, since=21)
def group_normalization(attributes: Attributes, x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    """A fixed number of channels."""
    _check_has_channels(x)
    channels, groups = x.shape[1], attributes["num_groups"]
    if not isinstance(channels, int):
        raise UnsupportedError("a symbolic number of channels")
    if groups < 1 or channels % groups:
        raise ValueError(f"cannot split {channels} channels into {groups} groups")

    def group_means(values: Tensor) -> Tensor:
        # Only the channels' means are regrouped, so that images keep their layout.
        means = _channel_means(values)
        grouped = means.reshape([x.shape[0], groups, channels // groups])
        each = grouped.reduce("mean", [2]).reshape([x.shape[0], 1, 1, groups])
        spread = each.op(
            "take", axis=3, indices=[it * groups // channels for it in range(channels)]
        )
        # The transpose lets the layout pass see these as channels-last, like the images.
        return spread.transpose([0, 3, 1, 2]).reshape(means.shape)

    y, _, _ = _standardize(x.floats(), group_means, attributes["epsilon"])
    return _by_channel(y, scale, bias)


@converter("LpNormalization", {"axis": anything, "p": one_of(1, 2)})
def lp_normalization(attributes: Attributes, x: Tensor) -> Tensor:
    v, axes = x.floats(), [normalize_axis(attributes["axis"], x.ndim)]
    norm = (abs(v) if attributes["p"] == 1 else v * v).reduce("sum", axes)
    norm = norm if attributes["p"] == 1 else norm.math("sqrt")
    return v / norm.if_zero(1, norm)


@converter("LogSoftmax", {"axis": anything})
def log_softmax_over_trailing_axes(attributes: Attributes, x: Tensor) -> Tensor:
    return _log_softmax(x.floats(), _trailing_axes(attributes, x))


@converter("LogSoftmax", {"axis": anything}, since=13)
def log_softmax(attributes: Attributes, x: Tensor) -> Tensor:
    return _log_softmax(x.floats(), [normalize_axis(attributes["axis"], x.ndim)])


def _log_softmax(x: Tensor, axes: list[int]) -> Tensor:
    shifted = x - x.reduce("max", axes)
    # The peak's own 1 stays out of the sum, or a likely class would round to a log of 0.
    peaks = shifted.if_above(0, 1, 0, inclusive=True).reduce("sum", axes)
    rest = shifted.if_above(0, 0, shifted.math("exp"), inclusive=True).reduce("sum", axes)
    return shifted - _log1p(rest + (peaks - 1))


def _log1p(x: Tensor) -> Tensor:
    """Adds back what the sum rounded away, times the slope of the log."""
    rounded = x + 1
    return rounded.math("log") + (x - (rounded - 1)) / rounded


def _standardize(
    x: Tensor, average: Callable[[Tensor], Tensor], epsilon: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Also returns the mean, and the reciprocal of the deviation."""
    mean = average(x)
    centred = x - mean
    gain = _gain(average(centred * centred), epsilon)
    return centred * gain, mean, gain


def _gain(variance: Tensor, epsilon: float) -> Tensor:
    return 1 / (variance + epsilon).math("sqrt")


def _channel_means(x: Tensor) -> Tensor:
    axes = list(range(2, x.ndim))
    if len(axes) == 2:
        return reduce_by_pool("avg_pool", x, axes, keeps_axes=True)
    return x.reduce("mean", axes)


def _by_channel(x: Tensor, *parameters: Tensor) -> Tensor:
    for shape in (list(it.shape) for it in parameters):
        if len(shape) != 1 or (isinstance(x.shape[1], int) and shape[0] != x.shape[1]):
            raise ValueError(f"it has {x.shape[1]} channels, but parameters of shape {shape}")
    scale, bias = (it.floats().unsqueeze(range(1, x.ndim - 1)) for it in parameters)
    return x * scale + bias


def _trailing_axes(attributes: Attributes, x: Tensor) -> list[int]:
    return list(range(normalize_axis(attributes["axis"], x.ndim), x.ndim))


def _check_has_channels(x: Tensor) -> None:
    if x.ndim < 2:
        raise ValueError(f"its input must have a batch and channels, but has rank {x.ndim}")
