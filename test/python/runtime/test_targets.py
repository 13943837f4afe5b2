"""A target runs if the system says that the CPU has its instructions, and is otherwise refused."""

import multiprocessing
import sys

import numpy as np
import pytest

import qkit
from support import hosts
from support.checks import assert_same, run
from support.network_texts import Network
from support.plans import PORTABLE, call


def mixed_network(rng):
    network = Network(rng)
    x = network.conv(network.quantize(network.input(9, 17, 3, dtype=np.float32)), 70, (3, 3))
    x = network.conv(network.depthwise(network.conv(x, 40, (3, 3))), 70, residual=x)
    x = network.conv(network.pool("max_pool", x, (3, 3), (2, 2)), 9, as_floats=True)
    return network.text(network.softmax(network.matmul(x, 21))), network.feeds(3)


@pytest.mark.parametrize("target", hosts.FEATURES)
def test_a_target_runs_or_is_refused(rng, load_mlir, target):
    text, feeds = mixed_network(rng)
    model = load_mlir(text)
    if target in hosts.NATIVE:
        assert_same(run(model, feeds, target)[0], run(model, feeds, "reference")[0])
    else:
        with pytest.raises(qkit.Error, match=f"this CPU cannot run target '{target}'; use 'cpu'"):
            qkit.Session(model, target)


@pytest.mark.parametrize("target", PORTABLE)
def test_any_host_runs_the_schedules_that_a_target_chooses(rng, write_mlir, target):
    text, _ = mixed_network(rng)
    flags = "--portable", f"--target={target}", "--threads=2", "--input=3x9x17x3", "--check"
    assert "same bytes" in call("qkit-run", write_mlir(text), *flags)


def test_cpu_is_the_best_target_of_the_host(rng, write_mlir, monkeypatch):
    monkeypatch.delenv(hosts.VARIABLE)
    assert qkit.Session(write_mlir(mixed_network(rng)[0])).target == hosts.BEST


SMALL_SIGNAL_STACK = """
import ctypes, sys, qkit
memory = ctypes.create_string_buffer(8192)
stack = (ctypes.c_size_t * 3)(ctypes.addressof(memory), 0, len(memory))
assert ctypes.CDLL(None).sigaltstack(stack, None) == 0
print(qkit.Session(sys.argv[1]).target)
"""


@pytest.mark.skipif(hosts.BEST != "amx", reason="needs AMX")
def test_cpu_does_without_amx_beside_a_small_signal_stack(rng, write_mlir, monkeypatch):
    monkeypatch.delenv(hosts.VARIABLE)
    path = write_mlir(mixed_network(rng)[0])
    assert call(sys.executable, "-c", SMALL_SIGNAL_STACK, path) == "avx512-vnni\n"


@pytest.mark.skipif(hosts.BEST != "amx", reason="needs AMX")
def test_a_forked_child_may_use_amx(rng, load_mlir):
    text, feeds = mixed_network(rng)
    session = qkit.Session(load_mlir(text), "amx", threads=1)
    expected = session.run(None, feeds)[0].tobytes()
    child = multiprocessing.get_context("fork").Process(
        target=lambda: sys.exit(session.run(None, feeds)[0].tobytes() != expected)
    )
    child.start()
    child.join()
    assert child.exitcode == 0


def test_the_environment_may_say_what_cpu_is(rng, load_mlir, monkeypatch):
    model = load_mlir(mixed_network(rng)[0])
    monkeypatch.setenv(hosts.VARIABLE, "generic")
    assert qkit.Session(model).target == "generic"
    for name in ["cuda", "avx3"]:
        monkeypatch.setenv(hosts.VARIABLE, name)
        with pytest.raises(qkit.Error, match=f"{hosts.VARIABLE} is '{name}', which is not"):
            qkit.Session(model)
