"""Random networks whose batch and length are free, and which compute their shapes as exports do."""

from typing import NamedTuple

import numpy as np

from support.graphs import Graph, between, floats, pick

LONGEST = 70
END = 2**63 - 1


class Sequence(NamedTuple):
    """A tensor of shape [batch, length, width]. Those of one `clock` have one length."""

    name: str
    clock: str
    width: int

    def of(self, name, width=None):
        return Sequence(name, self.clock, width or self.width)


class RandomSequenceNetwork:
    """Each layer takes earlier sequences, and returns a new one that is not empty."""

    def __init__(self, rng):
        self.rng = rng
        self.graph = Graph()
        self.op = self.graph.op
        self.width = pick(rng, 1, 3, 8, 16, 19)
        self.sequences = [
            Sequence(self.graph.input("x", ["N", "T", self.width]), "x", self.width),
            Sequence(self.graph.input("memory", ["N", "M", self.width]), "memory", self.width),
        ]
        self.graph.input("mask", ["N", "T"], np.int64)

        layers = [
            self.dense,
            self.dense,
            self.flat_dense,
            self.add,
            self.activation,
            self.normalize,
        ]
        layers += [self.attend, self.attend, self.conv, self.conv, self.pool, self.upsample]
        layers += [self.resize, self.centre, self.join, self.append, self.slice, self.pad]
        layers += [self.accumulate, self.place, self.hide, self.repeat, self.fold, self.rotate]
        x = self.sequences[0]
        for _ in range(between(rng, 3, 7)):
            x = pick(rng, *layers)(pick(rng, x, x, *self.sequences))
            self.sequences.append(x)
        outputs = [x.name, self.summarize(x), pick(rng, *self.sequences).name]
        self.model = self.graph.model(*dict.fromkeys(outputs))

    def feeds(self, batch=None, length=None):
        batch = batch or pick(self.rng, 1, 1, 2, 3, 5)
        length, other = (
            length or pick(self.rng, 1, 2, between(self.rng, 3, LONGEST)) for _ in "xm"
        )
        return {
            "x": floats(self.rng, batch, length, self.width),
            "memory": floats(self.rng, batch, other, self.width),
            "mask": np.int64(np.arange(length) < self.rng.integers(1, length + 1, (batch, 1))),
        }

    def dense(self, x, width=None):
        width = width or between(self.rng, 1, 40)
        y = self.op("MatMul", x.name, self.weights(width, x.width).T)
        return x.of(self.op("Add", y, floats(self.rng, width) / 4), width)

    def flat_dense(self, x):
        width = between(self.rng, 1, 40)
        rows = pick(self.rng, -1, self.op("Mul", self.size(x, 0), self.size(x, 1)))
        y = self.op("Reshape", x.name, self.shape(rows, x.width))
        y = self.op("Gemm", y, self.weights(width, x.width), transB=1)
        shape = self.shape(self.size(x, 0), self.size(x, 1), pick(self.rng, width, -1))
        return x.of(self.op("Reshape", y, shape), width)

    def add(self, x):
        other = self.dense(self.any_on(x.clock), x.width)
        return x.of(self.op(pick(self.rng, "Add", "Sub", "Max"), x.name, other.name))

    def activation(self, x):
        return x.of(self.op(pick(self.rng, "Relu", "Tanh", "Erf", "Sin", "Softplus"), x.name))

    def normalize(self, x):
        """The large epsilon keeps a flat row from magnifying its rounding errors."""
        if self.rng.random() < 0.5:
            gains = 1 + floats(self.rng, x.width) / 8
            return x.of(self.op("LayerNormalization", x.name, gains, epsilon=0.5))
        gains, offsets = 1 + floats(self.rng, 2, x.width) / 8
        return x.of(self.along_time(x, "InstanceNormalization", gains, offsets, epsilon=0.5))

    def attend(self, x):
        source = pick(self.rng, x, *self.sequences)
        heads, width = between(self.rng, 1, 3), pick(self.rng, 1, 5, 8, 16)

        def project(y, order):
            shape = self.shape(self.size(y, 0), self.size(y, 1), pick(self.rng, heads, -1), width)
            split = self.op("Reshape", self.dense(y, heads * width).name, shape)
            return self.op("Transpose", split, perm=order)

        scores = self.op("MatMul", project(x, [0, 2, 1, 3]), project(source, [0, 2, 3, 1]))
        scores = self.op("Mul", scores, np.float32(0.5 / width))
        if source.clock == "x":
            allowed = self.op("Cast", self.op("Unsqueeze", "mask", [1, 2]), to=9)
            scores = self.op("Where", allowed, scores, np.float32(-8))
        elif self.rng.random() < 0.5:
            rows = self.op("Unsqueeze", self.positions(x), [1])
            scores = self.op(
                "Where", self.op("Less", rows, self.positions(source)), np.float32(-8), scores
            )
        y = self.op("MatMul", self.op("Softmax", scores), project(source, [0, 2, 1, 3]))
        y = self.op("Transpose", y, perm=[0, 2, 1, 3])
        return x.of(self.op("Reshape", y, [0, 0, -1]), heads * width)

    def conv(self, x):
        groups = pick(self.rng, 1, 1, x.width)
        width = x.width if groups > 1 else between(self.rng, 1, 24)
        taps, dilation, stride = between(self.rng, 1, 5), *between(self.rng, 1, 2, 2)
        reach = (taps - 1) * dilation
        before = between(self.rng, 0, reach)
        window = {"pads": [before, reach - before], "dilations": [dilation], "strides": [stride]}
        weights = self.weights(width, x.width // groups, taps)
        y = self.along_time(x, "Conv", weights, group=groups, **window)
        return Sequence(y, x.clock if stride == 1 else f"{x.clock}/2", width)

    def pool(self, x):
        op_type, stride = pick(self.rng, "MaxPool", "AveragePool"), between(self.rng, 1, 2)
        y = self.along_time(x, op_type, kernel_shape=[3], pads=[1, 1], strides=[stride])
        return Sequence(y, x.clock if stride == 1 else f"{x.clock}/2", x.width)

    def upsample(self, x):
        width = between(self.rng, 1, 12)
        weights = self.weights(width, x.width, between(self.rng, 2, 4)).swapaxes(0, 1)
        y = self.along_time(x, "ConvTranspose", weights, strides=[2])
        return Sequence(y, y, width)

    def resize(self, x):
        mode = pick(self.rng, "nearest", "linear")
        y = self.along_time(x, "Resize", "", np.float32([1, 1, 2]), mode=mode)
        return Sequence(y, f"{x.clock}*2", x.width)

    def centre(self, x):
        """The other sequence has a length of its own."""
        other = self.dense(pick(self.rng, *self.sequences), x.width)
        centre = self.op(pick(self.rng, "ReduceMean", "ReduceMax"), other.name, axes=[1])
        if self.rng.random() < 0.5:
            centre = self.op("Expand", centre, self.op("Shape", x.name))
        return x.of(self.op("Sub", x.name, centre))

    def join(self, x):
        other = self.any_on(x.clock)
        return x.of(self.op("Concat", x.name, other.name, axis=2), x.width + other.width)

    def append(self, x):
        other = self.dense(pick(self.rng, *self.sequences), x.width)
        y = self.op("Concat", other.name, x.name, axis=1)
        return Sequence(y, y, x.width)

    def slice(self, x):
        half = self.op("Div", self.size(x, 1), np.int64([2]))
        other = self.size(pick(self.rng, *self.sequences), 1)
        start, end, step = pick(
            self.rng,
            *[([0], [END], 2), ([-1], [-END - 1], -1), ([-3], [END], 1), ([0], [5], 1)],
            *[(half, [END], 1), ([0], other, 1)],
        )
        y = self.op("Slice", x.name, start, end, [1], [step])
        return Sequence(y, y, x.width)

    def pad(self, x):
        after = pick(self.rng, 2, self.size(self.sequences[1], 1))
        pads = self.shape(0, between(self.rng, 0, 3), 0, 0, after, 0)
        y = self.op("Pad", x.name, pads, mode=pick(self.rng, "constant", "edge"))
        return Sequence(y, y, x.width)

    def accumulate(self, x):
        """Makes the mean so far."""
        counts = self.op("Cast", self.op("Add", self.positions(x), np.int64(1)), to=1)
        sums = self.op("CumSum", x.name, np.int64(1))
        return x.of(self.op("Div", sums, self.op("Unsqueeze", counts, [1])))

    def place(self, x):
        table = floats(self.rng, LONGEST, x.width) / 2
        if x.clock == "x":
            rows = self.op("Slice", table, [0], self.size(x, 1))
        else:
            places = self.op("Min", self.positions(x), np.int64(LONGEST - 1))
            rows = self.op("Gather", table, places)
        return x.of(self.op("Add", x.name, rows))

    def hide(self, _):
        x = self.any_on("x")
        kept = self.op("Cast", self.op("Unsqueeze", "mask", [2]), to=1)
        return x.of(self.op("Mul", x.name, kept))

    def repeat(self, x):
        return Sequence(self.op("Tile", x.name, [1, 2, 1]), f"{x.clock}*2", x.width)

    def fold(self, x):
        """Pads to whole frames of three steps, each of which becomes one."""
        rest = self.op("Mod", self.op("Neg", self.size(x, 1)), np.int64([3]))
        y = self.op("Pad", x.name, self.shape(0, 0, 0, 0, rest, 0))
        y = self.op("Reshape", y, self.shape(self.size(x, 0), -1, 3 * x.width))
        return Sequence(y, f"{x.clock}/3", 3 * x.width)

    def rotate(self, x):
        times = self.op("Unsqueeze", self.op("Cast", self.positions(x), to=1), [1])
        angles = self.op("Mul", times, floats(self.rng, x.width) / 8)
        return x.of(self.op("Mul", x.name, self.op("Cos", angles)))

    def summarize(self, x):
        if self.rng.random() < 0.5:
            return self.op("Gather", x.name, np.int64(pick(self.rng, 0, -1)), axis=1)
        return self.op("ReduceMean", x.name, axes=[1], keepdims=0)

    def along_time(self, x, op_type, *inputs, **attributes):
        signal = self.op("Transpose", x.name, perm=[0, 2, 1])
        return self.op("Transpose", self.op(op_type, signal, *inputs, **attributes), perm=[0, 2, 1])

    def size(self, x, axis):
        """Any tensor of that size will do."""
        source = self.any_on(x.clock) if axis else pick(self.rng, *self.sequences)
        return self.op("Gather", self.op("Shape", pick(self.rng, x, source).name), [axis])

    def shape(self, *sizes):
        parts = [size if isinstance(size, str) else np.int64([size]) for size in sizes]
        return self.op("Concat", *parts, axis=0)

    def positions(self, x):
        return self.op("Range", np.int64(0), self.op("Squeeze", self.size(x, 1)), np.int64(1))

    def any_on(self, clock):
        return pick(self.rng, *[each for each in self.sequences if each.clock == clock])

    def weights(self, *shape):
        """Keeps the activations near 1."""
        return floats(self.rng, *shape) / np.float32(np.sqrt(np.prod(shape[1:])))
