"""Random networks, whose branches and shared values put fusion and memory planning to the test."""

import numpy as np
import pytest
from checks import assert_close, assert_same, run_everywhere, run_onnxruntime
from graphs import Graph, between, floats, pick

import qkit

BATCH = 5


class RandomNetwork:
    """Each layer takes earlier images, and returns a new one and its shape without the batch."""

    def __init__(self, rng):
        self.rng = rng
        self.graph = Graph()
        shape = (pick(rng, 1, 3, 5, 16), *between(rng, 5, 12, 2))
        self.samples = floats(rng, BATCH, *shape)
        self.shapes = {self.graph.input("x", ["N", *shape]): shape}

        layers = [self.conv, self.conv, self.residual, self.relu, self.clip, self.add, self.concat]
        layers += [self.pool, self.batch_norm, self.gain, self.transpose]
        layers += [self.activation, self.excite, self.shuffle, self.crop, self.resize]
        layers += [self.normalize, self.attend]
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
        other = pick(self.rng, *[name for name, size in self.shapes.items() if size == shape])
        return self.graph.op("Add", x, other), shape

    def concat(self, x, shape):
        others = [name for name, size in self.shapes.items() if size[1:] == shape[1:]]
        other = pick(self.rng, *others)
        channels = shape[0] + self.shapes[other][0]
        return self.graph.op("Concat", x, other, axis=1), (channels, *shape[1:])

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
        op_type = pick(self.rng, "Sigmoid", "HardSwish", "Tanh", "Erf", "LeakyRelu")
        y = self.graph.op(op_type, x)
        return self.graph.op("Mul", x, y) if op_type == "Sigmoid" else y, shape

    def excite(self, x, shape):
        gate = self.convolve(self.graph.op("GlobalAveragePool", x), shape[0], shape[0])
        return self.graph.op("Mul", x, self.graph.op("HardSigmoid", gate)), shape

    def shuffle(self, x, shape):
        return self.graph.op("Gather", x, self.rng.permutation(shape[0]), axis=1), shape

    def crop(self, x, shape):
        """Pads an axis at its start, and cuts as much from its end."""
        axis, mode = between(self.rng, 1, 3), pick(self.rng, "constant", "edge")
        padded = self.graph.op("Pad", x, 2 * np.int64(np.arange(8) == axis), mode=mode)
        return self.graph.op("Slice", padded, [0], [-2], [axis]), shape

    def resize(self, x, shape):
        scale, mode = 2 if max(shape[1:]) < 8 else 0.75, pick(self.rng, "nearest", "linear")
        scales = [scale if size > 1 else 1 for size in shape[1:]]
        image = [int(size * factor) for size, factor in zip(shape[1:], scales, strict=True)]
        y = self.graph.op("Resize", x, "", np.float32([1, 1, *scales]), mode=mode)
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

    def head(self, x, shape):
        if self.rng.random() < 0.5:
            x, shape = self.graph.op("GlobalAveragePool", x), shape[:1]
        weights = self.weights(7, np.prod(shape))
        return self.graph.op("Gemm", self.graph.op("Flatten", x), weights, transB=1)

    def convolve(self, x, inputs, outputs, stride=1):
        size = pick(self.rng, 1, 3)
        parameters = self.weights(outputs, inputs, size, size), floats(self.rng, outputs) / 4
        return self.graph.op("Conv", x, *parameters, pads=[size // 2] * 4, strides=[stride] * 2)

    def weights(self, *shape):
        """Keeps the activations near 1."""
        return floats(self.rng, *shape) / np.float32(np.sqrt(np.prod(shape[1:])))


def run_in_every_way(model, samples):
    """Returns the outputs, having checked that no target, thread count or batch changes them."""
    outputs = run_everywhere(model, {"x": samples}, threads=3)
    session = qkit.Session(model, threads=1)
    for rows in (slice(3, 4), slice(0, 2)):
        for actual, whole in zip(session.run(None, {"x": samples[rows]}), outputs, strict=True):
            assert_same(actual, whole[rows])
    return outputs


@pytest.mark.parametrize("case", range(12))
def test_float(rng, case):
    network = RandomNetwork(rng)
    outputs = run_in_every_way(qkit.load(network.model), network.samples)
    expected = run_onnxruntime(network.model, {"x": network.samples})
    for actual, wanted in zip(outputs, expected, strict=True):
        assert_close(actual, wanted)


@pytest.mark.parametrize("case", range(20))
def test_quantized(rng, case):
    network = RandomNetwork(rng)
    # Any other clip may move an outlier by more than the tolerance.
    model = qkit.quantize(network.model, network.samples, per_channel=case % 4 != 0, clip="minmax")
    outputs = run_in_every_way(model, network.samples)
    expected = run_onnxruntime(network.model, {"x": network.samples})
    for actual, wanted in zip(outputs, expected, strict=True):
        # Rounding costs a few hundredths; a misplaced value costs about 1.
        tolerance = 0.1 * max(1, np.abs(wanted).max())
        np.testing.assert_allclose(actual, wanted, rtol=0, atol=tolerance, strict=True)
