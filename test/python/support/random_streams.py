"""Random networks that keep a state, with loops, branches and weights of 4 bits."""

import numpy as np

from support.control_graphs import loop
from support.graphs import Graph, between, floats, integers, pick
from support.random_sequences import RandomSequenceNetwork, Sequence
from support.recurrent_graphs import GATES, parameters


class RandomStreamNetwork(RandomSequenceNetwork):
    """It takes chunks "x" of any length. `ties` maps each tied input to its output."""

    def __init__(self, rng):
        self.rng, self.graph, self.ties = rng, Graph(21), {}
        self.op, self.width = self.graph.op, pick(rng, 3, 16, 32, 70)
        x = Sequence(self.graph.input("x", ["N", "T", self.width]), "x", self.width)
        self.sequences, self.has_stages = [x], False
        keepers = [self.recur, self.remember, self.attend_to_cache]
        layers = [*keepers, self.wide, self.blocked, self.add, self.activation]
        layers += [pick(rng, self.turn, self.branch, self.wide)]
        chosen = [pick(rng, *keepers), *(pick(rng, *layers) for _ in range(between(rng, 1, 4)))]
        for number in rng.permutation(len(chosen)):
            self.sequences.append(x := chosen[number](x))
        self.op("Identity", x.name, output="y")
        self.model = self.graph.model("y", *self.ties.values())

    def calls(self, batch):
        lengths = [between(self.rng, 2, 40), 1, between(self.rng, 1, 9)]
        return [{"x": floats(self.rng, batch, length, self.width)} for length in lengths]

    def tie(self, *shape):
        name = self.graph.input(f"state{len(self.ties)}", shape)
        self.ties[name] = f"next_{name}"
        return name, self.ties[name]

    def wide(self, x):
        return self.dense(x, pick(self.rng, 32, 64, 96, between(self.rng, 33, 100)))

    def blocked(self, x):
        width, block = between(self.rng, 1, 70), pick(self.rng, 16, 32, 64)
        blocks = -(-x.width // block)
        codes = integers(self.rng, np.uint8, width, blocks, block // 2)
        scales = floats(self.rng, width, blocks) / np.float32(5 * x.width**0.5)
        sizes = {"K": x.width, "N": width, "bits": 4, "block_size": block}
        y = self.op("MatMulNBits", x.name, codes, scales, domain="com.microsoft", **sizes)
        return x.of(y, width)

    def recur(self, x):
        kind, units = pick(self.rng, *GATES), between(self.rng, 1, 40)
        firsts, lasts = zip(
            *(self.tie(1, "N", units) for _ in range(1 + (kind == "LSTM"))), strict=True
        )
        steps = self.op("Transpose", x.name, perm=[1, 0, 2])
        operands = steps, *parameters(self.rng, kind, x.width, units), "", *firsts
        y = f"steps_of_{lasts[0]}"
        self.graph.ops(kind, *operands, outputs=[y, *lasts], hidden_size=units)
        return x.of(self.op("Transpose", self.op("Squeeze", y, [1]), perm=[1, 0, 2]), units)

    def remember(self, x):
        """A causal convolution, whose state is its last few steps."""
        kept, width = between(self.rng, 1, 4), between(self.rng, 1, 40)
        past, present = self.tie("N", kept, x.width)
        joined = x.of(self.op("Concat", past, x.name, axis=1))
        self.op("Slice", joined.name, [-kept], [2**62], [1], output=present)
        return x.of(self.along_time(joined, "Conv", self.weights(width, x.width, kept + 1)), width)

    def attend_to_cache(self, x):
        heads, width = between(self.rng, 1, 3), pick(self.rng, 8, 16, 24, 64)
        length = f"P{len(self.ties)}"

        def project():
            split = self.op("Reshape", self.dense(x, heads * width).name, [0, 0, heads, width])
            return self.op("Transpose", split, perm=[0, 2, 1, 3])

        def cache():
            past, present = self.tie("N", heads, length, width)
            return self.op("Concat", past, project(), axis=2, output=present)

        keys, values = self.op("Transpose", cache(), perm=[0, 1, 3, 2]), cache()
        scores = self.op("Mul", self.op("MatMul", project(), keys), np.float32(0.5 / width))
        y = self.op("MatMul", self.op("Softmax", scores), values)
        y = self.op("Transpose", y, perm=[0, 2, 1, 3])
        return x.of(self.op("Reshape", y, [0, 0, -1]), heads * width)

    def turn(self, x):
        def take_turn(body, _, y):
            return None, body.op("Tanh", body.op("MatMul", y, self.weights(x.width, x.width)))

        self.has_stages = True
        count = self.op("Min", self.op("Squeeze", self.size(x, 1)), np.int64(3))
        return x.of(*loop(self.graph, count, "", {x.name: np.float32}, take_turn, name=None))

    def branch(self, x):
        self.has_stages, sides = True, {}
        for side in "then_branch", "else_branch":
            inner = self.graph.inner()
            sides[side] = inner.proto(inner.op("MatMul", x.name, self.weights(x.width, x.width)))
        is_long = self.op("Greater", self.op("Squeeze", self.size(x, 1)), np.int64(4))
        return x.of(self.op("If", is_long, **sides))
