"""The emulator's driver API: its rules, its lateness and its controls."""

from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_void_p

import numpy as np
import pytest

from support import emulator
from support.emulator import Call, DriverError, NodeParameters, call, create

pytestmark = pytest.mark.skipif(not emulator.LIBRARY.exists(), reason="the emulator is not built")

# Appends a decimal digit to a number in memory, which so records the order of launches.
APPEND = """
.version 7.1
.target sm_80
.address_size 64
.entry append(.param .u64 number, .param .u32 digit) {
  .reg .b32 %r<2>; .reg .b64 %address;
  ld.param.u64 %address, [number]; ld.param.u32 %r1, [digit];
  ld.u32 %r0, [%address]; mad.lo.u32 %r0, %r0, 10, %r1; st.u32 [%address], %r0;
}
"""


class Digits:
    def __init__(self):
        self.module = emulator.load_module(APPEND)
        self.function = emulator.get_function(self.module, "append")
        self.address = emulator.upload(np.zeros(1, np.uint32))

    def append(self, digit, stream=0):
        emulator.launch(self.function, [self.address, digit], block=(1, 1, 1), stream=stream)

    def node(self, digit):
        arguments = emulator.pack_arguments([self.address, digit])
        return byref(NodeParameters(self.function, (1, 1, 1, 1, 1, 1, 0), arguments))

    def add_node(self, graph, digit, after=()):
        dependencies = (c_void_p * len(after))(*after)
        return create("cuGraphAddKernelNode_v2", graph, dependencies, len(after), self.node(digit))

    def read(self, stream=0):
        return emulator.download(self.address, 1, np.uint32, stream).item()


@pytest.fixture(autouse=True)
def fresh_driver(monkeypatch, tmp_path):
    """Loads a copy of the library, so that no other test's handles are reset."""
    copy = tmp_path / emulator.LIBRARY.name
    copy.write_bytes(emulator.LIBRARY.read_bytes())
    monkeypatch.setattr(emulator, "LIBRARY", copy)
    emulator.library.cache_clear()
    yield
    emulator.library.cache_clear()


@pytest.fixture
def digits():
    with emulator.context():
        yield Digits()


def fails(message):
    return pytest.raises(DriverError, match=message)


def test_calls_need_init_and_a_context():
    with fails("NOT_INITIALIZED"):
        create("cuDeviceGetCount")
    call("cuInit", 0)
    with fails("INVALID_CONTEXT"):
        emulator.allocate(4)
    with fails("INVALID_CONTEXT"):
        call("cuDevicePrimaryCtxRelease_v2", 0)
    with emulator.context(), ThreadPoolExecutor() as pool, fails("INVALID_CONTEXT"):
        pool.submit(emulator.allocate, 4).result()


def test_misuse_of_memory(digits):
    with fails("INVALID_VALUE"):
        emulator.allocate(0)
    with fails("outside any live allocation"):
        emulator.write(digits.address, np.zeros(5, np.uint8))
    with fails("device address"):
        call("cuMemcpyHtoDAsync_v2", digits.address, digits.address, 4, 0)
    emulator.free(digits.address)
    with fails("no such allocation"):
        emulator.free(digits.address)


def test_stale_handles(digits):
    stream = emulator.create_stream()
    emulator.destroy_stream(stream)
    with fails("INVALID_HANDLE"):
        emulator.synchronize(stream)
    call("cuModuleUnload", digits.module)
    with fails("INVALID_HANDLE"):
        digits.append(1)


@pytest.mark.usefixtures("digits")
def test_fresh_memory_holds_garbage():
    assert len(set(emulator.download(emulator.allocate(64), 16, np.uint32))) == 16


def test_pinned_memory_is_read_and_written_late(digits):
    source, target = (emulator.allocate_pinned(4).view(np.uint32) for _ in range(2))
    source[0] = target[0] = 1
    emulator.write(digits.address, source)
    call("cuMemcpyDtoHAsync_v2", target.ctypes.data, digits.address, 4, 0)
    source[0] = 2
    assert target[0] == 1
    with fails("ILLEGAL_STATE"):
        call("cuMemFreeHost", source.ctypes.data)
    emulator.synchronize()
    assert target[0] == 2


def test_pageable_memory_is_read_at_once(digits):
    source = np.uint32([1])
    emulator.write(digits.address, source)
    source[0] = 2
    assert digits.read() == 1


def test_queued_work_holds_its_resources(digits):
    digits.append(1)
    with fails("ILLEGAL_STATE"):
        emulator.free(digits.address)
    with fails("ILLEGAL_STATE"):
        call("cuModuleUnload", digits.module)
    assert digits.read() == 1


@pytest.mark.parametrize(("waits", "expected"), [(False, 21), (True, 12)])
def test_only_events_order_streams(digits, waits, expected):
    first, second = emulator.create_stream(), emulator.PER_THREAD_STREAM
    event = create("cuEventCreate", 0)
    digits.append(1, first)
    call("cuEventRecord", event, first)
    if waits:
        call("cuStreamWaitEvent", second, event, 0)
    digits.append(2, second)
    call("cuCtxSynchronize")
    assert digits.read() == expected


def test_legacy_stream_is_ordered_with_blocking_ones(digits):
    digits.append(9, emulator.create_stream())
    digits.append(1, emulator.create_stream(blocking=True))
    digits.append(2, emulator.LEGACY_STREAM)
    digits.append(3, emulator.PER_THREAD_STREAM)
    assert digits.read(emulator.PER_THREAD_STREAM) == 123


@pytest.mark.usefixtures("digits")
def test_elapsed_time_needs_a_wait():
    events = [create("cuEventCreate", 0) for _ in range(2)]
    for event in events:
        call("cuEventRecord", event, 0)
    with fails("NOT_READY"):
        create("cuEventElapsedTime", *events)
    call("cuEventSynchronize", events[1])
    create("cuEventElapsedTime", *events)


@pytest.mark.parametrize(("depends", "expected"), [(False, 21), (True, 12)])
def test_only_dependencies_order_nodes(digits, depends, expected):
    graph = create("cuGraphCreate", 0)
    first = digits.add_node(graph, 1)
    digits.add_node(graph, 2, after=[first] if depends else [])
    call("cuGraphLaunch", create("cuGraphInstantiateWithFlags", graph, 0), 0)
    assert digits.read() == expected


def test_new_parameters_affect_only_later_launches(digits):
    graph = create("cuGraphCreate", 0)
    node = digits.add_node(graph, 1)
    executable = create("cuGraphInstantiateWithFlags", graph, 0)
    call("cuGraphLaunch", executable, emulator.create_stream())
    call("cuGraphExecKernelNodeSetParams_v2", executable, node, digits.node(2))
    call("cuGraphLaunch", executable, 0)
    call("cuGraphDestroy", graph)
    with fails("graph is not alive"):
        call("cuGraphExecKernelNodeSetParams_v2", executable, node, digits.node(3))
    call("cuGraphExecDestroy", executable)
    assert digits.read() == 12


def test_fault_sticks_until_the_last_release():
    with emulator.context():
        emulator.launch(Digits().function, [0, 1])
        for attempt in emulator.synchronize, emulator.create_stream:
            with fails("ILLEGAL_ADDRESS: kernel append"):
                attempt()
    with emulator.context():
        assert Digits().read() == 0


def test_threads_share_a_context():
    def count(digit):
        with emulator.context():
            digits = Digits()
            for _ in range(5):
                digits.append(digit, emulator.PER_THREAD_STREAM)
            return digits.read(emulator.PER_THREAD_STREAM)

    with emulator.context(), ThreadPoolExecutor(4) as pool:
        assert list(pool.map(count, range(10))) == [11111 * digit for digit in range(10)]


def test_release_does_not_hide_leaks():
    with emulator.context():
        Digits()
    assert emulator.live() == {"device_memory": 1, "module": 1}
    emulator.reset()
    assert emulator.live() == {}


def test_log_and_planned_failure(digits):
    emulator.clear_calls()
    emulator.fail_call("cuMemAlloc", skip=1, code=emulator.OUT_OF_MEMORY)
    emulator.allocate(8)
    emulator.write(digits.address, np.uint16([0]), emulator.PER_THREAD_STREAM)
    assert emulator.is_failure_pending()
    with fails("OUT_OF_MEMORY"):
        emulator.allocate(9)
    emulator.allocate(10)
    assert emulator.calls() == [
        Call("cuMemAlloc", 8),
        Call("cuMemcpyHtoDAsync", 2, emulator.PER_THREAD_STREAM),
        Call("cuMemAlloc", 9),
        Call("cuMemAlloc", 10),
    ]


@pytest.mark.parametrize(
    ("setter", "values", "error"),
    [
        (emulator.set_device_count, [0], "NO_DEVICE"),
        (emulator.set_compute_capability, [7, 5], "older than sm_80"),
        (emulator.set_driver_version, [11000], "UNSUPPORTED_PTX_VERSION"),
        (emulator.set_memory_size, [3], "OUT_OF_MEMORY"),
    ],
)
def test_lesser_machine(setter, values, error):
    setter(*values)
    with fails(error), emulator.context():
        Digits()
