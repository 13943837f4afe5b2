"""Sessions on cuda beside the real arrays and streams of PyTorch and CuPy."""

import os

import numpy as np
import pytest

import qkit
from support import gpus
from support.checks import assert_same, run
from support.graphs import Graph, floats, single_op
from support.networks import small_residual

# Some milliseconds, which is far longer than the host takes to queue the work behind them.
DELAY_CYCLES = 20_000_000


class Torch:
    def __init__(self):
        self.module = pytest.importorskip("torch")
        if not self.module.cuda.is_available():
            pytest.skip("this PyTorch has no CUDA")
        self.share, self.using = self.module.from_dlpack, self.module.cuda.stream
        self.new_stream = self.module.cuda.Stream

    def upload(self, array):
        return self.module.tensor(array, device="cuda")

    def download(self, array):
        return array.cpu().numpy()

    def delay(self):
        self.module.cuda._sleep(DELAY_CYCLES)


class CuPy:
    def __init__(self):
        self.module = pytest.importorskip("cupy")
        self.share, self.upload = self.module.from_dlpack, self.module.asarray
        self.download = self.module.asnumpy
        self._wait = self.module.RawKernel(
            f"""extern "C" __global__ void spin() {{
              for (long long start = clock64(); clock64() - start < {DELAY_CYCLES};) {{}}
            }}""",
            "spin",
        )

    def new_stream(self):
        return self.module.cuda.Stream(non_blocking=True)

    def using(self, stream):
        return stream

    def delay(self):
        self._wait((1,), (1,), ())


@pytest.fixture(scope="module", autouse=True)
def real_gpu():
    if gpus.is_emulator(os.environ[gpus.VARIABLE]):
        pytest.skip("PyTorch and CuPy need a real GPU, and there is only the emulator")


@pytest.fixture(scope="module", params=[Torch, CuPy])
def library(request):
    return request.param()


class Network:
    """A session that has compiled, since setting up would wait for the device and hide a race."""

    def __init__(self, rng):
        model = qkit.load(small_residual(rng))
        self.x = floats(rng, 4, 3, 8, 8)
        (self.logits,) = run(model, {"x": self.x}, "reference")
        self.session = qkit.Session(model, "cuda")
        self.run(qkit.DeviceArray(self.x * 0)).numpy()

    def run(self, x, y=None, stream=None):
        outputs = None if y is None else {"logits": y}
        return self.session.run_on_device(None, {"x": x}, outputs=outputs, stream=stream)[0]


@pytest.fixture
def network(rng):
    return Network(rng)


def fill_late(library, x, values):
    """Queues on the current stream a copy that anything out of order would miss."""
    library.delay()
    x[...] = values


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int8, np.uint8, np.int32, np.int64])
def test_a_device_array_is_shared_and_outlives_its_name(library, dtype):
    values = np.arange(6, dtype=dtype).reshape(2, 3)
    own = qkit.DeviceArray(values)
    shared = library.share(own)
    shared += 1
    assert_same(library.download(shared), values + 1)
    assert_same(own.numpy(), values + 1)
    del own
    assert_same(library.download(shared), values + 1)


def test_inputs_and_outputs(library, network):
    x, y = library.upload(network.x), library.upload(network.logits * 0)
    assert_same(network.session.run(None, {"x": x})[0], network.logits)
    assert_same(library.download(library.share(network.run(x))), network.logits)
    assert network.run(x, y) is y
    assert_same(library.download(y), network.logits)


def test_slices_off_alignment(library, network):
    x = library.upload(np.append(np.float32(0), network.x))[1:].reshape(network.x.shape)
    room = library.upload(np.ones(network.logits.size + 2, np.float32))
    network.run(x, room[1:-1].reshape(network.logits.shape))
    assert_same(library.download(room), np.pad(network.logits.ravel(), 1, constant_values=1))


def test_a_run_is_in_order_on_the_current_stream(library, network):
    with library.using(stream := library.new_stream()):
        values, x, y = map(library.upload, (network.x, network.x * 0, network.logits * 0))
        fill_late(library, x, values)
        network.run(x, y, stream)
        x[...] = 0
        assert_same(library.download(y + y), network.logits * 2)


@pytest.mark.parametrize("is_default", [False, True])
def test_an_input_from_another_stream(library, network, is_default):
    y = qkit.DeviceArray(network.logits * 0)
    stream = None if is_default else library.new_stream()
    with library.using(library.new_stream()):
        values, x = map(library.upload, (network.x, network.x * 0))
        fill_late(library, x, values)
        assert_same(network.run(x, y, stream).numpy(), network.logits)


def test_a_result_goes_on_to_another_stream(library, network):
    x, y = qkit.DeviceArray(network.x), qkit.DeviceArray(network.logits * 0)
    writer, reader = library.new_stream(), library.new_stream()
    with library.using(writer):
        library.delay()
    network.run(x, y, writer)
    with library.using(reader):
        assert_same(library.download(library.share(y)), network.logits)


def test_a_wrong_index_spoils_nothing(library, rng):
    graph, table = Graph(), floats(rng, 10, 4)
    model = graph.model(graph.op("Gather", table, graph.input("x", ["N"], np.int64)))
    session = qkit.Session(model, "cuda")
    with pytest.raises(qkit.Error, match="index 10 at position 1"):
        session.run_on_device(None, {"x": library.upload(np.int64([0, 10]))})
    (rows,) = session.run_on_device(None, {"x": library.upload(np.int64([9, 0]))})
    assert_same(library.download(library.share(rows)), table[[9, 0]])


def test_wrong_arrays(library, rng):
    x = floats(rng, 3, 3)
    session = qkit.Session(single_op("Relu", x), "cuda")
    with pytest.raises(qkit.Error, match="contiguous"):
        session.run_on_device(None, {"x": library.upload(x).T})
    with pytest.raises(qkit.Error, match=r"float32.*float16"):
        session.run_on_device(None, {"x": library.upload(np.float16(x))})


def test_tensors_that_pytorch_cannot_share(network):
    x = Torch().upload(network.x)
    with pytest.raises(qkit.Error, match="is on the CPU"):
        network.run(x.cpu())
    with pytest.raises(qkit.Error, match="cannot be shared through DLPack"):
        network.run(x.requires_grad_())


def test_a_run_in_a_graph_of_pytorchs(network):
    torch = Torch()
    x, y = torch.upload(network.x * 0), torch.upload(network.logits * 0)
    with torch.module.cuda.graph(graph := torch.module.cuda.CUDAGraph()):
        doubled = network.run(x * 2, y, torch.module.cuda.current_stream()) * 2
    x.copy_(torch.upload(network.x / 2))
    graph.replay()
    assert_same(torch.download(doubled), network.logits * 2)


def test_from_pytorch_through_qkit_to_cupy(network):
    torch, cupy = Torch(), CuPy()
    y = cupy.upload(network.logits * 0)
    with torch.using(torch.new_stream()), cupy.new_stream() as stream:
        values, x = map(torch.upload, (network.x, network.x * 0))
        fill_late(torch, x, values)
        network.run(x, y, stream)
        assert_same(cupy.download(y), network.logits)
