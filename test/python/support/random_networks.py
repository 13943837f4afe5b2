"""Random networks, whose branches and shared values put fusion and memory planning to the test."""

import numpy as np

from support.binary_graphs import BELOW, binarize, signs
from support.graphs import Graph, between, floats, pick

BATCH = 5
ACTIVATIONS = (
    *("Abs", "Celu", "Elu", "Erf", "HardSigmoid", "HardSwish", "LeakyRelu", "Selu", "Sigmoid"),
    *("Softplus", "Softsign", "Tanh"),
)


def resized(shape, axis, size):
    return (*shape[:axis], size, *shape[axis + 1 :])


def divisors(number):
    return [factor for factor in range(1, number + 1) if number % factor == 0]


class RandomNetwork:
    """Each layer takes earlier images, and returns a new one and its shape without the batch.

    With `has_steps`, some layers jump at a threshold, so no other runtime's results come close.
    """

    def __init__(self, rng, has_steps=False):
        self.rng = rng
        self.graph = Graph()
        shape = (pick(rng, 1, 3, 5, 16), *between(rng, 5, 12, 2))
        self.samples = floats(rng, BATCH, *shape)
        self.shapes = {self.graph.input("x", ["N", *shape]): shape}

        layers = [self.conv, self.conv, self.residual, self.relu, self.clip, self.add, self.concat]
        layers += [self.pool, self.batch_norm, self.gain, self.transpose]
        layers += [self.activation, self.excite, self.shuffle, self.crop, self.resize]
        layers += [self.normalize, self.attend, self.grouped, self.upsample, self.subsample]
        layers += [self.slice, self.reduce, self.standardize, self.softmax, self.attend_by_heads]
        layers += [self.extreme, self.leak, self.spread, self.dense]
        if has_steps:
            layers += [self.binary, self.binary, self.choose, self.round]
        for _ in range(between(rng, 4, 9)):
            x = pick(rng, *list(self.shapes)[-3:])
            y, shape = pick(rng, *layers)(x, self.shapes[x])
            self.shapes[y] = shape

        inner = [pick(rng, *self.shapes) for _ in range(2)]
        outputs = [self.head(y, shape), *inner, *pick(rng, [], ["x"])]
        self.model = self.graph.model(*dict.fromkeys(outputs))

    def conv(self, x, shape):
        channels, stride = between(self.rng, 1, 24), pick(self.rng, 1, 1, 2)
        image = [-(-size // stride) for size in shape[1:]]
        return self.convolve(x, shape[0], channels, stride), (channels, *image)

    def residual(self, x, shape):
        channels = shape[0]
        hidden = self.graph.op("Relu", self.convolve(x, channels, 8))
        branch = self.convolve(hidden, 8, channels)
        self.shapes[branch] = shape  # Something else may read it, which rules out fusing the add.
        return self.graph.op("Relu", self.graph.op("Add", branch, x)), shape

    def relu(self, x, shape):
        return self.graph.op("Relu", x), shape

    def clip(self, x, shape):
        return self.graph.op("Clip", x, np.float32(pick(self.rng, 0, -1)), np.float32(2)), shape

    def add(self, x, shape):
        other = self.any_of_shape(shape)
        return self.graph.op("Add", x, other), shape

    def concat(self, x, shape):
        axis = pick(self.rng, 0, 0, 1, 2)
        others = [y for y, size in self.shapes.items() if resized(size, axis, shape[axis]) == shape]
        other = pick(self.rng, *others)
        size = shape[axis] + self.shapes[other][axis]
        return self.graph.op("Concat", x, other, axis=axis + 1), resized(shape, axis, size)

    def pool(self, x, shape):
        op_type = pick(self.rng, "MaxPool", "AveragePool")
        return self.graph.op(op_type, x, kernel_shape=[3, 3], pads=[1] * 4), shape

    def batch_norm(self, x, shape):
        gains, variances = self.rng.uniform(0.5, 1.5, (2, shape[0])).astype(np.float32)
        offsets, means = floats(self.rng, 2, shape[0]) / 4
        return self.graph.op("BatchNormalization", x, gains, offsets, means, variances), shape

    def gain(self, x, shape):
        gains = self.rng.choice(np.float32([-1.5, 0.75, 1.25]), (shape[0], 1, 1))
        return self.graph.op("Mul", x, gains), shape

    def transpose(self, x, shape):
        return self.graph.op("Transpose", x, perm=[0, 1, 3, 2]), (shape[0], shape[2], shape[1])

    def activation(self, x, shape):
        op_type = pick(self.rng, *ACTIVATIONS)
        y = self.graph.op(op_type, x)
        return self.graph.op("Mul", x, y) if op_type == "Sigmoid" else y, shape

    def excite(self, x, shape):
        gate = self.convolve(self.graph.op("GlobalAveragePool", x), shape[0], shape[0])
        return self.graph.op("Mul", x, self.graph.op("HardSigmoid", gate)), shape

    def shuffle(self, x, shape):
        return self.graph.op("Gather", x, self.rng.permutation(shape[0]), axis=1), shape

    def crop(self, x, shape):
        """Pads an axis at its start, and cuts as much from its end."""
        axis, mode = between(self.rng, 1, 3), pick(self.rng, "constant", "edge", "reflect")
        mode = mode if shape[axis - 1] > 2 else "edge"
        padded = self.graph.op("Pad", x, 2 * np.int64(np.arange(8) == axis), mode=mode)
        return self.graph.op("Slice", padded, [0], [-2], [axis]), shape

    def resize(self, x, shape):
        scale, mode = 2 if max(shape[1:]) < 8 else 0.75, pick(self.rng, "nearest", "linear")
        coordinates = pick(self.rng, "half_pixel", "asymmetric")
        scales = [scale if size > 1 else 1 for size in shape[1:]]
        image = [int(size * factor) for size, factor in zip(shape[1:], scales, strict=True)]
        attributes = {"mode": mode, "coordinate_transformation_mode": coordinates}
        y = self.graph.op("Resize", x, "", np.float32([1, 1, *scales]), **attributes)
        return y, (shape[0], *image)

    def normalize(self, x, shape):
        squares = self.graph.op(
            "ReduceMean", self.graph.op("Mul", x, x), axes=[between(self.rng, 1, 3)]
        )
        size = self.graph.op("Sqrt", self.graph.op("Add", squares, np.float32(1)))
        return self.graph.op("Div", x, size), shape

    def attend(self, x, shape):
        scores = self.graph.op("MatMul", x, self.transpose(x, shape)[0])
        weights = self.graph.op("Softmax", self.graph.op("Div", scores, np.float32(4 * shape[2])))
        return self.graph.op("MatMul", weights, x), shape

    def attend_by_heads(self, x, shape):
        """Takes the pixels as tokens, as a vision transformer does."""
        heads, width = between(self.rng, 1, 3), between(self.rng, 1, 9)
        tokens = self.graph.op("Reshape", x, [0, shape[0], -1])
        tokens = self.graph.op("Transpose", tokens, perm=[0, 2, 1])

        def project(order):
            y = self.graph.op("MatMul", tokens, self.weights(heads * width, shape[0]).T)
            y = self.graph.op("Reshape", y, [0, 0, heads, width])
            return self.graph.op("Transpose", y, perm=order)

        scores = self.graph.op("MatMul", project([0, 2, 1, 3]), project([0, 2, 3, 1]))
        weights = self.graph.op("Softmax", self.graph.op("Mul", scores, np.float32(0.25 / width)))
        y = self.graph.op("MatMul", weights, project([0, 2, 1, 3]))
        y, shape = self.graph.op("Transpose", y, perm=[0, 1, 3, 2]), (heads * width, *shape[1:])
        return self.graph.op("Reshape", y, [0, *shape]), shape

    def grouped(self, x, shape):
        groups = pick(self.rng, shape[0], *divisors(shape[0]))
        channels = groups * pick(self.rng, 1, 1, 2)
        size, dilation = pick(self.rng, (3, 1), (3, 1), (3, 2), (5, 1))
        weights = self.weights(channels, shape[0] // groups, size, size)
        window = {"pads": [size // 2 * dilation] * 4, "dilations": [dilation] * 2}
        return self.graph.op("Conv", x, weights, group=groups, **window), (channels, *shape[1:])

    def upsample(self, x, shape):
        channels, size = between(self.rng, 1, 12), between(self.rng, 2, 4)
        stride = 2 if max(shape[1:]) < 8 else 1
        weights = self.weights(channels, shape[0], size, size).swapaxes(0, 1)
        y = self.graph.op("ConvTranspose", x, weights, strides=[stride] * 2)
        return y, (channels, *((length - 1) * stride + size for length in shape[1:]))

    def subsample(self, x, shape):
        kernel = [min(size, between(self.rng, 1, 3)) for size in shape[1:]]
        image = [(size - taps) // 2 + 1 for size, taps in zip(shape[1:], kernel, strict=True)]
        op_type = pick(self.rng, "MaxPool", "AveragePool")
        return self.graph.op(op_type, x, kernel_shape=kernel, strides=[2, 2]), (shape[0], *image)

    def slice(self, x, shape):
        axis, step = between(self.rng, 0, 2), pick(self.rng, 1, 1, 2, -1, -3)
        start, end = between(self.rng, 0, shape[axis] - 1), 1000 * step
        y = self.graph.op("Slice", x, [start], [end], [axis + 1], [step])
        return y, resized(shape, axis, len(range(shape[axis])[start:end:step]))

    def spread(self, x, shape):
        if shape[0] % 4 or max(shape[1:]) > 8:
            return self.graph.op("Tile", x, [1, 2, 1, 1]), resized(shape, 0, 2 * shape[0])
        y = self.graph.op("DepthToSpace", x, blocksize=2, mode=pick(self.rng, "DCR", "CRD"))
        return y, (shape[0] // 4, 2 * shape[1], 2 * shape[2])

    def reduce(self, x, shape):
        op_type = pick(self.rng, "ReduceMean", "ReduceMax", "ReduceMin", "ReduceLogSumExp")
        axes = pick(self.rng, [1], [2], [3], [2, 3], [1, 3])
        y = self.graph.op(op_type, x, axes=axes)
        if self.rng.random() < 0.5:
            return self.graph.op("Sub", x, y), shape
        return y, tuple(1 if axis in axes else size for axis, size in enumerate(shape, 1))

    def standardize(self, x, shape):
        """The large epsilon keeps a flat row from magnifying its rounding errors."""
        op_type, size = pick(
            self.rng, ("LayerNormalization", shape[2]), ("InstanceNormalization", shape[0])
        )
        gains, offsets = 1 + floats(self.rng, size) / 8, floats(self.rng, size) / 4
        return self.graph.op(op_type, x, gains, offsets, epsilon=0.5), shape

    def softmax(self, x, shape):
        op_type = pick(self.rng, "Softmax", "LogSoftmax")
        return self.graph.op(op_type, x, axis=between(self.rng, 1, 3)), shape

    def extreme(self, x, shape):
        other = self.any_of_shape(shape)
        return self.graph.op(pick(self.rng, "Min", "Max", "Mean"), x, other), shape

    def leak(self, x, shape):
        return self.graph.op("PRelu", x, floats(self.rng, shape[0], 1, 1) / 4), shape

    def dense(self, x, shape):
        width = between(self.rng, 1, 12)
        y = self.graph.op("MatMul", x, self.weights(width, shape[2]).T)
        return self.graph.op("Add", y, floats(self.rng, width) / 4), resized(shape, 2, width)

    def binary(self, x, shape):
        channels, size = between(self.rng, 1, 40), pick(self.rng, 1, 3)
        bits = binarize(self.graph, x, pick(self.rng, *BELOW))
        weights = signs(self.rng, channels, shape[0], size, size) / np.float32(8)
        return self.graph.op("Conv", bits, weights, pads=[size // 2] * 4), (channels, *shape[1:])

    def choose(self, x, shape):
        other = self.any_of_shape(shape)
        condition = self.graph.op(pick(self.rng, "Less", "GreaterOrEqual"), other, np.float32(0.25))
        return self.graph.op("Where", condition, x, self.graph.op("Neg", other)), shape

    def round(self, x, shape):
        return self.graph.op(pick(self.rng, "Floor", "Ceil", "Round", "Sign"), x), shape

    def head(self, x, shape):
        if self.rng.random() < 0.5:
            x, shape = self.graph.op("GlobalAveragePool", x), shape[:1]
        weights = self.weights(7, np.prod(shape))
        return self.graph.op("Gemm", self.graph.op("Flatten", x), weights, transB=1)

    def any_of_shape(self, shape):
        return pick(self.rng, *[name for name, size in self.shapes.items() if size == shape])

    def convolve(self, x, inputs, outputs, stride=1):
        size = pick(self.rng, 1, 3)
        parameters = self.weights(outputs, inputs, size, size), floats(self.rng, outputs) / 4
        return self.graph.op("Conv", x, *parameters, pads=[size // 2] * 4, strides=[stride] * 2)

    def weights(self, *shape):
        """Keeps the activations near 1."""
        return floats(self.rng, *shape) / np.float32(np.sqrt(np.prod(shape[1:])))
