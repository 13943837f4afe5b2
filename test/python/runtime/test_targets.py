"""A target runs if the system says that the CPU has its instructions, and is otherwise refused."""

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
        try:
            [actual] = run(model, feeds, target)
        except qkit.Error as error:
            if target == "amx" and "cannot run target" in str(error):
                pytest.skip("the system does not let this process use the matrix registers")
            raise
        assert_same(actual, run(model, feeds, "reference")[0])
    else:
        with pytest.raises(qkit.Error, match=f"this CPU cannot run target '{target}'; use 'cpu'"):
            qkit.Session(model, target)


@pytest.mark.parametrize("target", PORTABLE)
def test_any_host_runs_the_schedules_that_a_target_chooses(rng, write_mlir, target):
    text, _ = mixed_network(rng)
    flags = "--portable", f"--target={target}", "--threads=2", "--input=3x9x17x3", "--check"
    assert "same bytes" in call("qkit-run", write_mlir(text), *flags)


def test_cpu_is_the_best_target_that_has_run_on_hardware(rng, write_mlir, monkeypatch):
    monkeypatch.delenv(hosts.VARIABLE)
    ranked = ["avx512-vnni", "avx512", "avx2", "neon-i8mm", "neon-dot"]
    best = next((target for target in ranked if target in hosts.NATIVE), "generic")
    assert qkit.Session(write_mlir(mixed_network(rng)[0])).target == best


def test_the_environment_may_say_what_cpu_is(rng, load_mlir, monkeypatch):
    model = load_mlir(mixed_network(rng)[0])
    monkeypatch.setenv(hosts.VARIABLE, "generic")
    assert qkit.Session(model).target == "generic"
    for name in ["cuda", "avx3"]:
        monkeypatch.setenv(hosts.VARIABLE, name)
        with pytest.raises(qkit.Error, match=f"{hosts.VARIABLE} is '{name}', which is not"):
            qkit.Session(model)
