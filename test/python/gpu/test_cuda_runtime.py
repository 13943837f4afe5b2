"""What qkit asks of the CUDA driver, and how it bears a refusal. These always use the emulator."""

import gc
import re
import subprocess
import sys
from collections import Counter
from functools import partial

import numpy as np
import pytest

import qkit
from qkit import DeviceArray, Table
from support import gpus, table_oracle
from support.checks import assert_same, run
from support.foreign_arrays import ForeignArray
from support.graphs import floats, single_op
from support.networks import small_residual

X = np.float32([[1, -2, 3], [-4, 5, -6]])
RELU = qkit.load(single_op("Relu", X))
UPLOAD, LAUNCH, DOWNLOAD = "cuMemcpyHtoDAsync", "cuGraphLaunch", "cuMemcpyDtoHAsync"

pytestmark = pytest.mark.usefixtures("mock")


@pytest.fixture
def residual(rng):
    return qkit.load(small_residual(rng))


def names(calls):
    return [call.name for call in calls]


def copied_bytes(calls):
    return sum(call.bytes for call in calls if call.name.startswith("cuMemcpyHtoD"))


def assert_works(target):
    assert_same(run(RELU, {"x": X}, target)[0], X.clip(0))


def test_a_network_never_leaves_the_gpu(rng, residual, record):
    assert residual.int8_share == 1
    session = qkit.Session(residual, "cuda")
    session.run(None, {"x": floats(rng, 2, 3, 8, 8)})

    feeds, results = {"x": floats(rng, 2, 3, 8, 8)}, []
    calls = record(lambda: results.extend(session.run(None, feeds)))
    assert names(calls) == [UPLOAD, LAUNCH, DOWNLOAD, "cuStreamSynchronize"]
    assert_same(results[0], run(residual, feeds, "reference")[0])
    assert len(np.unique(results[0])) == results[0].size


def test_many_arrays_make_one_upload_and_one_download(load_mlir, record):
    model = load_mlir("""
        !x = tensor<2x3xf32>
        func.func @model(%a: !x, %b: !x) -> (!x, !x) {
          %0 = qkit.add %a, %b : (!x, !x) -> !x
          %1 = qkit.mul %a, %b : (!x, !x) -> !x
          return %0, %1 : !x, !x
        }""")
    session, feeds = qkit.Session(model, "cuda"), {"input0": X, "input1": X}
    session.run(None, feeds)
    calls = record(session.run, None, feeds)
    assert names(calls) == [UPLOAD, LAUNCH, DOWNLOAD, "cuStreamSynchronize"]


def test_the_order_of_a_sessions_life(record):
    assert_works("cuda")
    order = names(record(assert_works, "cuda"))
    assert order[-1] == "cuDevicePrimaryCtxRelease"
    milestones = [
        "cuInit",
        "cuDevicePrimaryCtxRetain",
        "cuModuleLoadDataEx",
        "cuGraphInstantiateWithFlags",
        LAUNCH,
        "cuGraphExecDestroy",
        "cuModuleUnload",
        "cuDevicePrimaryCtxRelease",
    ]
    assert [name for name in order if name in milestones] == milestones


def test_the_context_outlives_the_sessions(mock):
    assert_works("cuda")
    assert mock.live() == {"context": 1}


def test_arrays_on_the_gpu_cost_only_a_launch(rng, residual, record):
    session, x = qkit.Session(residual, "cuda"), floats(rng, 2, 3, 8, 8)
    feeds, outputs = {"x": ForeignArray(x)}, {"logits": ForeignArray(floats(rng, 2, 10))}
    with gpus.new_stream() as stream:
        session.run_on_device(None, feeds, outputs=outputs, stream=stream)
        calls = record(session.run_on_device, None, feeds, outputs=outputs, stream=stream)
    assert names(calls) == ["cuStreamWaitEvent", LAUNCH, "cuEventRecord", "cuStreamWaitEvent"]
    # The last makes later frees follow the run.
    assert [call.stream == stream for call in calls] == [True, True, True, False]
    assert_same(outputs["logits"].numpy(), run(residual, {"x": x}, "reference")[0])


@pytest.mark.parametrize("target", ["cuda", "cuda-sm90"])
def test_new_addresses_and_sizes_only_patch_the_graph(rng, residual, record, target):
    session = qkit.Session(residual, target)
    x = floats(rng, 4, 3, 8, 8)
    first, second = DeviceArray(x), DeviceArray(x[:3])
    session.run(None, {"x": first})
    counts = Counter(names(record(session.run, None, {"x": second})))
    assert counts.pop("cuGraphExecKernelNodeSetParams") == counts.pop("cuModuleGetFunction")
    for name in "cuFuncSetAttribute", "cuOccupancyMaxActiveBlocksPerMultiprocessor":
        del counts[name]
    del counts["cuTensorMapEncodeTiled"], counts["cuTensorMapEncodeIm2col"]
    # The end of the input's loan makes its later free follow the run.
    assert counts.pop("cuEventRecord") == counts.pop("cuStreamWaitEvent") == 1
    assert counts == {LAUNCH: 1, DOWNLOAD: 1, "cuStreamSynchronize": 1}


def test_on_hopper_each_kernel_may_start_before_the_last_one_ends(rng, residual, record):
    feeds = {"x": floats(rng, 2, 3, 8, 8)}
    counts = Counter(names(record(run, residual, feeds, "cuda-sm90")))
    assert counts["cuGraphAddDependencies"] == counts["cuGraphAddKernelNode"] - 1 > 0
    assert "cuGraphAddDependencies" not in names(record(run, residual, feeds, "cuda"))


@pytest.mark.parametrize(
    ("control", "arguments"),
    [("set_compute_capability", each) for each in [(8, 0), (8, 6), (10, 0)]]
    + [("set_driver_version", [12030])],
)
def test_other_machines_run_cuda_but_not_hoppers_target(rng, mock, residual, control, arguments):
    getattr(mock, control)(*arguments)
    feeds = {"x": floats(rng, 2, 3, 8, 8)}
    assert_same(run(residual, feeds, "cuda")[0], run(residual, feeds, "reference")[0])
    with pytest.raises(
        qkit.Error, match=r"needs compute capability 9\.0 and a driver for CUDA 12\.4"
    ):
        qkit.Session(residual, "cuda-sm90")


@pytest.mark.parametrize(
    ("writer", "reader", "waits"),
    [
        ("own", "own", False),
        ("own", -1, False),
        ("own", None, True),
        ("own", 1, True),
        (None, None, False),
        (0, 1, False),
        (None, "own", True),
        (2, 2, True),  # The reader may be another thread, whose stream 2 is another stream.
    ],
)
def test_a_device_array_waits_only_for_another_stream(record, writer, reader, waits):
    session, x = qkit.Session(RELU, "cuda"), DeviceArray(X)
    with gpus.new_stream() as own:
        writer, reader = (own if stream == "own" else stream for stream in (writer, reader))
        [y] = session.run_on_device(None, {"x": x}, stream=writer)
        capsules = []
        calls = record(lambda: capsules.append(y.__dlpack__(stream=reader)))
        assert names(calls) == (["cuEventRecord", "cuStreamWaitEvent"] if waits else [])
        capsules.clear()


def test_a_capsule_keeps_the_memory_alive(mock):
    capsule = DeviceArray(X).__dlpack__()
    assert mock.count_live("device_memory") == 1
    del capsule
    assert mock.held() == {}


def test_many_runs_take_no_more_resources(rng, mock, residual):
    session, x = qkit.Session(residual, "cuda"), floats(rng, 4, 3, 8, 8)

    def use():
        for size in 4, 1, 3:
            session.run(None, {"x": x[:size]})
            session.run_on_device(None, {"x": DeviceArray(x[:size])})
        return mock.held(), mock.count_live("device_bytes")

    assert use() == use() == use()


def test_a_table_is_uploaded_once(rng, record):
    table = Table.quantize(floats(rng, 2000, 16))
    other = Table.plain(floats(rng, 2000, 8))
    assert copied_bytes(record(table.reduce, [[0, 1]], target="cuda")) >= table.nbytes

    def use_both():
        Table.reduce_many([other, table], [[[3]], [[4]]], target="cuda")
        table.reduce([5], [1], mode="mean", target="cuda")
        table.dequantize(target="cuda")

    assert other.nbytes <= copied_bytes(record(use_both)) < other.nbytes + table.nbytes
    assert copied_bytes(record(use_both)) < 1000


def test_a_table_that_is_changed_is_uploaded_again(rng):
    table = Table.quantize(floats(rng, 5, 16))
    before = table.reduce([0], [1], target="cuda")
    table.packed[0] = table.packed[1]
    after = table.reduce([0], [1], target="cuda")
    assert_same(after, table_oracle.reduce(table, np.int64([1]), np.int64([1])))
    assert (after != before).any()


def use_the_host_arrays():
    assert_works("cuda")


def use_arrays_on_the_gpu():
    session = qkit.Session(RELU, "cuda")
    for offset in 0, 1:
        x = ForeignArray(X, offset)
        [y] = session.run_on_device(None, {"x": x}, stream=2)
        assert_same(session.run(None, {"x": y})[0], X.clip(0))
        assert_same(y.numpy(), X.clip(0))


# Calls that let go of something, or prepare that. Nobody can be told of their failure, and the mock
# then keeps the resource.
CLEANUP = "Free|Destroy|Unload|Release|Current|CaptureMode|EventRecord|WaitEvent|Synchronize"


def reports_failure(use, name):
    try:
        use()
    except qkit.Error as error:
        message = str(error)
    else:
        assert re.search(CLEANUP, name)
        return False
    assert re.search(f"{name}(_v2)? failed with CUDA_ERROR_UNKNOWN", message)
    return True


@pytest.mark.parametrize("use", [use_the_host_arrays, use_arrays_on_the_gpu])
def test_a_failure_of_each_call_in_turn(mock, use):
    use()  # The first use of all also retains the context for good.
    mock.clear_calls()
    use()
    sequence = names(mock.calls())
    assert LAUNCH in sequence
    for position, name in enumerate(sequence):
        mock.fail_call(skip=position)
        if not reports_failure(use, name):
            assert not mock.is_failure_pending()
            mock.reset()
            use()
            continue
        assert mock.held() == {}, f"after a failure of call {position}, {name}"
        assert_works("cpu")
        use_the_host_arrays()


@pytest.mark.parametrize("earlier_runs", [0, 1])
def test_a_session_outlives_a_failure_of_each_call_of_a_run(mock, earlier_runs):
    def start():
        session = qkit.Session(RELU, "cuda")
        for _ in range(earlier_runs):
            session.run(None, {"x": -X})
        mock.clear_calls()
        return session

    session = start()
    session.run(None, {"x": 2 * X})
    sequence = names(mock.calls())
    assert LAUNCH in sequence
    for position, name in enumerate(sequence):
        session = start()
        mock.fail_call(skip=position)
        if name != "cuCtxPopCurrent":
            reports_failure(partial(session.run, None, {"x": 2 * X}), name)
        mock.fail_call(code=0)
        assert_same(session.run(None, {"x": X})[0], X.clip(0))
    del session
    mock.reset()  # A free that has failed leaves its memory alive.


@pytest.mark.parametrize(
    ("control", "arguments", "message"),
    [
        ("set_device_count", [0], "finds no GPU"),
        ("set_driver_version", [11080], r"is for CUDA 11\.8, but qkit needs 12\.0"),
        ("set_compute_capability", [7, 5], r"compute capability 7\.5, but qkit needs 8\.0"),
        ("set_memory_size", [16], "not enough GPU memory"),
    ],
)
def test_an_unsuitable_machine(mock, control, arguments, message):
    getattr(mock, control)(*arguments)
    for use in use_the_host_arrays, lambda: DeviceArray(X):
        with pytest.raises(qkit.Error, match=message):
            use()
    gc.collect()
    assert mock.held() == {}
    assert_works("cpu")
    mock.restore_defaults()
    assert_works("cuda")


@pytest.mark.parametrize(
    ("library", "message"),
    [("absent.so", r"no NVIDIA driver \(absent\.so"), ("libm.so.6", "the NVIDIA driver lacks cu")],
)
def test_no_driver(monkeypatch, library, message):
    with monkeypatch.context() as patch:
        patch.setenv(gpus.VARIABLE, library)
        with pytest.raises(qkit.Error, match=message):
            qkit.Session(RELU, "cuda")
        assert_works("cpu")
    assert_works("cuda")


def test_too_little_memory_for_one_batch(rng, mock, residual):
    session, x = qkit.Session(residual, "cuda"), floats(rng, 1000, 3, 8, 8)
    mock.set_memory_size(x.nbytes // 2)
    with pytest.raises(qkit.Error, match="not enough GPU memory"):
        session.run(None, {"x": x})
    assert_same(session.run(None, {"x": x[:1]})[0], run(residual, {"x": x[:1]}, "reference")[0])


def test_the_cpu_needs_no_driver(record):
    assert record(assert_works, "cpu") == []


def test_a_process_may_end_with_work_in_flight(tmp_path):
    RELU.save(tmp_path / "relu.qkit")
    script = """if True:
        import sys, numpy, qkit
        session = qkit.Session(sys.argv[1], "cuda")
        results = session.run_on_device(None, {"x": numpy.ones((2, 3), "float32")})
        table = qkit.Table.plain([[1.0]])
        table.reduce([[0]], target="cuda")
    """
    command = [sys.executable, "-c", script, tmp_path / "relu.qkit"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr) == (0, "")
