"""The kernels of whole networks waste no sector and have no bank conflict, by the emulator."""

import pytest

import qkit
from bench.gpu import counters
from qkit._check_models import CASES
from support import networks
from support.checks import PLAIN
from support.graphs import floats


def classifier(build):
    def make(rng):
        x = floats(rng, 1, *networks.IMAGE)
        return qkit.quantize(build(rng), x, **PLAIN), {"x": x}

    return make


MODELS = {
    "resnet18": classifier(networks.resnet18),
    "mobilenet_v2": classifier(networks.mobilenet_v2),
    "attention": CASES["attention"],
}


@pytest.mark.usefixtures("mock")
@pytest.mark.parametrize("name", MODELS)
def test_no_kernel_wastes_memory_traffic(rng, name):
    model, feed = MODELS[name](rng)
    session = qkit.Session(model, "cuda")
    kernels = counters.count(lambda: session.run(None, feed))
    traffic = sum(each.fields["sectors"] for each in kernels.values())
    assert sum(each.kinds["matrix"] for each in kernels.values()) > 0
    for kernel, each in kernels.items():
        assert each.fields["bank_conflicts"] == 0, kernel
        assert each.sector_use >= 0.75 or each.fields["sectors"] < traffic / 100, kernel
