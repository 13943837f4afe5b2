"""Compiled programs are kept on disk, and nothing that happens to them there is an error."""

import os
import resource
import shutil
import subprocess
import time

import numpy as np
import pytest

import qkit
from support.checks import assert_same, run
from support.graphs import Graph, classifier, floats, single_op
from support.plans import call

X = np.float32([[1, -2, 3]])
PRINTED = "float32[1, 3] = 2 -4 6\n"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("QKIT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("QKIT_CACHE_MB", raising=False)
    return tmp_path / "cache"


@pytest.fixture
def command(tmp_path):
    """It prints `PRINTED`."""
    qkit.load(single_op("Mul", X, np.float32(2))).save(tmp_path / "model.qkit")
    return ["qkit-run", tmp_path / "model.qkit", "--input=1x3=1,-2,3"]


def entries(folder):
    """An entry is renamed into place while the old one is still there, so its inode is new."""
    return {path: path.stat().st_ino for path in folder.glob("program-*")}


def scale(factor=2):
    assert_same(run(single_op("Mul", X, np.float32(factor)), {"x": X})[0], X * factor)


def make_older(path, hours):
    os.utime(path, (time.time() - 3600 * hours,) * 2)


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_a_second_session_takes_the_entry(rng, folder, target):
    x = floats(rng, 3, 3, 8, 8)
    model = qkit.quantize(classifier(rng), x)
    [expected] = run(model, {"x": x}, "reference")
    assert not entries(folder), "only what the user runs is worth keeping"

    assert_same(run(model, {"x": x}, target, 1)[0], expected)
    [path] = written = entries(folder)
    make_older(path, 2)
    # Every compile would write the entry anew, and only a hit marks it as used.
    assert_same(run(model, {"x": x}, target, 2)[0], expected)
    assert entries(folder) == written
    assert path.stat().st_mtime > time.time() - 3600


def test_a_second_process_takes_the_entry(folder, command):
    assert call(*command).endswith(PRINTED)
    written = entries(folder)
    assert call(*command).endswith(PRINTED)
    assert entries(folder) == written and len(written) == 1


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_an_entry_still_names_the_node_of_a_fault(folder, target):
    graph = Graph()
    rows = graph.op(
        "Gather", np.eye(10, dtype="f4"), graph.input("i", ["N"], np.int64), name="find"
    )
    for _ in range(2):
        with pytest.raises(qkit.Error, match=r"'find'.* 10\b"):
            run(graph.model(rows), {"i": np.int64([1, 10])}, target)
    assert len(entries(folder)) == 1


def test_other_weights_miss(folder):
    for factor in 2, 3, 2:
        scale(factor)
    assert len(entries(folder)) == 2


def test_other_targets_miss(folder, command):
    choices = [["--target=generic"], ["--target=cuda"], ["--target=amx", "--portable"]]
    for flags in [*choices, ["--target=neon-dot", "--portable"]]:
        assert call(*command, *flags).endswith(PRINTED)
    assert len(entries(folder)) == 4


def test_another_build_of_qkit_misses(folder, command):
    call(*command)
    scale()  # The Python module is another binary.
    assert len(entries(folder)) == 2


def test_other_images_miss_but_other_batches_hit(rng, folder):
    graph = Graph()
    model = graph.model(graph.op("GlobalMaxPool", graph.input("x", ["N", 2, "H", "W"])))
    seen = []
    for shape in (1, 2, 3, 3), (1, 2, 3, 4), (7, 2, 3, 4):
        x = floats(rng, *shape)
        assert_same(run(model, {"x": x})[0], x.max((2, 3), keepdims=True))
        seen.append(entries(folder))
    assert [len(found) for found in seen] == [1, 2, 2] and seen[1] == seen[2]


def test_a_program_that_does_not_take_the_inputs_is_passed_over(rng, folder):
    graph = Graph()
    model = graph.model(graph.op("Add", graph.input("x", ["N", 3]), graph.input("y", ["M", 3])))

    def run_all():
        for batches in (2, 2), (5, 1), (1, 4):
            x, y = (floats(rng, batch, 3) for batch in batches)
            assert_same(run(model, {"x": x, "y": y})[0], x + y)
        return entries(folder)

    written = run_all()
    assert len(written) == 3
    assert run_all() == written


def flip(data, position):
    changed = bytearray(data)
    changed[position] ^= 1
    return changed


DAMAGE = {
    "empty": lambda data: b"",
    "cut in the header": lambda data: data[:20],
    "cut in the code": lambda data: data[: len(data) // 2],
    "a byte short": lambda data: data[:-1],
    "zeroed": lambda data: bytes(len(data)),
    "magic": lambda data: flip(data, 0),
    "length": lambda data: flip(data, 23),
    "code": lambda data: flip(data, len(data) // 2),
    "weights": lambda data: flip(data, -1),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_is_replaced(folder, capfd, damage):
    scale()
    [path] = entries(folder)
    whole = path.read_bytes()
    path.write_bytes(DAMAGE[damage](whole))
    scale()
    assert path.read_bytes() == whole
    assert capfd.readouterr() == ("", "")


def test_an_entry_under_the_name_of_another_is_not_taken(folder):
    scale(2)
    [first] = entries(folder)
    scale(3)
    [second] = entries(folder).keys() - {first}
    shutil.copyfile(first, second)
    scale(3)


@pytest.mark.parametrize("mode", [0o720, 0o702, 0o1777], ids=oct)
def test_a_folder_that_others_may_write_is_neither_read_nor_written(folder, capfd, mode):
    scale(2)
    [path] = written = entries(folder)
    make_older(path, 2)
    folder.chmod(mode)
    scale(2)
    scale(3)
    assert entries(folder) == written
    assert path.stat().st_mtime < time.time() - 3600
    assert capfd.readouterr() == ("", "")


def test_a_read_only_folder(folder, command):
    # Root obeys permissions only once it has given up this capability.
    prefix = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    folder.mkdir(0o500)
    if prefix and not shutil.which(prefix[0]):
        pytest.skip("root needs setpriv to obey permissions")
    if subprocess.run([*prefix, "test", "!", "-w", folder], check=False).returncode:
        pytest.skip("this user can write anywhere")

    for place in folder, folder / "below":
        environment = {**os.environ, "QKIT_CACHE_DIR": str(place)}
        done = subprocess.run([*prefix, *command], env=environment, capture_output=True, check=True)
        assert done.stdout.decode().endswith(PRINTED) and not done.stderr
    assert not list(folder.iterdir())


@pytest.mark.parametrize(
    ("variables", "place"),
    [
        ({"QKIT_CACHE_DIR": "own", "XDG_CACHE_HOME": "xdg"}, "own"),
        ({"XDG_CACHE_HOME": "xdg"}, "xdg/qkit"),
        ({}, "home/.cache/qkit"),
        ({"XDG_CACHE_HOME": ""}, "home/.cache/qkit"),
        ({"QKIT_CACHE_DIR": "", "XDG_CACHE_HOME": "xdg"}, None),
        ({"QKIT_CACHE_DIR": "file"}, None),
        ({"HOME": "file/home"}, None),
    ],
    ids=str,
)
def test_where_it_is(tmp_path, monkeypatch, capfd, variables, place):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").touch()
    (tmp_path / "home").mkdir()
    for name in "QKIT_CACHE_DIR", "XDG_CACHE_HOME":
        monkeypatch.delenv(name, raising=False)
    for name, value in {"HOME": "home", **variables}.items():
        monkeypatch.setenv(name, value and str(tmp_path / value))
    scale()
    folders = [path.parent for path in tmp_path.rglob("program-*")]
    assert folders == ([tmp_path / place] if place else [])
    assert all(folder.stat().st_mode & 0o777 == 0o700 for folder in folders)
    assert capfd.readouterr() == ("", "")


def run_with_weights(folder, kilobytes):
    """Returns the entries that this adds."""
    before, x = entries(folder), np.ones((1, 2 * kilobytes), np.float32)
    [y] = run(single_op("MatMul", x, np.ones((x.size, 128), np.float32)), {"x": x})
    assert (y == x.size).all()
    return entries(folder).keys() - before.keys()


def test_the_least_recently_used_go_first(folder, monkeypatch):
    monkeypatch.setenv("QKIT_CACHE_MB", "1")
    [oldest], [older] = run_with_weights(folder, 400), run_with_weights(folder, 401)
    make_older(oldest, 3)
    make_older(older, 2)
    (folder / "notes").write_bytes(bytes(2**21))
    assert not run_with_weights(folder, 400)

    [newest] = run_with_weights(folder, 402)
    assert entries(folder).keys() == {oldest, newest}
    assert (folder / "notes").exists()

    assert not run_with_weights(folder, 1100)
    assert entries(folder).keys() == {oldest, newest}


def test_only_its_own_files_are_deleted(folder):
    scale(2)
    [stale] = entries(folder)
    unfinished = shutil.copyfile(stale, f"{stale}.0123abcd.tmp")
    others = {folder / name for name in ("program-notes.txt", "program-" + "0" * 32)}
    for path in others:
        path.write_text("written by someone else")
    others.add(shutil.copyfile(stale, stale.with_suffix(".backup")))
    for path in stale, unfinished, *others:
        make_older(path, 24 * 40)
    scale(3)
    assert others < entries(folder).keys()
    assert len(entries(folder)) == len(others) + 1 and not stale.exists()


def test_a_limit_on_the_size_of_files_only_costs_the_entry(folder, command):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    assert subprocess.check_output(command, preexec_fn=limit, text=True).endswith(PRINTED)
    assert not list(folder.iterdir())


@pytest.mark.parametrize(("bound", "count"), [("0", 0), ("-1", 1), ("much", 1), ("", 1)])
def test_a_bound_of_nothing_or_of_nonsense(folder, monkeypatch, bound, count):
    monkeypatch.setenv("QKIT_CACHE_MB", bound)
    scale()
    assert len(entries(folder)) == count


def test_processes_at_once(folder, command):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    processes = [subprocess.Popen(command, **pipes) for _ in range(4)]
    outputs = {(*process.communicate(timeout=120), process.returncode) for process in processes}
    written = entries(folder)
    assert outputs == {(call(*command), None, 0)}
    assert entries(folder) == written and len(written) == 1
    assert set(folder.iterdir()) == set(written)


def test_a_large_folder_is_pruned_only_as_it_fills(folder, monkeypatch):
    folder.mkdir(0o700)
    (stale := folder / f"program-{0:032x}").write_bytes(b"QKITCODE")
    make_older(stale, 1000)
    for number in range(1, 10_000):
        os.link(stale, folder / f"program-{number:032x}")
    monkeypatch.setenv("QKIT_CACHE_MB", str(2**31))
    scale()
    assert stale.exists()
    monkeypatch.setenv("QKIT_CACHE_MB", "1")
    run_with_weights(folder, 400)
    assert not stale.exists()
