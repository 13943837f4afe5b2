"""Writing a trained network as ONNX, in the form that `qkit.quantize` packs."""

import copy
import io
import warnings

import torch
from torch import Tensor, nn

from qkit._native import Error
from qkit._paths import StrPath, to_path, write_files
from qkit.torch._modules import ActivationBinarizer, BinaryConv2d, BinaryLinear

_OPSET = 17


def export(module: nn.Module, example: Tensor | tuple[Tensor, ...], path: StrPath) -> None:
    """Writes `module`, as it computes in eval mode, to a .onnx file. The module does not change.

    `example` is a batch, or a tuple with one for each input. The first axis of each becomes the
    symbolic "batch". The file calls them "input", or "input0", "input1" and so on, and its outputs
    likewise "output".
    """
    path = to_path(path)
    if path.suffix.lower() != ".onnx":
        raise Error(f"cannot export to {path}: the name must end in .onnx")
    if not isinstance(module, nn.Module):
        raise Error(f"expected a torch.nn.Module, but got {type(module).__name__}")
    inputs = example if isinstance(example, tuple) else (example,)
    if not inputs or not all(isinstance(x, Tensor) and x.ndim > 0 for x in inputs):
        raise Error("example must be a tensor whose first axis is the batch, or a tuple of those")
    for name, parameter in module.named_parameters():
        if parameter.dtype != torch.float32:
            raise Error(f"a model holds torch.float32, but {name!r} is {parameter.dtype}")

    try:
        duplicate = copy.deepcopy(module).eval()
    except RuntimeError as cause:
        raise Error(
            "cannot copy the module: first make any pruning or weight norm permanent"
        ) from cause
    with torch.no_grad():
        content = _trace(_freeze(duplicate, ""), inputs)
    write_files({path: content})


class _FrozenBinarizer(nn.Module):
    def __init__(self, binarizer: ActivationBinarizer) -> None:
        super().__init__()
        self.register_buffer("limits", binarizer.thresholds * binarizer.scale)
        self.register_buffer("above", binarizer.scale)
        self.register_buffer("below", torch.zeros(1))

    def forward(self, x: Tensor) -> Tensor:
        return torch.where(x > self.limits, self.above, self.below)


def _freeze(module: nn.Module, name: str) -> nn.Module:
    """Puts constants, and ops that ONNX has, in the place of each binarizer."""
    if isinstance(module, ActivationBinarizer):
        if not module.has_scale:
            raise Error(
                f"{name or 'the module'!r} has no scale yet: train the network before exporting it"
            )
        return _FrozenBinarizer(module)
    if isinstance(module, BinaryConv2d | BinaryLinear):
        # A new parameter, since a float layer may share the old one.
        module.weight = nn.Parameter(module.weight_binarizer(module.weight))
        module.weight_binarizer = nn.Identity()
    # named_children() would give a child that has two names only once.
    for key, child in module._modules.items():
        if child is not None:
            module._modules[key] = _freeze(child, f"{name}.{key}" if name else key)
    return module


def _trace(module: nn.Module, inputs: tuple[Tensor, ...]) -> bytes:
    results = module(*inputs)
    outputs = results if isinstance(results, tuple | list) else (results,)
    if not all(isinstance(output, Tensor) for output in outputs):
        raise Error(f"the module must return a tensor or a tuple of tensors, not {results!r:.80}")
    input_names = _names("input", len(inputs))
    file = io.BytesIO()
    with warnings.catch_warnings():
        # The newer exporter takes seconds, needs onnxscript, and puts stack traces in the file.
        warnings.simplefilter("ignore", DeprecationWarning)
        torch.onnx.export(
            module.eval(),
            inputs,
            file,
            input_names=input_names,
            output_names=_names("output", len(outputs)),
            dynamic_axes={name: {0: "batch"} for name in input_names},
            opset_version=_OPSET,
            dynamo=False,
        )
    return file.getvalue()


def _names(stem: str, count: int) -> list[str]:
    return [stem] if count == 1 else [f"{stem}{i}" for i in range(count)]
