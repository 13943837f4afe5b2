"""NNCF's binarization as autograd functions, which run compiled ops."""

from functools import lru_cache
from typing import Any, Literal, TypeAlias, get_args

import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.autograd.function import once_differentiable

from qkit._arguments import to_choice
from qkit._kernels import kernel
from qkit._native import Error
from qkit.torch import _graphs
from qkit.torch._layout import Layout, layout_of

Scaling: TypeAlias = Literal["xnor", "dorefa"]
SCALINGS: tuple[str, ...] = get_args(Scaling)

_DTYPE_NAMES = {torch.float32: "float32", torch.float64: "float64"}
# PyTorch's workers and qkit's both spin after their work, and so take each other's cores. Only a
# tensor of this many elements gains more from qkit's than it loses.
_LEAST_THREADED = 2**22


def binarize_weights(
    w: Tensor, scaling: Scaling = "xnor", *, target: str = "cpu", threads: int | None = None
) -> Tensor:
    """Returns `a` where `w > 0` and `-a` elsewhere. The gradient passes through unchanged.

    `a` is the mean of `abs(w)`: for each index of the first axis with "xnor", and over the whole
    tensor with "dorefa".
    """
    _check_tensor("w", w)
    if w.ndim == 0 or w.numel() == 0:
        raise Error(f"w must have an axis and an element, but has shape {list(w.shape)}")
    scaling_name = to_choice("scaling", scaling, SCALINGS)
    return _BinarizeWeights.apply(w, scaling_name, target, _thread_count(w, threads))


def binarize_activations(
    x: Tensor, scale: Tensor, thresholds: Tensor, *, target: str = "cpu", threads: int | None = None
) -> Tensor:
    """Returns `scale` where `x > thresholds * scale` and 0 elsewhere, with NNCF's gradients.

    `scale` has one element. `thresholds` broadcasts to `x` and varies along at most one axis, as
    [1, C, 1, 1] does.
    """
    _check_tensor("x", x)
    for name, parameter in ("scale", scale), ("thresholds", thresholds):
        _check_tensor(name, parameter)
        if parameter.dtype != x.dtype:
            raise Error(f"{name} must be {x.dtype} as x is, but is {parameter.dtype}")
    if scale.numel() != 1:
        raise Error(f"scale must have one element, but has shape {list(scale.shape)}")
    layout = layout_of(x, _channel_axis(x.shape, thresholds.shape))
    if x.numel() == 0:
        # No op takes an empty tensor. This gives one, and gradients of 0.
        return x * thresholds * scale.reshape(())
    options = target, _thread_count(x, threads), _DTYPE_NAMES[x.dtype]
    return _BinarizeActivations.apply(x, scale, thresholds, layout, options)


class _BinarizeWeights(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, w: Tensor, scaling: str, target: str, threads: int) -> Tensor:
        layout = layout_of(w, 0)
        signature = _DTYPE_NAMES[w.dtype], scaling, layout.outer, layout.channels, layout.inner
        [binary] = kernel(_graphs.weights, target, threads, *signature).run([layout.to_array(w)])
        return layout.to_tensor(binary)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return gradient, None, None, None


class _BinarizeActivations(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any,
        x: Tensor,
        scale: Tensor,
        thresholds: Tensor,
        layout: Layout,
        options: tuple[str, int, str],
    ) -> Tensor:
        context.save_for_backward(x, scale, thresholds)
        context.layout, context.options = layout, options
        session = kernel(_graphs.activations, *options, layout.channels, layout.inner)
        [binary] = session.run(_operands(layout, x, scale, thresholds))
        return layout.to_tensor(binary)

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, scale, thresholds = context.saved_tensors
        layout = context.layout
        session = kernel(_graphs.gradients, *context.options, layout.channels, layout.inner)
        of_x, of_scale, of_thresholds = session.run(
            [*_operands(layout, x, scale, thresholds), layout.to_array(gradient)]
        )
        return (
            layout.to_tensor(of_x),
            torch.from_numpy(of_scale.reshape(scale.shape)),
            torch.from_numpy(of_thresholds.reshape(thresholds.shape)),
            None,
            None,
        )


def _operands(layout: Layout, x: Tensor, scale: Tensor, thresholds: Tensor) -> list[NDArray[Any]]:
    by_channel = thresholds.contiguous().numpy().reshape(1, -1, 1)
    return [layout.to_array(x), scale.numpy().reshape(1), by_channel]


def _check_tensor(name: str, value: object) -> None:
    if not isinstance(value, Tensor):
        raise Error(f"{name} must be a torch.Tensor, but is {type(value).__name__}")
    if not value.is_cpu:
        raise Error(f"qkit.torch runs on the CPU, but {name} is on {value.device}")
    if value.dtype not in _DTYPE_NAMES:
        raise Error(f"{name} must be torch.float32 or torch.float64, but is {value.dtype}")
    if value.layout != torch.strided or value.is_nested:
        raise Error(f"{name} must be a dense tensor, but is sparse, nested or opaque")
    if torch.jit.is_tracing():
        # The trace would hold this call's result as a constant.
        raise Error(
            "a trace cannot see qkit's ops: use qkit.torch.export, and qkit.torch's modules"
        )


@lru_cache(1024)
def _channel_axis(x: tuple[int, ...], thresholds: tuple[int, ...]) -> int | None:
    missing = len(x) - len(thresholds)
    varying = {missing + axis: size for axis, size in enumerate(thresholds) if size != 1}
    if missing < 0 or len(varying) > 1 or any(x[i] != n for i, n in varying.items()):
        raise Error(
            "thresholds must broadcast to x and vary along at most one axis, "
            f"but their shapes are {list(thresholds)} and {list(x)}"
        )
    return next(iter(varying), None)


def _thread_count(tensor: Tensor, threads: int | None) -> int:
    if threads is not None:
        return threads
    return int(torch.get_num_threads()) if tensor.numel() >= _LEAST_THREADED else 1
