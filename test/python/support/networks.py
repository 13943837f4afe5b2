"""Whole networks of well-known shapes, with random weights."""

import numpy as np

from support.graphs import Graph, codes, floats

IMAGE = (3, 224, 224)


class _Layers(Graph):
    """Float layers, which keep count of each tensor's channels."""

    def __init__(self, rng):
        super().__init__()
        self.rng = rng
        self.channels = {self.input("x", ["N", *IMAGE]): IMAGE[0]}

    def like(self, op_type, x, *operands, **attributes):
        y = self.op(op_type, x, *operands, **attributes)
        self.channels[y] = self.channels[x]
        return y

    def conv(self, x, channels, size=1, stride=1, group=1):
        weights = floats(self.rng, channels, self.channels[x] // group, size, size)
        weights /= np.float32(np.sqrt(weights[0].size))
        window = {"strides": [stride] * 2, "pads": [size // 2] * 4, "group": group}
        y = self.op("Conv", x, weights, floats(self.rng, channels) / 8, **window)
        self.channels[y] = channels
        return y

    def relu(self, x):
        return self.like("Relu", x)

    def relu6(self, x):
        return self.like("Clip", x, np.float32(0), np.float32(6))

    def classify(self, x):
        features = self.op("Flatten", self.op("GlobalAveragePool", x))
        weights = floats(self.rng, self.channels[x], 1000) / 32
        return self.model(self.op("Gemm", features, weights, floats(self.rng, 1000)))


def _resnet(rng, depths, has_bottlenecks):
    net = _Layers(rng)
    x = net.relu(net.conv("x", 64, 7, 2))
    x = net.like("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage, depth in enumerate(depths):
        width = 64 << stage
        for block in range(depth):
            stride = 2 if stage and not block else 1
            if has_bottlenecks:
                y = net.relu(net.conv(net.relu(net.conv(x, width)), width, 3, stride))
                y = net.conv(y, 4 * width)
            else:
                y = net.conv(net.relu(net.conv(x, width, 3, stride)), width, 3)
            if net.channels[x] != net.channels[y]:
                x = net.conv(x, net.channels[y], 1, stride)
            x = net.relu(net.like("Add", y, x))
    return net.classify(x)


def resnet18(rng):
    return _resnet(rng, [2, 2, 2, 2], has_bottlenecks=False)


def resnet50(rng):
    return _resnet(rng, [3, 4, 6, 3], has_bottlenecks=True)


def mobilenet_v2(rng):
    net = _Layers(rng)
    x = net.relu6(net.conv("x", 32, 3, 2))
    stages = [(16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)]
    for stage, (channels, depth, stride) in enumerate(stages):
        for block in range(depth):
            y = net.relu6(net.conv(x, 6 * net.channels[x])) if stage else x
            width = net.channels[y]
            y = net.conv(net.relu6(net.conv(y, width, 3, 1 if block else stride, width)), channels)
            x = net.like("Add", y, x) if block else y
    return net.classify(net.relu6(net.conv(x, 1280)))


def small_residual(rng):
    """Returns a QDQ network from "x" of [N, 3, 8, 8] to 10 logits. Every zero point is 114."""
    graph, meaning = Graph(), codes(1 / 32, 114)

    def rounded(x):
        return graph.dequantize(graph.quantize(x, meaning), meaning)

    def weights(*shape):
        scale = 1 / (64 * np.sqrt(np.prod(shape[1:])))
        return graph.dequantize(rng.integers(-127, 128, shape, np.int8), codes(scale, 0, np.int8))

    def conv(x, inputs):
        return rounded(graph.op("Conv", x, weights(16, inputs, 3, 3), pads=[1] * 4))

    x = conv(rounded(graph.input("x", ["N", 3, 8, 8])), 3)
    x = rounded(graph.op("Add", conv(conv(x, 16), 16), x))
    x = rounded(graph.op("MaxPool", x, kernel_shape=[4, 4], strides=[4, 4]))
    x = rounded(graph.op("Flatten", x))
    return graph.model(graph.op("Gemm", x, weights(10, 64), transB=1, output="logits"))
