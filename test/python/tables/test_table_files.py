"""Table files, and the command that writes them."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import qkit
from qkit import Table
from qkit._cli import main
from support import table_oracle as oracle
from support.checks import assert_same
from support.table_oracle import BITS, random_bags, random_rows
from support.terminals import Terminal, written_to

CONVERT = ["table", "x.npy", "-o", "x.qtable", "--bits", "4"]


@pytest.fixture(autouse=True)
def small_pieces_in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("qkit._tables.packing._PIECE_ELEMENTS", 7 * 30)


@pytest.fixture
def x(rng):
    return random_rows(rng, 100, 7)


@pytest.fixture
def saved(x):
    Table.quantize(x, 4).save("x.qtable")
    return Path("x.qtable")


def file_names():
    return sorted(path.name for path in Path().iterdir())


@pytest.mark.parametrize("bits", BITS)
@pytest.mark.parametrize("mmap", [True, False])
def test_a_round_trip(rng, x, bits, mmap):
    Table.quantize(x, bits).save("x.qtable")
    table = Table.load("x.qtable", mmap=mmap)
    assert (table.shape, table.bits, file_names()) == (x.shape, bits, ["x.qtable"])
    assert_same(table.packed, oracle.pack(x, bits))
    assert table.packed.flags.writeable  # Or else PyTorch warns.
    indices, lengths, _ = random_bags(rng, len(x))
    assert_same(table.reduce(indices, lengths), oracle.reduce(table, indices, lengths))
    assert (str(Path("x.qtable").resolve()) in Path("/proc/self/maps").read_text()) == mmap


@pytest.mark.parametrize("mmap", [True, False])
def test_a_file_without_rows(x, mmap):
    np.save("x.npy", x[:0])
    assert main(CONVERT) == 0
    assert Table.load("x.qtable", mmap=mmap).shape == (0, 7)


def test_a_mapping_and_its_file_are_independent(x, saved):
    Table.load(saved).packed[:] = 0
    packed = Table.load(saved).packed
    Table.quantize(x[:3], 2).save(saved)
    assert_same(packed, oracle.pack(x, 4))


@pytest.mark.parametrize("mmap", [True, False])
def test_a_file_cut_anywhere(x, saved, mmap):
    Table.quantize(x[:3], 4).save(saved)
    whole = saved.read_bytes()
    for size in range(len(whole)):
        saved.write_bytes(whole[:size])
        with pytest.raises(qkit.Error, match=r"x\.qtable' is (empty|cut short)"):
            Table.load(saved, mmap=mmap)
    with pytest.raises(qkit.Error, match=f"byte {len(whole) - 1}, in row 2 of 3"):
        Table.load(saved, mmap=mmap)


@pytest.mark.parametrize("mmap", [True, False])
def test_a_file_damaged_anywhere(x, saved, mmap):
    Table.quantize(x[:3], 4).save(saved)
    whole = saved.read_bytes()
    for position in range(len(whole)):
        damaged = bytearray(whole)
        damaged[position] ^= 1 << position % 8
        saved.write_bytes(damaged)
        with pytest.raises(qkit.Error, match=r"x\.qtable"):
            Table.load(saved, mmap=mmap)


@pytest.mark.parametrize("mmap", [True, False])
def test_rows_that_are_not_verified_come_as_they_are(saved, mmap):
    content = bytearray(saved.read_bytes())
    content[-1] ^= 1
    saved.write_bytes(content)
    assert Table.load(saved, mmap=mmap, verify=False).packed[-1, -1] == content[-1]


@pytest.mark.parametrize("mmap", [True, False])
def test_a_wrong_file(x, saved, mmap):
    np.save("x.npy", x)
    saved.write_bytes(saved.read_bytes() + b"\0")
    for path, message in [
        ("x.npy", "x.npy' is not a"),
        (Path(__file__).parents[1] / "samples" / "model-1.qkit", "qkit' is not a"),
        (saved, "x.qtable' is damaged"),
        ("absent", "absent.*No such file"),
        (".", "cannot read"),
    ]:
        with pytest.raises(qkit.Error, match=message):
            Table.load(path, mmap=mmap)


def test_a_table_is_no_model(saved):
    with pytest.raises(qkit.Error, match=r"is a table, not a model.*Table\.load"):
        qkit.load(saved)


def test_the_command_keeps_its_input(x, capsys):
    with Path("rows").open("wb") as file:
        np.save(file, x)
    assert main(["table", "rows", "-o", "rows"]) == 1
    assert "it is the input" in capsys.readouterr().err
    assert_same(np.load("rows"), x)


def test_what_cannot_be_saved(x):
    with pytest.raises(qkit.Error, match="holds quantized rows, not floats"):
        Table.plain(x).save("x.qtable")
    with pytest.raises(qkit.Error, match=r"absent/x\.qtable"):
        Table.quantize(x).save("absent/x.qtable")
    assert file_names() == []


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f4", ">f4", "<f2", ">f2", "<f8"])
def test_the_command(x, capsys, order, dtype):
    x = x.astype(dtype, order)
    np.save("x.npy", x)
    assert main(CONVERT) == 0
    assert capsys.readouterr().out == "wrote x.qtable: 100 x 7 in 4 bits, 800 bytes\n"
    assert_same(Table.load("x.qtable", mmap=False).packed, oracle.pack(x.copy("C"), 4))


def test_the_command_searches(x):
    np.save("x.npy", x)
    assert main([*CONVERT, "--search"]) == 0
    assert_same(Table.load("x.qtable").packed, Table.quantize(x, 4, search=True).packed)


def test_inspect(saved, capsys):
    assert main(["inspect", "x.qtable"]) == 0
    assert capsys.readouterr().out == "a table of 100 x 7 in 4 bits, 800 bytes\n"
    assert main(["inspect", "x.qtable", "--mlir"]) == 1
    assert "x.qtable is a table" in capsys.readouterr().err


def with_element(value, dtype=np.float32):
    x = np.zeros((100, 7), dtype)
    x[95, 3] = value
    return x


@pytest.mark.parametrize(
    ("content", "flags", "words"),
    [
        (with_element(np.nan), [], ["95", "nan"]),
        (with_element(-7e4), [], ["95", "70000"]),
        (with_element(1e300, np.float64), [], ["x.npy[95, 3] is 1e+300"]),
        (np.zeros(5), [], ["x.npy must have two axes", "[5]"]),
        (np.zeros((5, 0)), [], ["x.npy must have two axes and a column"]),
        (np.zeros((5, 2), np.uint8), [], ["x.npy must hold float", "uint8"]),
        (np.zeros((5, 2), object), [], ["x.npy", "not a .npy file of numbers", "objects"]),
        (with_element(1), ["--bits", "3"], ["--bits"]),
        (with_element(1), ["--bits", "8", "--search"], ["4 or 2 bits"]),
        (with_element(1), ["-o", "y.npy"], ["the format is .qtable"]),
        (with_element(1), ["-o", "absent/x.qtable"], ["absent/x.qtable"]),
    ],
)
def test_a_mistake_leaves_the_old_file(saved, capfd, content, flags, words):
    old = saved.read_bytes()
    np.save("x.npy", content)
    assert main(CONVERT + flags) == 1
    [line] = capfd.readouterr().err.lower().splitlines()
    assert [word for word in words if word not in line] == []
    assert (file_names(), saved.read_bytes()) == (["x.npy", "x.qtable"], old)


@pytest.mark.parametrize(("size", "message"), [(0, ""), (40, ""), (-1, "it is cut short")])
def test_a_cut_input(x, capsys, size, message):
    np.save("x.npy", x)
    Path("x.npy").write_bytes(Path("x.npy").read_bytes()[:size])
    assert main(CONVERT) == 1
    assert f"cannot read x.npy: {message}" in capsys.readouterr().err
    assert file_names() == ["x.npy"]


def test_ctrl_c_leaves_no_file(x, monkeypatch):
    def interrupt(_, stage, done, total):
        if done > 50:
            raise KeyboardInterrupt

    np.save("x.npy", x)
    monkeypatch.setattr("qkit._progress.Progress.show", interrupt)
    assert (main(CONVERT), file_names()) == (130, ["x.npy"])


def test_progress(x, monkeypatch):
    np.save("x.npy", x)
    text = written_to(Terminal(), monkeypatch, 2, lambda: main(CONVERT))
    assert "packing rows" in text
    assert "0/100" in text


@pytest.mark.parametrize("column_major", [False, True])
def test_the_memory_of_the_command_is_bounded(column_major):
    script = (
        "import sys; from qkit._cli import main; assert main(sys.argv[1:]) == 0\n"
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )

    def peak_megabytes(rows):
        # Its zeros are a hole in the file, and take no room.
        np.lib.format.open_memmap("x.npy", "w+", np.float32, (rows, 64), column_major)
        output = subprocess.check_output([sys.executable, "-c", script, *CONVERT])
        assert len(Table.load("x.qtable")) == rows
        return int(output.split()[-1]) / 1024

    # The input grows by 235 MB, and the output by 33.
    assert peak_megabytes(2**20) < peak_megabytes(2**17) + 20
