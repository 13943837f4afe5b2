"""Signs, comparisons, logic and what selects by them. These are the ops that binarize."""

from onnx.defs import OpSchema

from qkit._importing import casts
from qkit._importing.dtypes import is_integer
from qkit._importing.tensor import Tensor, common_type
from qkit._onnx.registry import Attributes, converter

_QONNX_DOMAINS = ("onnx.brevitas", "qonnx.custom_op.general", "finn.custom_op.general")


def _register_comparison(op_type: str, predicate: str) -> None:
    @converter(op_type)
    def convert(attributes: Attributes, a: Tensor, b: Tensor) -> Tensor:
        if common_type(a, b) != "bool":
            terms, dtype = casts.common_numbers(a, b)
            a, b = (casts.ordered(x, dtype) for x in terms)
        return a.op("compare", b, predicate=predicate)


_register_comparison("Equal", "eq")
_register_comparison("Greater", "gt")
_register_comparison("GreaterOrEqual", "ge")
_register_comparison("Less", "lt")
_register_comparison("LessOrEqual", "le")


@converter("Sign")
def sign(attributes: Attributes, x: Tensor) -> Tensor:
    dtype, v = x.dtype, casts.numbers(x)
    if not is_integer(dtype):
        return v.op("sign")
    signs = v.maximum(-1).minimum(1)
    return casts.result(abs(signs) if dtype == "uint64" else signs, dtype)


@converter("Not")
def logical_not(attributes: Attributes, x: Tensor) -> Tensor:
    return _boolean(x).op("compare", False, predicate="eq")


@converter("And")
def logical_and(attributes: Attributes, a: Tensor, b: Tensor) -> Tensor:
    return _boolean(a).op("integer", _boolean(b), kind="min")


@converter("Or")
def logical_or(attributes: Attributes, a: Tensor, b: Tensor) -> Tensor:
    return _boolean(a).op("integer", _boolean(b), kind="max")


@converter("Xor")
def logical_xor(attributes: Attributes, a: Tensor, b: Tensor) -> Tensor:
    return _boolean(a).op("compare", _boolean(b), predicate="ne")


@converter("Where")
def where(attributes: Attributes, condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    if is_integer(common_type(a, b)):
        (p, q), dtype = casts.common_numbers(a, b)
        return casts.result(_boolean(condition, "condition").op("select", p, q), dtype)
    return _boolean(condition, "condition").op("select", a, b)


def bipolar_quant(attributes: Attributes, x: Tensor, scale: Tensor) -> Tensor:
    gain = scale.floats()
    return x.floats().if_above(0, gain, -gain, inclusive=True)


def _boolean(x: Tensor, role: str = "input") -> Tensor:
    if x.dtype != "bool":
        raise ValueError(f"its {role} must be bool, but is {x.dtype}")
    return x


def _bipolar_quant_schema(domain: str) -> OpSchema:
    x, scale, y = (OpSchema.FormalParameter(name, "tensor(float)") for name in ("X", "scale", "Y"))
    return OpSchema("BipolarQuant", domain, 1, inputs=[x, scale], outputs=[y])


for _domain in _QONNX_DOMAINS:
    converter(f"{_domain}.BipolarQuant", schema=_bipolar_quant_schema(_domain))(bipolar_quant)
