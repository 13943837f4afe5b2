"""Every form of calibration data gives the same statistics."""

import tracemalloc

import numpy as np
import pytest

import qkit
from support.graphs import Graph, floats

SAMPLES = floats(np.random.default_rng(0), 12, 2, 3)


class Reader:
    def __init__(self, items):
        self.items = iter(items)

    def get_next(self):
        return next(self.items, None)


def relu(shape):
    graph = Graph()
    return graph.model(graph.op("Relu", graph.input("x", shape)))


def adder(a_shape, b_shape):
    graph = Graph()
    return graph.model(graph.op("Add", graph.input("a", a_shape), graph.input("b", b_shape)))


def through_one_buffer(samples):
    buffer = np.empty_like(samples[0])
    for sample in samples:
        buffer[:] = sample
        yield buffer


def saved(path, save, *arrays, **named_arrays):
    save(path, *arrays, **named_arrays)
    return path


def saved_apart(folder, items, save=np.save):
    for index, item in enumerate(items):
        save(folder / str(index), item)
    (folder / "notes.txt").touch()
    return folder


def with_labels_beside(x, folder):
    np.save(folder / "x.npy", x)
    np.save(folder / "labels.npy", np.arange(len(x)))
    return folder


class Frame:
    """Like that of pandas, it iterates over the names of its columns."""

    def __init__(self, **columns):
        self._columns, self.columns = columns, list(columns)
        self.shape = self.__array__().shape

    def __len__(self):
        return self.shape[0]

    def __iter__(self):
        return iter(self.columns)

    def __getitem__(self, name):
        return self._columns[name]

    def __array__(self):
        return np.column_stack([*self._columns.values()])


def extremes(array):
    return array.min(), array.max()


FORMS = {
    "array": lambda x, folder: x,
    "array of batches": lambda x, folder: x.reshape(4, 3, 2, 3),
    "float64": lambda x, folder: x.astype(np.float64),
    "byte-swapped": lambda x, folder: x.astype(x.dtype.newbyteorder()),
    "dict": lambda x, folder: {"x": x, "labels": np.arange(3)},
    "samples": lambda x, folder: list(x),
    "nested lists": lambda x, folder: x.tolist(),
    "samples and batches": lambda x, folder: [x[0], x[1:8], x[8:8], x[8:]],
    "dicts": lambda x, folder: ({"x": sample} for sample in x),
    "one buffer": lambda x, folder: through_one_buffer(x),
    "reader": lambda x, folder: Reader({"x": batch} for batch in np.split(x, 6)),
    "npy": lambda x, folder: str(saved(folder / "data.npy", np.save, x)),
    "npz": lambda x, folder: saved(folder / "data.npz", np.savez, x=x, labels=np.arange(12)),
    "compressed": lambda x, folder: saved(folder / "data.npz", np.savez_compressed, x=x),
    "unnamed npz": lambda x, folder: saved(folder / "data.npz", np.savez, x),
    "folder of samples": lambda x, folder: saved_apart(folder, x),
    "folder of batches": lambda x, folder: saved_apart(folder, np.split(x, 3), np.savez),
    "folder by name": with_labels_beside,
    "nothing masked": lambda x, folder: np.ma.masked_equal(x, -9999),
    "labelled samples": lambda x, folder: zip(x, range(12), strict=True),
    "targets like the samples": lambda x, folder: zip(x, x * 99, strict=True),
    "labelled dicts": lambda x, folder: [({"x": sample}, 0) for sample in x],
    "pairs as lists": lambda x, folder: [[batch, batch * 99] for batch in np.split(x, 3)],
    "inputs and labels": lambda x, folder: (x, np.arange(12)),
    "lists of samples": lambda x, folder: [list(batch) for batch in np.split(x, 3)],
    "tuples of rows": lambda x, folder: [tuple(sample) for sample in x],
    "column-major": lambda x, folder: saved(folder / "data.npz", np.savez, x=np.asfortranarray(x)),
}


@pytest.mark.parametrize("batch", ["N", 4])
@pytest.mark.parametrize("form", FORMS)
def test_forms(tmp_path, form, batch):
    gains = np.float32([[1, 10, 100], [-2, -20, -200]])  # These show a misplaced element.
    graph = Graph()
    graph.op("Mul", graph.input("x", [batch, 2, 3]), gains, output="y")

    statistics = qkit.calibrate(graph.model("y"), FORMS[form](SAMPLES, tmp_path))
    assert statistics.samples == len(SAMPLES)
    assert statistics.ranges["x"] == extremes(SAMPLES)
    assert statistics.ranges["y"] == extremes(SAMPLES * gains)


def test_a_batch_fixed_at_one():
    assert qkit.calibrate(relu([1, 2, 3]), [SAMPLES[:5], SAMPLES[5:]]).samples == len(SAMPLES)


def test_a_short_last_batch_is_filled_with_its_own_samples():
    samples = np.float32([[1], [2], [3], [4], [9]])
    assert qkit.calibrate(relu([4, 1]), samples).ranges["x"] == (1, 9)


def test_several_inputs():
    statistics = qkit.calibrate(adder(["N", 2, 3], ["N", 2, 3]), {"b": SAMPLES * 2, "a": SAMPLES})
    assert statistics.ranges["a"] == extremes(SAMPLES)
    assert statistics.ranges["b"] == extremes(SAMPLES * 2)


def test_inputs_with_no_batch_in_common_are_fed_whole():
    feeds = [{"a": sample, "b": np.float32([1, 2, index])} for index, sample in enumerate(SAMPLES)]
    assert qkit.calibrate(adder([2, 3], [3]), feeds).ranges["b"] == (0, 11)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (None, "data must be an array .* but got NoneType"),
        (SAMPLES.astype(np.uint8), "data is uint8; convert it to floats, scaled as the model"),
        (["a.png", "b.png"], "input 'x' takes float32, but the data is str"),
        (SAMPLES.transpose(0, 2, 1), r"'x' is float32\[N, 2, 3\], .* shape \[3, 2\]"),
        (SAMPLES[0], r"a sample or batch of shape \[3\]"),
        ({"image": SAMPLES}, "lacks input 'x'; its keys are 'image'"),
        ([[[1.0], [2.0, 3.0]]], "the data for input 'x' cannot be read as an array"),
        ([[SAMPLES[0], SAMPLES[1]]], "may be two samples, or an input and its target"),
        ((SAMPLES, SAMPLES * 99), "may be two batches, or inputs and their targets"),
        (np.ma.masked_greater(SAMPLES, 1), "input 'x' has masked values"),
        ([list(np.ma.masked_greater(SAMPLES, 1))], "input 'x' has masked values"),
        (Frame(age=[1.0], city=["Oslo"]), "column 'city' of the data frame"),
        ("absent.npy", "cannot read absent.npy: No such file"),
        ("pictures.zip", "pictures.zip: a data file must be a .npy, .npz, .csv"),
    ],
)
def test_wrong_data(data, message):
    with pytest.raises(qkit.Error, match=message):
        qkit.calibrate(relu(["N", 2, 3]), data)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (SAMPLES, "must be keyed by input name: the inputs are 'a', 'b'"),
        ({"a": SAMPLES, "b": SAMPLES[:5]}, "input 'b' has 5 samples, but another has more"),
        ([{"a": SAMPLES[:2], "b": SAMPLES}], "input 'a' has 2 samples, but another has more"),
    ],
)
def test_wrong_data_for_several_inputs(data, message):
    with pytest.raises(qkit.Error, match=message):
        qkit.calibrate(adder(["N", 2, 3], ["N", 2, 3]), data)


def test_a_data_frame():
    frame = Frame(a=[1.5, -2.0], b=[3.0, 7.0], count=[0, 9])
    for data in frame, [frame], {"x": frame}, (frame, np.arange(2)):
        statistics = qkit.calibrate(relu(["N", 3]), data)
        assert (statistics.samples, statistics.ranges["x"]) == (2, (-2, 9))
    by_name = qkit.calibrate(adder(["N", 1], ["N", 1]), frame).ranges
    assert (by_name["a"], by_name["b"]) == ((-2, 1.5), (3, 7))


def test_a_wrong_file_in_a_folder_is_named(tmp_path):
    with pytest.raises(qkit.Error, match=r"has no \.npy, \.npz or .*; for pictures"):
        qkit.calibrate(relu(["N", 2, 3]), tmp_path)
    with pytest.raises(qkit.Error, match=r"1\.npy: input 'x' is float32\[N, 2, 3\]"):
        qkit.calibrate(relu(["N", 2, 3]), saved_apart(tmp_path, [SAMPLES, SAMPLES.T, SAMPLES]))


@pytest.mark.parametrize("colour", [[0, 0, 0], [1, 1, 1], [-2.1, -2.0, -1.8]])
def test_data_that_is_blank_throughout_is_refused(rng, colour):
    model, samples = relu(["N", 3, 4, 4]), np.tile(np.float32(colour)[:, None, None], (6, 1, 4, 4))
    with pytest.raises(qkit.Error, match=r"every sample .* is blank"):
        qkit.quantize(model, samples)
    samples[4] = floats(rng, 3, 4, 4)
    assert qkit.calibrate(model, samples).samples == 6


def test_unlike_samples_cannot_share_a_batch(rng):
    with pytest.raises(qkit.Error, match=r"shapes \[3\] and \[4\] cannot share one"):
        qkit.calibrate(relu([2, "length"]), [floats(rng, 3), floats(rng, 4)])


@pytest.mark.parametrize("form", ["npy", "npz", "compressed"])
@pytest.mark.parametrize("share", [0, 0.1, 0.5, 0.99])
def test_a_cut_file_is_named(tmp_path, form, share):
    FORMS[form](SAMPLES, tmp_path)
    [path] = tmp_path.iterdir()
    content = path.read_bytes()
    path.write_bytes(content[: int(len(content) * share)])
    with pytest.raises(qkit.Error, match=path.name):
        qkit.calibrate(relu(["N", 2, 3]), path)


def test_an_error_of_the_callers_generator_is_not_disguised():
    with pytest.raises(ZeroDivisionError):
        qkit.calibrate(relu(["N", 1]), ([1 / divisor] for divisor in (1, 0)))


@pytest.mark.parametrize("form", ["npy", "compressed"])
def test_a_file_is_not_read_whole(tmp_path, form):
    samples = np.eye(400, 10_000, dtype=np.float32)
    model, path = qkit.load(relu(["N", 10_000])), FORMS[form](samples, tmp_path)
    tracemalloc.start()
    try:
        assert qkit.calibrate(model, path).samples == len(samples)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < samples.nbytes / 10
