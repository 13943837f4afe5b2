"""TOSA, beside its own lowering in upstream MLIR."""

import re
import subprocess
import sys
from functools import partial

import numpy as np
import pytest

import qkit
from support.checks import assert_close, assert_same, run, run_everywhere
from support.graphs import floats, integers
from support.linalg import LinalgForm
from support.plans import call
from support.tosa_texts import Tosa

f32, i8, i16, i32 = np.float32, np.int8, np.int16, np.int32
SHAPE = 3, 40
WINDOW = "pad = array<i64: 1, 0, 2, 1>, stride = array<i64: 2, 1>"
IMAGE, WINDOWS = (2, 10, 9, 6), (2, 5, 10)
LAYER = f"{WINDOW}, dilation = array<i64: 1, 1>"
POOL = f"{WINDOW}, kernel = array<i64: 3, 3>"


def beside_upstream(path, feeds, how=run_everywhere):
    """Yields each output, and upstream's."""
    rest = LinalgForm.of_tosa(path).run(list(feeds.values()))
    for actual in how(qkit.load(path), feeds):
        yield actual, np.frombuffer(rest, actual.dtype, actual.size).reshape(actual.shape)
        rest = rest[actual.nbytes :]
    assert not rest


@pytest.fixture
def tosa():
    return Tosa()


@pytest.fixture
def pairs(tosa, write_mlir):
    return lambda *results: beside_upstream(write_mlir(tosa.text(*results)), tosa.feeds)


def test_float_ops(rng, tosa, pairs):
    x, y = (tosa.input(floats(rng, *SHAPE)) for _ in range(2))
    positive, row = tosa.input(floats(rng, *SHAPE) ** 2 + 1), floats(rng, 1, 40)
    cases = [
        (op, [x]) for op in ["abs", "ceil", "cos", "exp", "floor", "sigmoid", "sin", "identity"]
    ]
    cases += [(op, [positive]) for op in ("log", "reciprocal", "rsqrt")]
    cases += [(op, [x, it]) for op in ("add", "sub", "maximum", "minimum") for it in (y, row)]
    cases += [("mul", [x, y, i8([0])]), ("negate", [x, f32([0]), f32([0])])]
    cases += [("minimum", [x, f32([[0.5]])]), ("maximum", [f32([[0.5]]), x])]
    cases += [("select", [tosa.op("greater", [x, y], SHAPE, bool), x, positive])]
    results = [tosa.op(op, operands, SHAPE, f32) for op, operands in cases]
    for bounds in ("0.0 : f32, max_val = 3.40282347E+38", "-0.5 : f32, max_val = 0.25"):
        results.append(tosa.op("clamp", [x], SHAPE, f32, f"min_val = {bounds} : f32"))
    for kind in ("sum", "max", "min", "product"):
        results.append(tosa.op(f"reduce_{kind}", [x], (1, 40), f32, "axis = 0 : i32"))
    results.append(tosa.op("argmax", [x], [3], i32, "axis = 1 : i32"))
    results.append(tosa.op("cast", [tosa.input(floats(rng, *SHAPE) * 99)], SHAPE, i8))
    for actual, expected in pairs(*results):
        assert_close(actual, expected, 1e-6)


def test_integer_ops_give_the_very_integers(rng, tosa, pairs):
    x, y = (tosa.input(integers(rng, i32, *SHAPE) >> rng.integers(2, 31, SHAPE, i32)) for _ in "xy")
    small, words = tosa.input(integers(rng, i8, *SHAPE)), tosa.input(integers(rng, i16, *SHAPE))
    counts = tosa.input(rng.integers(32, size=SHAPE, dtype=i32))
    binary = "add sub maximum minimum bitwise_and bitwise_or bitwise_xor"
    cases = [(op, [x, y]) for op in binary.split()] + [(op, [x]) for op in ("abs", "clz")]
    cases += [(f"logical_{side}_shift", [x, counts]) for side in ("left", "right")]
    cases += [("mul", [x, y, i8([31])]), ("mul", [small, small, i8([0])]), ("cast", [small])]
    cases += [("table", [words, integers(rng, i16, 513) >> 2]), ("bitwise_not", [x])]
    results = [tosa.op(op, operands, SHAPE, i32) for op, operands in cases]
    results += [
        tosa.op("arithmetic_right_shift", [x, counts], SHAPE, i32, "round = true"),
        tosa.op("table", [small, integers(rng, i8, 256)], SHAPE, i8),
        tosa.op("negate", [small, i8([3]), i8([-9])], SHAPE, i8),
        tosa.op("clamp", [small], SHAPE, i8, "min_val = -7 : i8, max_val = 99 : i8"),
        tosa.op("cast", [x], SHAPE, i8),
        tosa.op("reduce_min", [small], (3, 1), i8, "axis = 1 : i32"),
        tosa.rescale(x, SHAPE, (i32, i16), rng.uniform(0.001, 0.1, 40)),
        tosa.rescale(small, SHAPE, (i8, i32), 77.7, (5, 0), "SINGLE_ROUND"),
    ]
    for actual, expected in pairs(*results):
        assert_same(actual, expected)


@pytest.mark.parametrize("dtype", [f32, i8])
def test_moves(rng, tosa, pairs, dtype):
    x, y = (tosa.input(integers(rng, i8, *SHAPE).astype(dtype)) for _ in "xy")
    filler = dtype([0 if dtype == f32 else -77])
    results = [
        tosa.op("pad", [x, tosa.shape(1, 0, 2, 3), filler], (4, 45), dtype),
        tosa.op("slice", [x, tosa.shape(1, 5), tosa.shape(2, 9)], (2, 9), dtype),
        tosa.op("reshape", [x, tosa.shape(-1, 2, 5)], (12, 2, 5), dtype),
        tosa.op("transpose", [x], (40, 3), dtype, "perms = array<i32: 1, 0>"),
        tosa.op("reverse", [x], SHAPE, dtype, "axis = 1 : i32"),
    ]
    padded = tosa.op("pad", [y, tosa.shape(1, 0, 0, 0), filler], (4, 40), dtype)
    results.append(tosa.op("concat", [x, padded], (7, 40), dtype, "axis = 0 : i32"))
    for actual, expected in pairs(*results):
        assert_same(actual, expected)


def layers(rng, tosa, draw, zeros, sums):
    """Returns a convolution, a depthwise one and a matmul, with their shapes."""
    x, bias = tosa.input(draw(*IMAGE)), (draw(12) * 9).astype(sums)
    flags = f"{LAYER}, acc_type = {'f32' if sums == f32 else 'i32'}"
    shapes = (*WINDOWS, 12), (*WINDOWS, 12), (1, 7, 12)
    return zip(
        [
            tosa.op("conv2d", [x, draw(12, 3, 3, 6), bias, *zeros], shapes[0], sums, flags),
            tosa.op(
                "depthwise_conv2d", [x, draw(3, 3, 6, 2), bias, *zeros], shapes[1], sums, flags
            ),
            tosa.op(
                "matmul", [tosa.input(draw(1, 7, 30)), draw(1, 30, 12), *zeros], shapes[2], sums
            ),
        ],
        shapes,
        strict=True,
    )


def test_float_layers(rng, tosa, pairs):
    zeros, x = [f32([0])] * 2, tosa.input(floats(rng, *IMAGE))
    results = [y for y, _ in layers(rng, tosa, partial(floats, rng), zeros, f32)]
    a, b = tosa.input(floats(rng, 2, 3, 5)), tosa.input(floats(rng, 2, 5, 4))
    results += [
        tosa.op("matmul", [a, b, *zeros], (2, 3, 4), f32),
        tosa.op("max_pool2d", [x], (*WINDOWS, 6), f32, POOL),
        tosa.op("avg_pool2d", [x, *zeros], (*WINDOWS, 6), f32, f"{POOL}, acc_type = f32"),
    ]
    for actual, expected in pairs(*results):
        assert_close(actual, expected, 1e-6)


def test_integer_layers_are_within_one_code(rng, tosa, pairs):
    results, zeros = [], [i8([-20]), i8([3])]
    for sums, shape in layers(rng, tosa, partial(integers, rng, i8), zeros, i32):
        results += [sums, tosa.rescale(sums, shape, (i32, i8), rng.uniform(1e-3, 2e-3, 12), (0, 9))]
    x, y = (tosa.input(integers(rng, i8, *IMAGE)) for _ in "xy")
    terms = [
        tosa.rescale(it, IMAGE, (i8, i32), 2**19 * rng.uniform(0.5, 1), (7, 0)) for it in (x, y)
    ]
    results += [
        tosa.rescale(tosa.op("add", terms, IMAGE, i32), IMAGE, (i32, i8), 0.77 * 2**-19, (0, -5)),
        tosa.rescale(x, IMAGE, (i8, i8), 0.77, (4, -5)),
        tosa.op("max_pool2d", [x], (*WINDOWS, 6), i8, POOL),
        tosa.op("avg_pool2d", [x, *zeros], (*WINDOWS, 6), i8, f"{POOL}, acc_type = i32"),
    ]
    for actual, expected in pairs(*results):
        assert np.abs(actual.astype(int) - expected).max() <= (actual.dtype == i8)
        assert (actual != expected).mean() < 0.1


def test_unsigned_bytes_and_scales_in_double_precision(load_mlir):
    model = load_mlir("""
        !codes = tensor<4x!quant.uniform<i8:f32, 0.1:5>>
        func.func @main(%x: tensor<4xf32>) -> (tensor<4xui8>, tensor<4xf32>) {
          %bytes = tosa.cast %x : (tensor<4xf32>) -> tensor<4xui8>
          %codes = quant.qcast %x : tensor<4xf32> to !codes
          %y = quant.dcast %codes : !codes to tensor<4xf32>
          return %bytes, %y : tensor<4xui8>, tensor<4xf32>
        }""")
    bytes_, y = run_everywhere(model, {"input0": f32([200, -5, 300, 0.26])})
    assert_same(bytes_, np.uint8([200, 0, 255, 0]))
    assert_same(y, f32([122, -50, 122, 3]) * f32(0.1))


def test_a_file_that_cannot_convert_names_its_line(rng, tosa, write_mlir):
    x = tosa.input(floats(rng, 4))
    with pytest.raises(qkit.Error, match=r"model\.mlir:2:.*'tosa\.pow' op cannot be converted"):
        qkit.load(write_mlir(tosa.text(tosa.op("pow", [x, x], [4], f32))))


# Files that others have written.


def from_tflite(source, folder):
    pytest.importorskip("tosa_converter_for_tflite")
    script = "import sys, tosa_converter_for_tflite as it; "
    script += "it.tflite_flatbuffer_to_tosa_mlir(*sys.argv[1:], it.TosaConverterOutputFormat.Text)"
    # It has an LLVM of its own.
    subprocess.run([sys.executable, "-c", script, source, folder / "model.mlir"], check=True)
    return folder / "model.mlir"


def draw_feeds(rng, path):
    (port,) = qkit.Session(path).get_inputs()
    shape = [size if isinstance(size, int) else 1 for size in port.shape]
    return {port.name: floats(rng, *shape) if "float" in port.type else integers(rng, i8, *shape)}


@pytest.mark.parametrize("name", ["mlperf_tiny/resnet8_float", "greenwaves/visual_wake"])
def test_float_networks_from_tensorflow_lite(rng, data_folder, tmp_path, name):
    path = from_tflite(data_folder / f"{name}.tflite", tmp_path)
    for actual, expected in beside_upstream(path, draw_feeds(rng, path), run):
        assert_close(actual, expected)


@pytest.mark.parametrize("name", ["resnet18", "mobilenetv2_050"])
def test_float_networks_from_pytorch(rng, tmp_path, name):
    pytest.importorskip("torch_mlir")
    script = f"""
import timm, torch, torch_mlir.fx
model = timm.create_model("{name}").eval()
print(torch_mlir.fx.export_and_import(model, torch.randn(1, 3, 64, 64), output_type="tosa"))"""
    (path := tmp_path / "model.mlir").write_text(call(sys.executable, "-c", script))
    for actual, expected in beside_upstream(path, draw_feeds(rng, path), run):
        assert_close(actual, expected)


@pytest.mark.parametrize("name", ["mlperf_tiny/resnet8_int8", "greenwaves/visual_wake_quant"])
def test_int8_networks_layer_by_layer(rng, data_folder, tmp_path, name):
    """Each rounding becomes an output, and its readers get TOSA's codes from a new input."""
    text = call("mlir-opt", from_tflite(data_folder / f"{name}.tflite", tmp_path))
    text = re.sub(r" attributes \{tf.entry_function.*\} \{", " {", text.replace("xui8>", "xi8>"))
    pattern = r"(%\d+) = tosa\.(?:rescale|avg_pool2d) .* -> (tensor<\S+xi8>)"
    names, types = zip(*re.findall(pattern, text), strict=True)
    text = re.sub(r"(@main\(.*\)) -> .* \{", rf"\1 -> ({', '.join(types)}) {{", text)
    (path := tmp_path / "all.mlir").write_text(
        re.sub("return .*", f"return {', '.join(names)} : {', '.join(types)}", text)
    )
    feeds = draw_feeds(rng, path)
    wanted = [expected for _, expected in beside_upstream(path, feeds, run)]

    body, _, end = path.read_text().rpartition("return ")
    for number, (own, kind) in enumerate(zip(names, types, strict=True), 1):
        body = re.sub(rf"{own}\b(?! =)", f"%arg{number}", body)
        body = re.sub(r"(@main\(.*?)\) ->", rf"\1, %arg{number}: {kind}) ->", body)
        feeds[f"input{number}"] = wanted[number - 1]
    path.write_text(f"{body}return {end}")
    differences = np.concatenate(
        [(a.astype(int) - b).ravel() for a, b in zip(run(path, feeds), wanted, strict=True)]
    )
    print(f"{name}: {len(names)} tensors, of whose codes {np.mean(differences != 0):.3%} differ")
    assert np.abs(differences).max() <= 1
