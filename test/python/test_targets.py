"""A target runs if the system says that the CPU has its instructions, and is otherwise refused."""

from pathlib import Path

import numpy as np
import pytest
from checks import assert_same, run
from network_texts import Network
from plans import PORTABLE, assert_like_interpreter

import qkit

AVX2 = {"avx2", "f16c", "fma"}
AVX512 = AVX2 | {"avx512bw", "avx512dq", "avx512vl", "avx512_vnni", "avx512_vpopcntdq"}
# As Linux names them.
FEATURES = {
    "avx2": AVX2,
    "avx-vnni": AVX2 | {"avx_vnni"},
    "avx512-vnni": AVX512,
    "amx": AVX512 | {"amx_int8"},
    "neon-dot": {"asimddp"},
    "neon-i8mm": {"asimddp", "i8mm"},
}


def mixed_network(rng):
    network = Network(rng)
    x = network.conv(network.quantize(network.input(9, 17, 3, dtype=np.float32)), 70, (3, 3))
    x = network.conv(network.depthwise(network.conv(x, 40, (3, 3))), 70, residual=x)
    x = network.conv(network.pool("max_pool", x, (3, 3), (2, 2)), 9, as_floats=True)
    return network.text(network.softmax(network.matmul(x, 21))), network.feeds(3)


@pytest.mark.parametrize("target", FEATURES)
def test_a_target_runs_or_is_refused(rng, load_mlir, target):
    text, feeds = mixed_network(rng)
    model = load_mlir(text)
    if FEATURES[target] <= set(Path("/proc/cpuinfo").read_text().split()):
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
    text, feeds = mixed_network(rng)
    assert_like_interpreter(write_mlir(text), feeds, target, threads=[2])
