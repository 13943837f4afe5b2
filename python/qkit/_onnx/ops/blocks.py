"""Moving blocks of pixels into channels, and back.

Both work with the channels last, as the layers around them will. A reshape may move or change only
one symbolic dimension, so the rows and the columns each get their own.
"""

from collections.abc import Sequence

from qkit._importing import idioms
from qkit._importing.builder import Builder
from qkit._importing.extents import Extent, Symbol, product, quotient
from qkit._importing.operands import Operand, UnsupportedError
from qkit._onnx.registry import Attributes, anything, converter, one_of

_ATTRIBUTES = {"blocksize": anything, "mode": one_of("DCR", "CRD")}


@converter("DepthToSpace", _ATTRIBUTES)
def depth_to_space(build: Builder, attributes: Attributes, x: Operand) -> Operand:
    """A fixed number of channels."""
    size = _block_size(attributes, x)
    n, c, h, w = x.shape
    c, rows, columns = _divided(c, size * size, "channels"), product([h, size]), product([w, size])
    if attributes.get("mode") == "CRD":
        block, order = [c, size, size], [0, 1, 4, 2, 5, 3]
    else:
        block, order = [size, size, c], [0, 1, 3, 2, 4, 5]
    y = _reshaped(build, idioms.transpose(build, x, [0, 2, 3, 1]), [n, h, w, *block])
    y = idioms.transpose(build, y, order)
    y = _reshaped(
        build, y, [n, h, size, columns, c], [n, rows, 1, columns, c], [n, rows, columns, c]
    )
    return idioms.transpose(build, y, [0, 3, 1, 2])


@converter("SpaceToDepth", _ATTRIBUTES)
def space_to_depth(build: Builder, attributes: Attributes, x: Operand) -> Operand:
    """A fixed number of channels."""
    size = _block_size(attributes, x)
    n, c, rows, columns = x.shape
    h, w = _divided(rows, size, "rows"), _divided(columns, size, "columns")
    y = idioms.transpose(build, x, [0, 2, 3, 1])
    y = _reshaped(
        build, y, [n, rows, 1, columns, c], [n, h, size, columns, c], [n, h, size, w, size, c]
    )
    order = [0, 1, 3, 5, 2, 4] if attributes.get("mode") == "CRD" else [0, 1, 3, 2, 4, 5]
    y = _reshaped(build, idioms.transpose(build, y, order), [n, h, w, product([c, size, size])])
    return idioms.transpose(build, y, [0, 3, 1, 2])


def _block_size(attributes: Attributes, x: Operand) -> int:
    size: int = attributes["blocksize"]
    if x.ndim != 4:
        raise ValueError(f"its input must have rank 4, but has shape {list(x.shape)}")
    if not 0 < size < 2**31:
        raise ValueError(f"blocksize cannot be {size}")
    if isinstance(x.shape[1], Symbol):
        raise UnsupportedError("a symbolic number of channels")
    return size


def _divided(extent: Extent, divisor: int, role: str) -> Extent:
    result = quotient(extent, divisor)
    if result is None and isinstance(extent, int):
        raise ValueError(f"its {extent} {role} are no multiple of {divisor}")
    return Symbol() if result is None else result


def _reshaped(build: Builder, x: Operand, *shapes: Sequence[Extent]) -> Operand:
    for shape in shapes:
        x = idioms.reshape(build, x, shape)
    return x
