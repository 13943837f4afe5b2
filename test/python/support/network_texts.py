"""Networks with random weights in MLIR's text, which can hold schedules. Images are NHWC."""

from typing import NamedTuple

import numpy as np

from support.graphs import Codes, between, codes, floats, integers
from support.layer_texts import dense, plain, quantized, tensor

# A layer's results have about this many steps, so that few saturate and few round to nothing.
STEPS = 50
SAME = object()


class Value(NamedTuple):
    """A tensor of the network. `shape` is a sample's, and `size` a typical magnitude."""

    name: str
    shape: tuple[int, ...]
    codes: Codes | None
    size: float
    plain: str = "f32"  # The element type, without codes.

    @property
    def type(self):
        element = self.plain if self.codes is None else quantized(self.codes)
        return tensor(["?", *self.shape], element)


class Constant(NamedTuple):
    name: str
    type: str


def schedule(algorithm, pixels=2, vectors=2, lines=1, tiles=1, blocks=1):
    return (
        f"#qkit.schedule<{algorithm}, pixels = {pixels}, vectors = {vectors}, "
        f"task_lines = {lines}, task_tiles = {tiles}, task_blocks = {blocks}>"
    )


def any_weights(rng, shape):
    return integers(rng, np.int8, *shape)


def pair_safe_weights(rng, shape):
    return rng.integers(-64, 65, shape, np.int8)


def nibble_weights(rng, shape):
    """Each 32 along the last axis are a factor times codes of 4 bits."""
    factors = rng.integers(-15, 16, [*shape[:-1], -(-shape[-1] // 32)]).repeat(32, -1)
    return (rng.integers(-8, 8, shape) * factors[..., : shape[-1]]).astype(np.int8)


def _array(values):
    return f"array<i64: {', '.join(map(str, values))}>"


def _attribute(name, value):
    """A string is a case of the enum that the attribute is named after."""
    if isinstance(value, str):
        return f"{name} = #qkit.{'operation' if name == 'kind' else name}<{value}>"
    if isinstance(value, float):
        return f"{name} = {value:.9e} : f32"
    if isinstance(value, list):
        return f"{name} = {_array(value)}"
    return name if value is True else f"{name} = {value}"


def _slide(image, kernel, strides, pads, dilations=(1, 1)):
    """Returns the size of a window's results."""
    return [
        (image[axis] + sum(pads[axis::2]) - (kernel[axis] - 1) * dilations[axis] - 1)
        // strides[axis]
        + 1
        for axis in range(2)
    ]


class Network:
    """Each op's result is of its operand's kind, floats or codes, unless it says otherwise."""

    def __init__(self, rng):
        self.rng = rng
        self.inputs, self.lines = [], []

    def input(self, *shape, dtype=np.uint8, zero_point=None):
        meaning = None if dtype == np.float32 else self._codes(1, dtype)
        if zero_point is not None:
            meaning = codes(meaning.scale, zero_point, dtype)
        size = 1 if meaning is None else 90 * meaning.scale.item()
        self.inputs.append(Value(f"%x{len(self.inputs)}", shape, meaning, size))
        return self.inputs[-1]

    def feeds(self, batch):
        return {
            x.name[1:]: floats(self.rng, batch, *x.shape)
            if x.codes is None
            else integers(self.rng, x.codes.dtype, batch, *x.shape)
            for x in self.inputs
        }

    def text(self, *results, chunk=None):
        arguments = ", ".join(
            f'{x.name}: {x.type} {{qkit.name = "{x.name[1:]}"}}' for x in self.inputs
        )
        types = ", ".join(y.type for y in results)
        attributes = f"attributes {{qkit.chunk = {chunk}}}" if chunk else ""
        return "\n".join(
            [
                f"func.func @main({arguments}) -> ({types}) {attributes} {{",
                *self.lines,
                f"return {', '.join(y.name for y in results)} : {types}",
                "}",
            ]
        )

    def conv(
        self,
        x,
        channels,
        kernel=(1, 1),
        strides=(1, 1),
        pads=None,
        dilations=(1, 1),
        groups=1,
        **options,
    ):
        """Without `pads`, a stride of 1 keeps the size of the image."""
        pads = pads or [size // 2 for size in kernel] * 2
        window = {"strides": strides, "pads": pads, "dilations": dilations}
        attributes = [f"{name} = {_array(values)}" for name, values in window.items()]
        w_shape = [channels, *kernel, x.shape[-1] // groups]
        shape = *_slide(x.shape, kernel, **window), channels
        return self._layer(
            "conv", x, w_shape, shape, [*attributes, f"groups = {groups}"], **options
        )

    def depthwise(self, x, kernel=(3, 3), **options):
        return self.conv(x, x.shape[-1], kernel, groups=x.shape[-1], **options)

    def matmul(self, x, channels, **options):
        shape = *x.shape[:-1], channels
        return self._layer("matmul", x, [channels, x.shape[-1]], shape, [], **options)

    def pool(self, op, x, kernel, strides=(1, 1), pads=(0, 0, 0, 0)):
        window = {"kernel": kernel, "strides": strides, "pads": pads}
        attributes = [f"{name} = {_array(values)}" for name, values in window.items()]
        return self._op(op, [x], attributes, shape=(*_slide(x.shape, **window), x.shape[-1]))

    def concat(self, *operands, axis=3):
        shape = list(operands[0].shape)
        shape[axis - 1] = sum(x.shape[axis - 1] for x in operands)
        return self._op("concat", operands, [f"axis = {axis}"], shape=tuple(shape))

    def transpose(self, x, *permutation):
        shape = tuple(x.shape[axis - 1] for axis in permutation[1:])
        return self._op("transpose", [x], [f"permutation = {_array(permutation)}"], shape=shape)

    def softmax(self, x):
        return self._op("softmax", [x], [f"axis = {len(x.shape)}"], codes=None)

    def add(self, a, b):
        return self._op("add", [a, b], [], size=a.size + b.size)

    def relu(self, x):
        return self.unary("relu", x)

    def quantize(self, x, dtype=np.uint8):
        return self.unary("quantize", x, codes=self._codes(x.size, dtype))

    def dequantize(self, x):
        return self.unary("dequantize", x, codes=None)

    def scalar(self, number):
        return Constant(*self._constant(np.array([number], np.float32)))

    def packed(self, array):
        """Returns a constant for `qkit.unpack`, whose codes are unsigned."""
        name, value = f"%v{len(self.lines)}", tensor(array.shape, plain(array.dtype))
        self.lines.append(f'{name} = qkit.constant dense<"0x{array.tobytes().hex()}"> : {value}')
        return Constant(name, value)

    def op(self, op, *operands, shape=None, codes=SAME, plain=None, **attributes):
        """Adds any op of the usual syntax. The result is like the first operand, unless told."""
        first = operands[0]
        return self._op(
            op,
            operands,
            [_attribute(*pair) for pair in attributes.items()],
            shape=first.shape if shape is None else tuple(shape),
            codes=first.codes if codes is SAME else codes,
            plain=plain or first.plain,
        )

    def unary(self, op, x, attributes="", **changes):
        """Adds an op that is written with one type, or with `to` if there are `changes`."""
        head = f"qkit.{op} {x.name} {{{attributes}}} : {x.type}"
        like = x._replace(**changes)
        return self.define(like, lambda y: f"{head} to {y.type}" if changes else head)

    def math(self, function, x):
        return self.unary("math", x, _attribute("function", function))

    def _codes(self, size, dtype):
        zero_point = np.iinfo(dtype).min + between(self.rng, 60, 195)
        return codes(size / STEPS * self.rng.uniform(0.9, 1.1), zero_point, dtype)

    def define(self, like, describe):
        y = like._replace(name=f"%v{len(self.lines)}")
        self.lines.append(f"{y.name} = {describe(y)}")
        return y

    def _op(self, op, operands, attributes, constants=(), **changes):
        """`constants` are names and types, of the operands that follow the first."""
        pairs = [(x.name, x.type) for x in operands]
        names, types = map(", ".join, zip(pairs[0], *constants, *pairs[1:], strict=True))
        head = f"qkit.{op} {names} {{{', '.join(attributes)}}} : ({types})"
        return self.define(operands[0]._replace(**changes), lambda y: f"{head} -> {y.type}")

    def _constant(self, array, element=None):
        name, value = f"%v{len(self.lines)}", dense(array)
        meant = element and tensor(array.shape, element)
        self.lines.append(f"{name} = qkit.constant {value}{f' as {meant}' if meant else ''}")
        return name, meant or value.partition(" : ")[2]

    def _layer(
        self,
        op,
        x,
        w_shape,
        shape,
        attributes,
        *,
        schedule=None,
        weights=any_weights,
        residual=None,
        like=None,
        as_floats=False,
        as_sums=False,
    ):
        """`weights` draws those of a layer of codes, and `like` has the codes for its result."""
        channels, depth, meaning, element = w_shape[0], np.prod(w_shape[1:]), None, None
        if x.codes is None:
            values = floats(self.rng, *w_shape) / np.float32(x.size * np.sqrt(depth))
            bias = floats(self.rng, channels) / 4
        else:
            values = weights(self.rng, w_shape)
            norms = np.linalg.norm(values.reshape(channels, -1).astype(float), axis=1).clip(1)
            w_codes = codes(1 / (x.size * norms), np.zeros(channels), values.dtype.type)
            limits = "<-32767:32767>" if values.dtype == np.int16 else ""
            element = quantized(w_codes, int(op == "matmul"), limits)
            bias = (floats(self.rng, channels) / (4 * x.codes.scale * w_codes.scale)).astype(
                "i8" if limits else "i4"
            )
            if not as_floats and not as_sums:
                meaning = like.codes if like else self._codes(1, x.codes.dtype)
        values = values.T if op == "matmul" else values
        constants = self._constant(values, element), self._constant(bias)
        attributes = [*attributes, *([f"qkit.schedule = {schedule}"] if schedule else [])]
        operands = [x, residual] if residual else [x]
        result = {"shape": shape, "codes": meaning, "plain": "i32" if as_sums else "f32"}
        return self._op(op, operands, attributes, constants, size=1, **result)
