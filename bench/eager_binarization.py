"""NNCF's binarization of NCHW activations and its surrogate gradients, in eager PyTorch."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

ALL_BUT_CHANNELS = (0, 2, 3)


class Plain(torch.autograd.Function):  # type: ignore[misc]
    """The formula, term by term."""

    @staticmethod
    def forward(context: Any, x: Tensor, scale: Tensor, thresholds: Tensor) -> Tensor:
        y = (x > thresholds * scale) * scale
        context.save_for_backward(x, scale, y)
        return y

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        x, scale, y = context.saved_tensors
        below = x <= scale
        return (
            gradient * (below & (x >= 0)),
            (gradient * torch.where(below, (y - x) / scale, 1)).sum().reshape(1),
            -(gradient * ((x > 0) & (x < scale))).sum(ALL_BUT_CHANNELS, keepdim=True),
        )


class Tuned(torch.autograd.Function):  # type: ignore[misc]
    """The same for finite inputs, with no temporary, no boolean mask, and ATen's fused selects."""

    @staticmethod
    def forward(context: Any, x: Tensor, scale: Tensor, thresholds: Tensor) -> Tensor:
        # A comparison is vectorized only if its result has the type of its operands.
        y = torch.gt(x, thresholds * scale, out=torch.empty_like(x)).mul_(scale)
        context.save_for_backward(x, scale, y)
        return y

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        x, scale, y = context.saved_tensors
        limit = scale.item()
        keep_between = torch.ops.aten.hardtanh_backward.grad_input
        keep_above = torch.ops.aten.threshold_backward.grad_input
        kept = torch.empty_like(x)

        keep_between(gradient, x, 0, limit, grad_input=kept)
        thresholds_gradient = -kept.sum(ALL_BUT_CHANNELS, keepdim=True)

        above = keep_above(gradient, x, limit, grad_input=kept).sum()
        below = torch.sub(gradient, kept, out=kept).view(-1)
        scale_gradient = above + (below.dot(y.view(-1)) - below.dot(x.view(-1))) / scale

        # The closed interval is the open one between its neighbours.
        low, high = np.nextafter([0, limit], [-np.inf, np.inf], dtype=np.float32).tolist()
        keep_between(gradient, x, low, high, grad_input=kept)
        return kept, scale_gradient, thresholds_gradient
