"""Turning a float network's layers into binary ones."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from torch import nn

from qkit._arguments import shown, to_choice, to_patterns
from qkit._native import Error
from qkit.torch._functions import SCALINGS, Scaling
from qkit.torch._modules import BinaryConv2d, BinaryLinear, add_binarizers

# Subclasses are missing on purpose: they may compute anything from their weights.
_BINARY_CLASSES = {nn.Conv2d: BinaryConv2d, nn.Linear: BinaryLinear}


def binarize(
    module: nn.Module,
    scaling: Scaling = "xnor",
    *,
    include: str | Iterable[str] = (),
    exclude: str | Iterable[str] = (),
) -> nn.Module:
    """Makes the Conv2d and Linear layers of `module` binary, in place, and returns it.

    The network must be trained afterwards, by an optimizer that is made after this call.

    Args:
        include, exclude: Names from `named_modules()`, or globs: the only layers to binarize, and
            layers to leave alone. A container stands for its layers. Without `include`, the first
            and the last layer in the order of `named_modules()` are left alone too.
    """
    if not isinstance(module, nn.Module):
        raise Error(f"expected a torch.nn.Module, but got {type(module).__name__}")
    to_choice("scaling", scaling, SCALINGS)
    included, excluded = _find(module, "include", include), _find(module, "exclude", exclude)
    chosen = [
        layer
        for layer in included or _layers(module)[1:-1]
        if layer not in excluded and type(layer) in _BINARY_CLASSES
    ]
    if not chosen:
        raise Error(
            "no plain Conv2d or Linear is left to binarize; "
            "the first and the last layer count only if include names them"
        )
    for layer in chosen:
        # A new object would lose the hooks, and any other reference to the layer.
        layer.__class__ = _BINARY_CLASSES[type(layer)]
        add_binarizers(layer, scaling)
    return module


def _layers(module: nn.Module) -> list[nn.Module]:
    return [layer for layer in module.modules() if isinstance(layer, nn.Conv2d | nn.Linear)]


def _find(module: nn.Module, option: str, patterns: str | Iterable[str]) -> list[nn.Module]:
    found = []
    for pattern in to_patterns(option, patterns):
        matches = [
            layer
            for name, part in module.named_modules(remove_duplicate=False)
            if fnmatchcase(name, pattern)
            for layer in _layers(part)
        ]
        if not matches:
            raise Error(f"{option} has {shown(pattern)}, which matches no Conv2d or Linear")
        found += matches
    return list(dict.fromkeys(found))
