"""What the host process has set changes no result, and stays set."""

import ctypes
import io
import locale
import platform
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest

import qkit
from support.checks import saved_bytes
from support.graphs import Graph, floats


@pytest.fixture
def work(rng, tmp_path):
    """Imports, quantizes, prints, parses, exports and runs, and returns all the bytes."""
    graph = Graph()
    weights = graph.op("Mul", floats(rng, 6, 3), np.float32([1 / 3, 1e-20, 1e-39]))
    proto = graph.model(graph.op("MatMul", graph.input("x", ["N", 6]), weights))
    doubles = rng.standard_normal((8, 6))
    feeds = {"x": np.float32(doubles)}

    def work():
        model = qkit.load(proto)
        small = qkit.quantize(model, doubles)
        (tmp_path / "m.mlir").write_text(str(small))
        small.export_onnx(tmp_path / "m.onnx")
        [y] = qkit.Session(small).run(None, feeds)
        stored = model, small, qkit.load(tmp_path / "m.mlir"), qkit.Table.quantize(doubles)
        saved = [saved_bytes(it, tmp_path) for it in stored]
        return *saved, (tmp_path / "m.onnx").read_bytes(), y.tobytes()

    return work


def test_a_decimal_comma(work, tmp_path, monkeypatch):
    source = tmp_path / "source"
    source.write_text(
        'LC_NUMERIC\ndecimal_point ","\nthousands_sep ""\ngrouping -1\nEND LC_NUMERIC\n'
    )
    # It complains of the categories that are left out, and writes this one all the same.
    subprocess.run(f"localedef -c -i {source} {tmp_path}/comma", shell=True, capture_output=True)
    monkeypatch.setenv("LOCPATH", str(tmp_path))
    expected, usual = work(), locale.setlocale(locale.LC_NUMERIC)
    try:
        locale.setlocale(locale.LC_NUMERIC, "comma")
    except locale.Error:
        pytest.skip("localedef cannot make a locale here")
    try:
        assert work() == expected
        assert locale.localeconv()["decimal_point"] == ","
    finally:
        locale.setlocale(locale.LC_NUMERIC, usual)


@contextmanager
def sse_mode(bits):
    """Sets bits of MXCSR, which ends glibc's fenv_t, and checks that they stay."""
    libm = ctypes.CDLL("libm.so.6")
    usual, current = (ctypes.c_uint32 * 8)(), (ctypes.c_uint32 * 8)()
    libm.fegetenv(usual)
    current[:] = [*usual[:-1], usual[-1] | bits]
    libm.fesetenv(current)
    try:
        yield
        libm.fegetenv(current)
    finally:
        libm.fesetenv(usual)
    assert current[-1] & bits == bits


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it sets the modes of x86-64")
@pytest.mark.parametrize("bits", [1 << 15 | 1 << 6, 1 << 13], ids=["flush", "round down"])
def test_the_floating_point_mode(work, bits):
    expected = work()
    with sse_mode(bits):
        actual = work()
    assert actual == expected


def test_numpy_set_to_raise(work):
    expected = work()
    with np.errstate(all="raise"):
        assert work() == expected


def test_a_standard_error_that_is_no_open_file(work, monkeypatch):
    expected, closed = work(), io.StringIO()
    closed.close()
    for stream in closed, object(), None:
        monkeypatch.setattr(sys, "stderr", stream)
        assert work() == expected
