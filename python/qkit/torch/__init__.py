"""Trains binary networks in PyTorch, on qkit's compiled ops, and exports them.

For example:

    qkit.torch.binarize(network)
    ...  # train it
    qkit.torch.export(network, batch, "network.onnx")
"""

try:
    import torch as _torch  # noqa: F401
except ModuleNotFoundError as cause:
    if cause.name != "torch":
        raise
    raise ModuleNotFoundError(
        "qkit.torch needs PyTorch: install qkit-mlir with its extra, as qkit-mlir[torch]",
        name="torch",
    ) from None

from qkit.torch._conversion import binarize
from qkit.torch._export import export
from qkit.torch._functions import binarize_activations, binarize_weights
from qkit.torch._modules import ActivationBinarizer, BinaryConv2d, BinaryLinear

__all__ = [
    "ActivationBinarizer",
    "BinaryConv2d",
    "BinaryLinear",
    "binarize",
    "binarize_activations",
    "binarize_weights",
    "export",
]
