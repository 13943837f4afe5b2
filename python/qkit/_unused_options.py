"""Refusing an option of `quantize` that has nothing to act on."""

from collections.abc import Sequence

from qkit._native import Error, QuantizeOptions, Step

_FOR_LAYERS = (
    "activation_bits",
    "activation_scales",
    "weight_bits",
    "per_channel",
    "power_of_two",
    "clip",
    "equalize",
    "bias_correction",
    "error_feedback",
)
_BUDGETS = ("min_sqnr", "metric")
_LOOKUPS = ("gather_reduce", "sparse_lengths_reduce")


def refuse_unused_options(options: QuantizeOptions, steps: Sequence[Step], has_data: bool) -> None:
    """A default cannot be told from an option that was left out, so it always passes."""
    defaults = QuantizeOptions()

    def refuse(names: Sequence[str], reason: str) -> None:
        for name in names:
            if getattr(options, name) != getattr(defaults, name):
                raise Error(f"{name} cannot act: {reason}")

    tables = {step.precision for step in steps if step.op in _LOOKUPS}
    layers = {step.precision for step in steps if step.multiplies and step.op not in _LOOKUPS}
    for_layers = _FOR_LAYERS if "float" in tables else (*_FOR_LAYERS, "promote")
    if not has_data:
        refuse(for_layers, "without data, only tables and binary layers are quantized")
    elif "float" not in layers and layers - {"binary"}:
        choices = () if "float" in tables else ("include", "exclude")
        reason = "the model's layers are quantized already; start from the float model"
        refuse([*for_layers, *_BUDGETS, *choices], reason)
    if not tables and options.embedding_bits is not None:
        refuse(["embedding_bits"], "the model has no embedding table")
    if options.activation_scales == "dynamic" and all(
        step.op not in ("matmul", "attention") for step in steps
    ):
        refuse(["activation_scales"], "the model has no matmul")
    if all(step.op != "sign" for step in steps):
        refuse(["sign_of_zero"], "the model has no Sign")
