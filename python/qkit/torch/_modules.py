"""Layers whose inputs and weights take two values."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from qkit._arguments import to_choice
from qkit.torch._functions import SCALINGS, Scaling, binarize_activations, binarize_weights

_SHARE_ABOVE_SCALE = 0.001


class ActivationBinarizer(nn.Module):
    """`binarize_activations` with a learned scale, and learned thresholds of the given shape.

    As in NNCF, the parameters are the scale's logarithm and the thresholds' logits. The thresholds
    start at 0.5. The scale is 1 until the first training batch sets it to the value that a
    thousandth of the batch reaches. If that is not positive, the next batch is tried.
    """

    def __init__(self, shape: int | Sequence[int], device: Any = None, dtype: Any = None) -> None:
        super().__init__()
        self.log_scale = nn.Parameter(torch.zeros(1, device=device, dtype=dtype))
        self.threshold_logits = nn.Parameter(torch.zeros(shape, device=device, dtype=dtype))
        # A buffer, so that a checkpoint's scale is not set again when training resumes.
        self.register_buffer("has_scale", torch.tensor(False, device=device))

    @property
    def scale(self) -> Tensor:
        return self.log_scale.exp()

    @property
    def thresholds(self) -> Tensor:
        """As shares of the scale."""
        return self.threshold_logits.sigmoid()

    def forward(self, x: Tensor) -> Tensor:
        if self.training and not self.has_scale:
            self._set_scale(x)
        return binarize_activations(x, self.scale, self.thresholds)

    def extra_repr(self) -> str:
        return str(tuple(self.threshold_logits.shape))

    def _set_scale(self, x: Tensor) -> None:
        with torch.no_grad():
            # A batch that is refused must not leave its mark.
            binarize_activations(x, self.scale, self.thresholds)
            if x.numel() == 0:
                return
            rank = max(1, round(_SHARE_ABOVE_SCALE * x.numel()))
            scale = float(x.flatten().topk(rank).values[-1])
            if 0 < scale < math.inf:
                self.log_scale.fill_(math.log(scale))
                self.has_scale.fill_(True)


class WeightBinarizer(nn.Module):
    """A module, so that export can put constants in its place."""

    def __init__(self, scaling: Scaling) -> None:
        super().__init__()
        to_choice("scaling", scaling, SCALINGS)
        self.scaling = scaling

    def forward(self, w: Tensor) -> Tensor:
        return binarize_weights(w, self.scaling)

    def extra_repr(self) -> str:
        return repr(self.scaling)


class BinaryConv2d(nn.Conv2d):
    """A `torch.nn.Conv2d` that binarizes its weights, and its input before padding it."""

    def __init__(self, *arguments: Any, scaling: Scaling = "xnor", **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        add_binarizers(self, scaling)

    def forward(self, x: Tensor) -> Tensor:
        weights = self.weight_binarizer(self.weight)
        return self._conv_forward(self.input_binarizer(x), weights, self.bias)


class BinaryLinear(nn.Linear):
    """A `torch.nn.Linear` that binarizes its weights and its input."""

    def __init__(self, *arguments: Any, scaling: Scaling = "xnor", **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        add_binarizers(self, scaling)

    def forward(self, x: Tensor) -> Tensor:
        weights = self.weight_binarizer(self.weight)
        return nn.functional.linear(self.input_binarizer(x), weights, self.bias)


def add_binarizers(layer: nn.Conv2d | nn.Linear, scaling: Scaling) -> None:
    shape = (layer.in_channels, 1, 1) if isinstance(layer, nn.Conv2d) else (layer.in_features,)
    layer.weight_binarizer = WeightBinarizer(scaling).train(layer.training)
    inputs = ActivationBinarizer(shape, layer.weight.device, layer.weight.dtype)
    layer.input_binarizer = inputs.train(layer.training)
