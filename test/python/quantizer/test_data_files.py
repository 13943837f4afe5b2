"""CSV files, sounds, statistics and ONNX's test sets as data."""

import wave

import numpy as np
import onnx
import pytest
import soundfile

import qkit
from qkit._data import watched_batches
from qkit._progress import Progress
from support.graphs import Graph, floats, sum_and_positive

ROWS = np.float32([[1, -2.5, 3], [4, 5e-3, 6]])


def negation(shape, dtype=np.float32):
    graph = Graph()
    return graph.model(graph.op("Neg", graph.input("x", shape, dtype)))


def read(model, data):
    """Returns all batches of each input, joined."""
    batches = watched_batches(data, qkit.load(model)._handle, Progress(), "")
    return [np.concatenate(column).tolist() for column in zip(*batches, strict=True)]


@pytest.mark.parametrize(
    "content",
    [
        b"1,-2.5,3\n4,5e-3,6",
        b'\xef\xbb\xbf"a", b, c\r\n1, -2.5, "3"\r\n\r\n4,0.005,6\r\n,,\r\n',
        b",a,Label,b,c\n0,1,cat,-2.5,3\n1,4,dog,0.005,6\n",
        b"0,1,2\n1,-2.5,3\n4,5e-3,6\n",
        b"x,y,z\n1,-2.5,3\n4,5e-3,6\n",
        b"x,y,z,\n1,-2.5,3,\n4,5e-3,6,\n",
        b"0,1,2,label\n1,-2.5,3,0\n4,5e-3,6,1\n",
    ],
)
def test_a_table(tmp_path, content):
    (path := tmp_path / "data.CSV").write_bytes(content)
    assert read(negation(["N", 3]), path) == [ROWS.tolist()]


def test_one_column_beside_the_index_of_pandas(tmp_path):
    (tmp_path / "a.csv").write_text(",0\n0,1.5\n1,2.5\n")
    statistics = qkit.calibrate(negation(["N", 1]), tmp_path / "a.csv")
    assert (statistics.samples, statistics.ranges["x"]) == (2, (1.5, 2.5))


def test_columns_by_name_and_rows_of_any_shape(tmp_path):
    (path := tmp_path / "data.csv").write_text("b,b,b,note,a,a,a\n1,2,3,hello,4,5,6\n")
    assert read(sum_and_positive(), path) == [[[4, 5, 6]], [[1, 2, 3]]]
    path.write_text("1,2,3,9007199254740993\n")
    assert read(negation(["N", 2, 2], np.int64), path) == [[[[1, 2], [3, 2**53 + 1]]]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"a;b;c\n1,5;2;3\n", "separated by commas"),
        (b"1.0e+00 2 3\n", "separated by commas"),
        (b"1,2,3\n4,5\n", "line 2 has 2 cells, not 3"),
        (b"1,2,3,\n4,5,6,7\n", "line 2 has a last cell that the first row lacks"),
        (b"1,2,3\n4,,6\n", "line 2: '' is not a number"),
        (b"1,2,3,4\n", r"line 1: input 'x' is int32\[N, 3\], but the row holds 4 values"),
        (b"1,2.5,3\n", r"holds \[1, 2.5, 3\]"),
        (b"1,2,3000000000\n", "holds"),
        ("1,2,3".encode("utf-16"), "utf-8"),
    ],
)
def test_a_wrong_table(tmp_path, content, message):
    (path := tmp_path / "data.csv").write_bytes(content)
    with pytest.raises(qkit.Error, match=rf"data\.csv.*{message}"):
        read(negation(["N", 3], np.int32), path)


def write_sound(path, codes, rate=8000):
    with wave.open(str(path), "wb") as file:
        file.setparams((codes.shape[1], 2, rate, 0, "NONE", ""))
        file.writeframes(codes.astype("<i2").tobytes())


def test_sounds(tmp_path):
    write_sound(path := tmp_path / "a.wav", np.array([[-32768, -32768], [100, 300], [8192, 0]]))
    assert read(negation(["N", "T"]), path) == [[[-1, 200 / 32768, 0.125]]]
    assert read(negation(["N", 1, 2], np.int16), path) == [[[[-32768, 200]], [[4096, 0]]]]
    soundfile.write(tmp_path / "b.WAV", np.float32([0.3, 0.7, 0]), 8000, "FLOAT", format="WAV")
    assert read(negation(["N", 3]), tmp_path)[0][1] == np.float32([0.3, 0.7, 0]).tolist()

    with pytest.raises(qkit.Error, match=r"a sound is for .* takes float32\[N, T, 80\]"):
        read(negation(["N", "T", 80]), path)
    write_sound(tmp_path / "c.wav", np.ones((3, 1)), 44100)
    with pytest.raises(qkit.Error, match=r"c\.wav has 44100 samples a second, but .* 8000"):
        read(negation(["N", 3]), tmp_path)
    path.write_text("not a sound")
    with pytest.raises(qkit.Error, match=r"cannot read .*a\.wav: Format not recognised"):
        read(negation(["N", 3]), path)


def test_the_sets_of_onnxs_model_zoo(tmp_path):
    for number, names in enumerate([("b", "a"), ("", "")]):
        (folder := tmp_path / f"test_data_set_{number}").mkdir()
        for index, name in enumerate(names):
            tensor = onnx.numpy_helper.from_array(ROWS[index : index + 1], name)
            onnx.save_tensor(tensor, folder / f"input_{index}.pb")
    assert read(sum_and_positive(), tmp_path) == [ROWS[::-1].tolist(), ROWS.tolist()]
    assert read(sum_and_positive(), folder) == [[row] for row in ROWS.tolist()]
    with pytest.raises(qkit.Error, match="has 2 inputs, but the model's are 'x'"):
        read(negation(["N", 3]), tmp_path)


def test_statistics_give_the_samples_that_they_hold(rng, tmp_path):
    model, x = negation(["N", 3]), floats(rng, 5, 3)
    statistics, path = qkit.calibrate(model, x), tmp_path / "a.qstats"
    statistics.save(path, samples=True)
    assert sorted(read(model, path)[0]) == sorted(x.tolist())
    statistics.save(path)
    with pytest.raises(qkit.Error, match="hold no inputs"):
        read(model, path)
