"""One compile serves any batch and length, and gives the interpreter's bytes at each."""

import itertools
import math
import operator

import numpy as np
import pytest

import qkit
from support import gpus, guards, plans
from support.checks import assert_close, assert_same, run
from support.graphs import between, pick
from support.libraries import Program

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, of empty means.

# Around the widths of tiles, vectors and a warp's pieces. The first is the one that compiles.
BATCHES_AND_LENGTHS = [(1, 1), (2, 7), (0, 5), (3, 0), (1, 32), (5, 33), (2, 63), (1, 141)]
PRELUDE = """
!u8 = !quant.uniform<u8:f32, 0.03125:120>
!i16 = !quant.uniform<i16:f32, 0.000244140625>
!weights = !quant.uniform<i8:f32, 0.015625>
"""


def tensor(shape, element="f32"):
    return f"tensor<{shape}x{element}>" if shape else f"tensor<{element}>"


class Graph:
    """Writes a model whose values are pairs of a name and a type."""

    def __init__(self, *inputs):
        self.inputs = [(f"%x{i}", each) for i, each in enumerate(inputs)]
        self.lines, self.results = [], []

    def line(self, text, result_type):
        self.lines.append(f"%v{len(self.lines)} = qkit.{text}")
        return f"%v{len(self.lines) - 1}", result_type

    def dim(self, x, axis):
        return self.line(f"dim {x[0]}, {axis} : {x[1]}", "index")[0]

    def size(self, kind, *values):
        return self.line(f"size {kind} [{', '.join(map(str, values))}]", "index")[0]

    def op(self, name, operands, result_type, rest=""):
        names, types = (", ".join(each) for each in zip(*operands, strict=True))
        return self.line(f"{name} {names} {rest} : ({types}) -> {result_type}", result_type)

    def convert(self, name, x, element):
        result_type = f"{x[1].rpartition('x')[0]}x{element}>"
        return self.line(f"{name} {x[0]} : {x[1]} to {result_type}", result_type)

    def constant(self, array, stored, element):
        shape = "x".join(map(str, array.shape))
        text = f"constant dense<{array.tolist()}> : {tensor(shape, stored)}"
        return self.line(f"{text} as {tensor(shape, element)}", tensor(shape, element))

    def text(self):
        arguments = ", ".join(f"{name}: {each}" for name, each in self.inputs)
        names, types = (", ".join(each) for each in zip(*self.results, strict=True))
        body = "\n".join([*self.lines, f"return {names} : {types}"])
        return f"{PRELUDE}\nfunc.func @main({arguments}) -> ({types}) {{\n{body}\n}}"


@pytest.fixture
def check(write_mlir, tmp_path, monkeypatch, rng):
    """Checks a graph at each list of shapes. `oracle` gives its results, or None for some."""
    cache = tmp_path / "cache"
    monkeypatch.setenv("QKIT_CACHE_DIR", str(cache))

    def check_graph(graph, all_shapes, oracle=None, portable=(), programs=1):
        path = write_mlir(graph.text())
        model = qkit.load(path)
        targets = "generic", "cpu", *gpus.list_targets()
        sessions = {target: qkit.Session(model, target, 2) for target in targets}
        for shapes in all_shapes:
            arrays = [rng.standard_normal(shape, np.float32) for shape in shapes]
            feeds = {f"input{i}": array for i, array in enumerate(arrays)}
            expected = run(model, feeds, "reference")
            for target, session in sessions.items():
                for i, actual in enumerate(session.run(None, feeds)):
                    assert_same(actual, expected[i], f"result {i} on {target} for {shapes}")
            for actual, wanted in zip(expected, oracle(*arrays), strict=True) if oracle else ():
                assert actual.shape == wanted.shape
                if np.isfinite(wanted).all() and wanted.size:
                    assert_close(actual, wanted.astype(actual.dtype))
        assert len(list(cache.iterdir())) == programs * len(targets)
        guards.assert_stays_in_bounds(tmp_path, model, feeds)
        plans.assert_like_interpreter(path, feeds, *portable, threads=[2])

    return check_graph


def softmax(x, axis):
    powers = np.exp(x - x.max(axis, keepdims=True, initial=-np.inf))
    return powers / powers.sum(axis, keepdims=True)


def test_maps_and_moves(check):
    graph = Graph(tensor("?x?x3"), tensor("?x?"))
    x, mask = graph.inputs
    batch, length = graph.dim(x, 0), graph.dim(x, 1)
    turned = graph.op("transpose", [x], tensor("?x3x?"), "{permutation = array<i64: 0, 2, 1>}")
    rows = graph.op("reshape", [mask], tensor("?x1x?"), f"to [{batch}, 1, {length}]")
    total = graph.op("add", [turned, rows], tensor("?x3x?"))
    tokens = graph.op("reshape", [x], tensor("?x3"), f"to [{graph.size('mul', batch, length)}, 3]")
    doubled = graph.op("add", [tokens, tokens], tensor("?x3"))
    graph.results = [
        graph.convert("dequantize", graph.convert("quantize", total, "!u8"), "f32"),
        graph.op("reshape", [doubled], tensor("?x?x3"), f"to [{batch}, {length}, 3]"),
        graph.op("concat", [total, turned], tensor("?x3x?"), "{axis = 2}"),
        graph.op("broadcast", [rows], tensor("?x?x?"), f"to [1, {length}, 1]"),
        graph.op("take", [turned], tensor("?x2x?"), "{axis = 1, indices = array<i64: 2, 2>}"),
    ]

    def oracle(x, mask):
        turned, rows = x.transpose(0, 2, 1), mask[:, None]
        total = turned + rows
        rounded = (np.clip(np.round(total * 32) + 120, 0, 255) - 120) / 32
        square = np.broadcast_to(rows, (len(x), x.shape[1], x.shape[1]))
        return rounded, 2 * x, np.concatenate([total, turned], 2), square, turned[:, [2, 2]]

    check(graph, [[(b, n, 3), (b, n)] for b, n in BATCHES_AND_LENGTHS], oracle)


def test_slices_pads_and_positions(check):
    graph = Graph(tensor("?x?"))
    (x,) = graph.inputs
    length, far = graph.dim(x, 1), 2**63 - 1
    half, less = graph.size("div", length, 2), graph.size("add", length, -9)
    cuts = [(1, far, 1), (-3, far, 1), (half, -1, 2), (less, far, 1), (-1, -far, -1), (half, 0, -3)]
    longer = graph.op("pad", [x], x[1], f"by [{half}, 2] {{axis = 1}}")
    borders = "edge", "reflect", "wrap"
    graph.results = [
        *(
            graph.op("slice", [x], x[1], f"from {a} to {b} {{axis = 1, step = {c}}}")
            for a, b, c in cuts
        ),
        longer,
        *(
            graph.op(
                "pad",
                [longer],
                x[1],
                f"by [5, {length}] {{axis = 1, border = #qkit.border<{each}>}}",
            )
            for each in borders
        ),
        graph.op("pad", [x], x[1], "by [1, 2] {axis = 0}"),
        graph.line(f"iota {graph.size('add', length, 1)} : tensor<?xi64>", "tensor<?xi64>"),
    ]

    def oracle(x):
        n = x.shape[1]
        longer = np.pad(x, [(0, 0), (n // 2, 2)])
        sliced = x[:, 1:], x[:, -3:], x[:, n // 2 : -1 : 2], x[:, n - 9 :], x[:, ::-1]
        padded = [np.pad(longer, [(0, 0), (5, n)], each) for each in borders]
        below = np.pad(x, [(1, 2), (0, 0)])
        return *sliced, x[:, n // 2 : 0 : -3], longer, *padded, below, np.arange(n + 1)

    check(graph, [[shape] for shape in BATCHES_AND_LENGTHS], oracle)


def test_rows(check):
    graph = Graph(tensor("?x?"))
    (x,) = graph.inputs
    for axis, shape in enumerate(("1x?", "?x1")):
        graph.results.append(graph.op("softmax", [x], x[1], f"{{axis = {axis}}}"))
        for combiner in "sum", "mean", "max":
            rest = f"{{axis = {axis}, combiner = #qkit.combiner<{combiner}>}}"
            graph.results.append(graph.op("reduce", [x], tensor(shape), rest))
        graph.results.append(graph.op("cumsum", [x], x[1], f"{{axis = {axis}}}"))

    def oracle(x):
        for axis in 0, 1:
            largest = x.max(axis, keepdims=True, initial=-np.inf)
            sums = x.sum(axis, keepdims=True), x.mean(axis, keepdims=True)
            yield from (softmax(x, axis), *sums, largest, x.cumsum(axis))

    # A softmax keeps the powers of its first 4,096 elements.
    check(graph, [[shape] for shape in [*BATCHES_AND_LENGTHS, (1, 4141)]], oracle)


@pytest.mark.parametrize("codes", [None, "!u8", "!i16"])
def test_attention_to_a_past(check, codes):
    """The shares are floats or those `codes`."""
    graph = Graph(tensor("?x?x8"), tensor("?x?x8"))
    new, past = graph.inputs
    if codes:
        new, past = (graph.convert("quantize", each, "!u8") for each in graph.inputs)
    element = "!u8" if codes else "f32"
    values = graph.op("concat", [past, new], new[1], "{axis = 1}")
    rest = "{permutation = array<i64: 0, 2, 1>}"
    keys = graph.op("transpose", [values], tensor("?x8x?", element), rest)
    scores = graph.op("batch_matmul", [new, keys], tensor("?x?x?"))
    shares = graph.op("softmax", [scores], scores[1], "{axis = 2}")
    if codes:
        shares = graph.convert("quantize", shares, codes)
    graph.results = [graph.op("batch_matmul", [shares, values], tensor("?x?x8"))]

    def oracle(new, past):
        values = np.concatenate([past, new], 1)
        return [softmax(new @ values.transpose(0, 2, 1), 2) @ values]

    # 16-bit shares are summed in parts beyond a depth of about 480.
    sizes = [(1, 1, 0), (2, 7, 3), (0, 5, 1), (2, 0, 0), (1, 16, 16), (1, 1, 1030), (2, 13, 36)]
    # A thread holds rows of up to 2,048 scores, and a softmax up to 4,096 powers.
    sizes += [(1, 9, 2039), (1, 9, 2040), (1, 3, 4100)]
    check(graph, [[(b, n, 8), (b, p, 8)] for b, n, p in sizes], None if codes else oracle)


@pytest.mark.parametrize("element", ["f32", "!u8", "!i16"])
def test_layers_along_a_signal(check, rng, element):
    def layer(name, x, shape, result, rest=""):
        weights = rng.integers(-60, 60, shape)
        bias = rng.integers(-99, 99, shape[-1 if name == "matmul" else 0])
        if element == "f32":
            parameters = [graph.constant(each / 64, "f32", "f32") for each in (weights, bias)]
        else:
            parameters = (
                graph.constant(weights, "i8", "!weights"),
                graph.constant(bias, "i32", "i32"),
            )
        return graph.op(name, [x, *parameters], tensor(result, element), rest)

    graph = Graph(tensor("?x1x?x16"))
    (x,) = graph.inputs
    x = x if element == "f32" else graph.convert("quantize", x, element)
    pads = "pads = array<i64: 0, 2, 0, 2>"
    wide = layer("conv", x, (32, 1, 3, 16), "?x1x?x32", f"{{{pads}, strides = array<i64: 1, 2>}}")
    rest = "{auto_pad = #qkit.auto_pad<same_upper>, groups = 32}"
    each = layer("conv", wide, (32, 1, 4, 1), "?x1x?x32", rest)
    dense = layer("matmul", each, (32, 20), "?x1x?x20")
    window = "{kernel = array<i64: 1, 2>, strides = array<i64: 1, 2>, ceil_mode}"
    pooled = graph.op("max_pool", [dense], dense[1], window)
    rest = "{auto_pad = #qkit.auto_pad<same_lower>, strides = array<i64: 1, 3>"
    thinned = layer("conv", dense, (16, 1, 6, 20), "?x1x?x16", f"{rest}}}")
    rest += ", kernel = array<i64: 1, 4>, count_pads}"
    smoothed = graph.op("avg_pool", [dense], dense[1], rest)
    graph.results = [
        thinned,
        smoothed,
        pooled,
        graph.op("avg_pool", [dense], tensor("?x1x1x20", element)),
    ]
    shapes = [[(b, 1, n, 16)] for b, n in BATCHES_AND_LENGTHS if n]
    check(graph, shapes, portable=("amx", "avx512-vnni", "neon-dot"))


def test_resizes(check, rng):
    graph = Graph(tensor("?x3"), tensor("?"))
    x, like = graph.inputs
    filters = "floor", "ceil", "round_prefer_floor", "round_prefer_ceil", "linear", "cubic"
    places = "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "tf_half_pixel_for_nn"
    for kind, place in itertools.product(filters, (*places, "align_corners", "asymmetric")):
        options = (
            f"axis = 0, filter = #qkit.filter<{kind}>, coordinates = #qkit.coordinates<{place}>"
        )
        options += pick(rng, "", ", exclude_outside")
        scaled = f"{{{options}, scale = {pick(rng, 3.0, 2.0, 0.5)} : f32}}"
        sized = f"to {graph.dim(like, 0)} {{{options}}}"
        graph.results.append(graph.op("resize", [x], x[1], pick(rng, scaled, sized, sized)))
    lengths = (2, 1), (14, 32), (32, 14), (3, 6), (6, 4), (7, 7), (41, 100)
    check(graph, [[(n, 3), (m,)] for n, m in lengths])


def test_a_library_takes_shapes(load_mlir, tmp_path, rng):
    graph = Graph(tensor("?x?x4"), tensor("?x?"))
    x, mask = graph.inputs
    keys = graph.op("transpose", [x], tensor("?x4x?"), "{permutation = array<i64: 0, 2, 1>}")
    rows = graph.op("reshape", [mask], tensor("?x1x?"), f"to [0, 1, {graph.dim(mask, 1)}]")
    scores = graph.op("batch_matmul", [x, keys], tensor("?x?x?"))
    graph.results = [
        graph.op("softmax", [graph.op("add", [scores, rows], scores[1])], scores[1], "{axis = 2}")
    ]
    model = load_mlir(graph.text())
    program = Program(model, tmp_path / "model.o")
    for batch, length in BATCHES_AND_LENGTHS:
        shapes = {"input0": (batch, length, 4), "input1": (batch, length)}
        feeds = {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
        expected = run(model, feeds, "reference")
        program.check(feeds, expected, with_shapes=True)

    # Bytes cannot tell two free sizes, and a mask must be as long as its sequence.
    with pytest.raises(qkit.Error, match="does not suit"):
        program.check(feeds, expected)
    with pytest.raises(qkit.Error, match="does not suit"):
        program.check(feeds | {"input1": feeds["input1"][:, 1:]}, expected, with_shapes=True)


def test_a_size_of_one_that_broadcasts_takes_a_program_of_its_own(check):
    graph = Graph(tensor("?x?"), tensor("?x?"))
    graph.results = [graph.op("add", graph.inputs, tensor("?x?"))]
    shapes = [[(2, 5), (2, 5)], [(3, 1), (3, 1)], [(3, 9), (3, 1)], [(1, 4), (1, 1)]]
    check(graph, shapes, lambda a, b: [a + b], programs=2)


def test_a_requirement_outlives_the_op_that_made_it(check):
    """With equal lengths the broadcast does nothing, and is dropped."""
    graph = Graph(tensor("?"), tensor("?"))
    x, like = graph.inputs
    graph.results = [graph.op("broadcast", [x], x[1], f"to [{graph.dim(like, 0)}]")]
    shapes = [[(4,), (4,)], [(1,), (6,)]]
    check(graph, shapes, lambda x, like: [np.broadcast_to(x, like.shape)], programs=2)


def test_arithmetic_on_sizes(check, rng):
    """Specializing simplifies each formula, and the program then computes that form."""
    graph = Graph(tensor("?x?x?"))
    (x,) = graph.inputs
    operations = {"add": operator.add, "mul": operator.mul, "min": min, "max": max}
    known = [(graph.dim(x, axis), operator.itemgetter(axis)) for axis in range(3)]
    for _ in range(150):
        kind, number = pick(rng, *operations, "add", "div"), between(rng, -6, 8)
        (a, first), (b, second) = (known[between(rng, 0, len(known) - 1)] for _ in range(2))
        if (kind in ("div", "mul") and a not in dict(known[:3])) or between(rng, 0, 2) == 0:
            b, second = number or 3, lambda _, value=number or 3: value
        elif kind == "div":
            b, second = graph.size("max", b, 1), lambda shape, f=second: max(f(shape), 1)
        apply = operations.get(kind, operator.floordiv)
        known.append((graph.size(kind, a, b), lambda s, f=apply, a=first, b=second: f(a(s), b(s))))
    result = tensor(len(known), "i64")
    graph.results = [graph.line(f"from_sizes [{', '.join(dict(known))}] : {result}", result)]
    shapes = [[shape] for shape in itertools.product((2, 0, 1, 7), repeat=3)]
    check(graph, shapes, lambda x: [np.array([formula(x.shape) for _, formula in known])])


def test_inputs_that_a_program_cannot_take_get_their_own_error(load_mlir):
    graph = Graph(tensor("?x?"))
    (x,) = graph.inputs
    graph.results = [graph.op("reshape", [x], tensor("?x?x4"), "to [0, -1, 4]")]
    session = qkit.Session(load_mlir(graph.text()))
    assert session.run(None, {"input0": np.zeros((2, 8), np.float32)})[0].shape == (2, 2, 4)
    with pytest.raises(qkit.Error, match=r"cannot reshape \[2, 6\] to \[0, -1, 4\]"):
        session.run(None, {"input0": np.zeros((2, 6), np.float32)})


@pytest.mark.parametrize("target", ["reference", "cpu"])
@pytest.mark.parametrize("length", [2**14, 2**30])
def test_sizes_too_large_are_refused_at_once(load_mlir, target, length):
    graph = Graph(tensor("?x?"))
    n = graph.dim(graph.inputs[0], 1)
    one = graph.constant(np.array(1.0), "f32", "f32")
    graph.results = [graph.op("broadcast", [one], tensor("?x?x?"), f"to [{n}, {n}, {n}]")]
    session = qkit.Session(load_mlir(graph.text()), target)
    assert session.run(None, {"input0": np.zeros((0, 2), np.float32)})[0].sum() == math.pow(2, 3)
    with pytest.raises(qkit.Error, match=r"2\^40"):
        session.run(None, {"input0": np.zeros((0, length), np.float32)})
