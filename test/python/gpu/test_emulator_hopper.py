"""What the emulator knows of Hopper: what it computes, and that each of its checks can fail."""

import subprocess
from contextlib import ExitStack, nullcontext
from ctypes import byref, c_uint8, c_void_p

import numpy as np
import pytest

from support import emulator
from support.emulator import call, create

pytestmark = pytest.mark.skipif(not emulator.LIBRARY.exists(), reason="the emulator is not built")

# %mine and %slot are the thread's own 16 bytes of `data` and of `tile`. Only thread 0 is %first,
# and only its warp is %early.
KERNEL = """\
.version {version}
.target {target}
.address_size 64
.extern .shared .align 1024 .b8 tile[];
.visible .entry test(.param .u64 data)
.maxntid 256
.minnctapersm 1
{{
  .shared .align 8 .b64 full; .shared .align 8 .b64 empty;
  .reg .pred %p, %first, %early; .reg .b32 %r<8>, %s<128>; .reg .b64 %d<4>;
  .reg .b32 %thread, %tile, %slot; .reg .b64 %data, %mine, %a, %b;
  ld.param.u64 %data, [data]; mov.u32 %thread, %tid.x; mad.wide.u32 %mine, %thread, 16, %data;
  mov.u32 %tile, tile; mad.lo.u32 %slot, %thread, 16, %tile;
  setp.eq.u32 %first, %thread, 0; setp.lt.u32 %early, %thread, 32;
  {body}
  ret;
}}
"""
MAX_DYNAMIC_SHARED, CARVEOUT = 8, 9
MULTIPROCESSOR_COUNT = 16


def module_text(body, target="sm_90a", version="8.6"):
    return KERNEL.format(body=body, target=target, version=version)


def fails(message):
    return pytest.raises(emulator.DriverError, match=message)


@pytest.fixture(autouse=True)
def cleanup():
    with emulator.context(), ExitStack() as stack:
        yield stack
        emulator.restore_defaults()


@pytest.fixture
def assembles(tmp_path):
    """Returns whether ptxas accepts a module, or None without ptxas."""

    def assembles(ptx, target="sm_90a"):
        if not (ptxas := emulator.find_ptxas()):
            return None
        (tmp_path / "test.ptx").write_text(ptx)
        command = [ptxas, f"-arch={target}", "test.ptx"]
        return subprocess.run(command, cwd=tmp_path, check=False).returncode == 0

    return assembles


@pytest.fixture
def load(assembles, cleanup):
    def load(body, target="sm_90a"):
        ptx = module_text(body, target)
        assert assembles(ptx, target) is not False
        module = emulator.load_module(ptx)
        cleanup.callback(call, "cuModuleUnload", module)
        return emulator.get_function(module, "test")

    return load


@pytest.fixture
def upload(cleanup):
    def upload(data):
        address = emulator.upload(data)
        cleanup.callback(emulator.free, address)
        return address

    return upload


@pytest.fixture
def run(load, upload):
    """Runs a kernel, and returns `data` afterwards."""

    def run(body, data=None, *, threads=128, blocks=1):
        data = np.ones((256, 4), np.int32) if data is None else data
        address = upload(data)
        shapes = {"grid": (blocks, 1, 1), "block": (threads, 1, 1)}
        emulator.launch(load(body), [address], shared=47 * 1024, **shapes)
        return emulator.download(address, data.shape, data.dtype)

    return run


# Modules.


def test_scopes_have_their_own_labels_and_registers(run):
    count = """{
      .reg .pred p; .reg .b32 %r1; mov.b32 %r1, 0;
      again: add.u32 %r0, %r0, 1; add.u32 %r1, %r1, 1; setp.lt.u32 p, %r1, 3; @p bra again;
      bra done; trap; done:
    }"""
    body = f"""
      mov.b32 %r0, 0; mov.b32 %r1, 9; {count} {count} {{ bra done; }} trap;
      done: st.v2.b32 [%mine], {{%r0, %r1}};
    """
    assert run(body)[0, :2].tolist() == [6, 9]


def test_dynamic_shared_memory_is_aligned(run):
    body = "mov.u32 %r0, full; st.v2.b32 [%mine], {%r0, %tile};"
    static, dynamic = run(body)[0, :2]
    assert dynamic > static
    assert dynamic % 1024 == 0


@pytest.mark.parametrize("capability", [(8, 9), (10, 0)])
def test_sm_90a_loads_only_on_hopper(capability):
    emulator.set_compute_capability(*capability)
    with fails("INVALID_PTX.*than sm_90"):
        emulator.load_module(module_text(""))


BARRIER = "bar.sync 0;"
PROXY = "fence.proxy.async.shared::cta;"
FENCE = "wgmma.fence.sync.aligned;"
COMMIT = "wgmma.commit_group.sync.aligned;"
GRID_WAIT = "griddepcontrol.wait;"


def registers(count):
    return "{" + ", ".join(f"%s{i}" for i in range(count)) + "}"


def multiply(columns=8, types="u8.s8", adds=1):
    kind = f"m64n{columns}k32.s32.{types}"
    return f"""{{
      .reg .pred p; setp.ne.b32 p, {adds}, 0;
      wgmma.mma_async.sync.aligned.{kind} {registers(columns // 2)}, %a, %b, p;
    }}"""


def bulk(size, to="%tile", source="%data", space="cluster"):
    kind = f"shared::{space}.global.mbarrier::complete_tx::bytes"
    return f"@%first cp.async.bulk.{kind} [{to}], [{source}], {size}, [full];"


def expect(size, state="_"):
    return f"@%first mbarrier.arrive.expect_tx.shared::cta.b64 {state}, [full], {size};"


def trade(way, count):
    return f"setmaxnreg.{way}.sync.aligned.u32 {count};"


@pytest.mark.parametrize(
    ("body", "target", "version", "cause"),
    [
        ("", "sm_90a", "7.8", "has no target sm_90a"),
        (FENCE, "sm_90", "8.0", "needs sm_90a"),
        (PROXY, "sm_80", "8.0", "needs sm_90"),
        (PROXY, "sm_90", "7.8", "needs PTX 8.0"),
        (GRID_WAIT, "sm_89", "8.0", "needs sm_90"),
        (expect(16), "sm_80", "8.0", "needs sm_90"),
        (bulk(16), "sm_80", "8.0", "needs sm_90"),
        (bulk(16, space="cta"), "sm_90a", "8.5", "needs PTX 8.6"),
        ("mbarrier.try_wait.parity.shared.b64 %p, [full], 0;", "sm_80", "8.0", "needs sm_90"),
        ("fence.mbarrier_init.release.cluster;", "sm_80", "8.0", "needs sm_90"),
        ("cvta.to.shared::cluster.u64 %d0, %d1;", "sm_80", "8.0", "needs sm_90"),
        ("max.u16x2 %r0, %r1, %r2;", "sm_80", "8.0", "needs sm_90"),
        ("elect.sync _|%p, -1;", "sm_80", "8.0", "needs sm_90"),
        (trade("dec", 24), "sm_90", "8.0", "needs sm_90a"),
        (trade("dec", 28), "sm_90a", "8.0", "cannot have 28 registers"),
        (multiply(40), "sm_90a", "8.0", "lacks a shape"),
        ("{ inner: } bra inner;", "sm_90a", "8.0", "unknown label inner"),
    ],
)
def test_refused_module(assembles, body, target, version, cause):
    ptx = module_text(body, target, version)
    assert not assembles(ptx, target)
    with fails(f"INVALID_PTX.*{cause}"):
        emulator.load_module(ptx)


# Instructions of one thread.

BINARY = "ld.v2.b32 {{%r0, %r1}}, [%mine]; {} %r0, %r0, %r1; st.b32 [%mine], %r0;"


@pytest.mark.parametrize(("name", "dtype"), [("u16x2", np.uint16), ("s16x2", np.int16)])
@pytest.mark.parametrize(
    ("opcode", "oracle"), [("add", np.add), ("min", np.minimum), ("max", np.maximum)]
)
def test_pairs(run, rng, opcode, oracle, name, dtype):
    data = rng.integers(0, 2**16, (128, 4, 2)).astype(dtype)
    result = run(BINARY.format(f"{opcode}.{name}"), data)
    np.testing.assert_array_equal(result[:, 0], oracle(data[:, 0], data[:, 1]))


def test_rectified_pairs(run, rng):
    data = rng.integers(-(2**15), 2**15, (128, 4, 2), np.int16)
    result = run(BINARY.format("min.s16x2.relu"), data)
    np.testing.assert_array_equal(result[:, 0], data[:, :2].min(1).clip(0))


@pytest.mark.parametrize(("name", "dtype"), [("u8", np.uint8), ("s8", np.int8)])
def test_saturating_pack(run, rng, name, dtype):
    data = rng.integers(-400, 400, (128, 4), np.int32)
    body = f"""
      ld.global.nc.v4.b32 {{%r0, %r1, %r2, %r3}}, [%mine];
      cvt.pack.sat.{name}.s32.b32 %r4, %r3, %r2, 0; cvt.pack.sat.{name}.s32.b32 %r4, %r1, %r0, %r4;
      st.b32 [%mine+2048], %r4;
    """
    result = run(body, np.concatenate([data, data]))[128:].view(dtype)[:, :4]
    np.testing.assert_array_equal(result, data.clip(np.iinfo(dtype).min, np.iinfo(dtype).max))


def test_prefetch_takes_any_address(run):
    body = """
      mov.b64 %d0, 3; prefetch.global.L2 [%d0]; prefetch.L2 [%d0]; prefetch.L1 [%mine+99999];
      ld.volatile.global.b32 %r0, [%mine]; add.u32 %r0, %r0, 1; st.b32 [%mine], %r0;
    """
    assert (run(body)[:128, 0] == 2).all()


@pytest.mark.parametrize(("start", "size", "cause"), [(8, 16, "aligned"), (0, 24, "of 16")])
def test_bulk_prefetch_takes_whole_chunks(run, start, size, cause):
    body = "mov.b32 %r0, {1}; cp.async.bulk.prefetch.L2.global [%data+{0}], %r0;"
    run(body.format(16, 32))
    with fails(cause):
        run(body.format(start, size))


# Instructions of a warp or a warpgroup.


def test_each_warp_elects_one_lane(run):
    body = "elect.sync %r0|%p, -1; selp.b32 %r1, 1, 0, %p; st.v2.b32 [%mine], {%r0, %r1};"
    for leaders, is_leader in run(body)[:128, :2].reshape(4, 32, 2).transpose(0, 2, 1):
        assert (is_leader == (np.arange(32) == leaders)).all()
        assert is_leader.sum() == 1


@pytest.mark.parametrize(
    ("kept", "wanted", "cause"),
    [(24, 232, None), (32, 232, "no warp gives up"), (24, 120, "wrong way from 128")],
)
def test_warpgroups_trade_registers(upload, cleanup, kept, wanted, cause):
    body = f"""
      setp.lt.u32 %p, %thread, 128; @%p bra consume;
      {trade("dec", kept)} ret; consume: {trade("inc", wanted)}
    """
    module = emulator.load_module(module_text(body).replace("ctapersm 1", "ctapersm 2"))
    cleanup.callback(call, "cuModuleUnload", module)
    with fails(cause) if cause else nullcontext():
        kernel = emulator.get_function(module, "test")
        emulator.launch(kernel, [upload(np.zeros(1))], block=(256, 1, 1))
        call("cuCtxSynchronize")


# mbarrier and bulk copies.

INIT = f"""
  @%first mbarrier.init.shared.b64 [full], 1; @%first mbarrier.init.shared::cta.b64 [empty], 128;
  fence.mbarrier_init.release.cluster; {BARRIER}
"""
ARRIVE = "@%first mbarrier.arrive.shared.b64 _, [full];"
RELEASE = "mbarrier.arrive.shared.b64 %d3, [empty];"
LOAD = "ld.shared.b32 %r0, [%slot];"
STORE = "st.shared.v4.b32 [%slot], {1, 1, 1, 1};"
# The last thread runs after the others, and from here on it is %first.
LAST = "setp.eq.u32 %first, %thread, 127;"
KEEP = "st.b32 [%mine], %r0;"


def wait(parity=0, mbarrier="full"):
    return f"""{{
      .reg .pred over;
      again: mbarrier.try_wait.parity.shared.b64 over, [{mbarrier}], {parity}, 1000;
      @over bra done; bra again; done:
    }}"""


def only(predicate, body):
    return f"{{ @!{predicate} bra skip; {body} skip: }}"


@pytest.mark.parametrize(
    "copy",
    [
        expect(2048) + bulk(2048) + wait(),
        bulk(2048, space="cta") + expect(2048, "%d0") + wait(),
        expect(2048) + bulk(48) + bulk(2000, "%tile+48", "%data+48") + wait(),
        expect(2048) + bulk(2048) + only("%first", wait()) + BARRIER,
        "@%first mbarrier.expect_tx.shared.b64 [full], 2048;" + bulk(2048) + ARRIVE + wait(),
        # A cast to the cluster's address space, and a generic address of the mbarrier.
        "mov.b64 %d0, tile; cvta.shared.u64 %d0, %d0; cvta.to.shared::cluster.u64 %d0, %d0;"
        "mov.b64 %d1, full; cvta.shared.u64 %d1, %d1;"
        "@%first mbarrier.arrive.expect_tx.b64 _, [%d1], 2048;" + bulk(2048, "%d0") + wait(),
    ],
    ids=["plain", "late expectation", "two parts", "one waiter", "separate", "casts"],
)
def test_bulk_copy(run, rng, copy):
    data = rng.integers(0, 2**31, (128, 4), np.int32)
    result = run(INIT + copy + "ld.shared.b32 %r0, [%slot+12];" + KEEP, data, blocks=2)
    np.testing.assert_array_equal(result[:, 0], data[:, 3])


def test_a_thread_waits_for_its_own_warp(run):
    body = f"""
      {INIT} @%first bra produce;
      consume: {wait()} ld.shared.b32 %r0, [%tile]; {KEEP} ret;
      produce: st.shared.b32 [%tile], 7; {ARRIVE} bra consume;
    """
    assert (run(body)[:128, 0] == 7).all()


def test_invalidated_mbarrier_frees_its_bytes(run):
    body = "mbarrier.inval.shared.b64 [full]; st.shared.b32 [full], 5; ld.shared.b32 %r0, [full];"
    assert run(INIT + only("%first", body + KEEP))[0, 0] == 5


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (expect(2048) + bulk(2048) + LOAD, "read .* bulk copy this warp has not waited"),
        (expect(2048) + bulk(2048) + BARRIER + LOAD, "bulk copy this warp has not waited"),
        (expect(2048) + bulk(2048) + STORE, "write .* bulk copy this warp has not waited"),
        (expect(2048) + bulk(2048) + only("%early", wait()) + LOAD, r"\(32, 0, 0\).*bulk copy"),
        (bulk(2048) + wait(1) + LOAD, "bulk copy this warp has not waited"),
        (expect(16) + bulk(16) + bulk(2032, "%tile+16") + wait() + LOAD, "read at .* bulk copy"),
        (
            expect(2048) + bulk(2048) + "mbarrier.try_wait.parity.shared.b64 %p, [full], 0;" + LOAD,
            "bulk copy this warp has not waited",
        ),
        (STORE + BARRIER + LOAD + LAST + bulk(16), "another warp read"),
        (STORE + BARRIER + RELEASE + LOAD + wait(0, "empty") + LAST + bulk(16), "warp read"),
        (wait(), "TIMEOUT.*never ends"),
        (expect(32) + bulk(16) + wait(), "TIMEOUT.*never ends"),
        (only("%early", wait()) + BARRIER + ARRIVE, "TIMEOUT.*never ends"),
        (expect(16) + bulk(16), "ends with no wait for a bulk copy"),
        (ARRIVE + ARRIVE, "before any wait has seen"),
        (expect(16) + ARRIVE, "which has 0 pending"),
        (expect(2**20), "cannot count"),
        ("add.u32 %r1, %thread, 2;" + wait("%r1"), "2 is not a parity"),
        ("mov.b32 %r1, 24;" + bulk("%r1"), "not a multiple of 16"),
        (bulk(16, "%tile+8"), "MISALIGNED_ADDRESS"),
        (bulk(16, source="%data+8"), "MISALIGNED_ADDRESS"),
        (bulk(4112), "outside an allocation"),
        (bulk(32, f"%tile+{47 * 1024 - 16}"), "beyond the launch's"),
        (wait(0, "%tile"), "there is no mbarrier"),
        ("ld.shared.b32 %r0, [full];", "hold an mbarrier"),
        ("mbarrier.init.shared.b64 [%slot], %thread;", "cannot expect 0 arrivals"),
        ("@%first mbarrier.init.shared.b64 [%tile], 1;" + wait(1, "%tile"), "another thread init"),
    ],
    ids=lambda value: "" if ";" in value else value,
)  # fmt: skip
def test_mbarrier_fault(run, body, cause):
    with fails(cause):
        run(INIT + body)


# wgmma.


def describe(register, offset, width, *, stride=None):
    """Makes the descriptor of a matrix in `tile` whose rows are `width` bytes apart."""
    mode = {16: 0, 128: 1, 64: 2, 32: 3}[width]
    stride = stride or 8 * max(width, 32)
    return f"""
      add.u32 %r7, %tile, {offset}; shr.u32 %r7, %r7, 4; cvt.u64.u32 {register}, %r7;
      or.b64 {register}, {register}, {mode << 62 | stride // 16 << 32 | 128 // 16 << 16:#x};
    """


def lay_out(matrix, width):
    """Returns the bytes of the manual's canonical K-major layout."""
    chunks = matrix.astype(np.uint8).reshape(len(matrix), -1, 16)
    if width == 16:
        return chunks.reshape(-1, 8, 2, 16).swapaxes(1, 2).ravel()
    row = np.arange(len(matrix))[:, None]
    turn = {128: row % 8, 64: row // 2 % 4, 32: row // 4 % 2}[width]
    return chunks[row, np.arange(width // 16) ^ turn].ravel()


def finish(kept=0):
    return f"wgmma.wait_group.sync.aligned {kept};"


def store_sums(columns):
    start = f"mad.wide.u32 %d0, %thread, {2 * columns}, %data;"
    return start + "".join(f"st.b32 [%d0+{4 * i}], %s{i};" for i in range(columns // 2))


def gather_sums(data, columns):
    """Undoes the manual's layout of the accumulators."""
    # Warp, row, pair of columns; then eight columns, upper or lower rows, column.
    sums = data[: 256 * columns].view(np.int32).reshape(4, 8, 4, columns // 8, 2, 2)
    return sums.transpose(0, 4, 1, 3, 2, 5).reshape(64, columns)


def draw(rng, name, shape):
    return rng.integers(0, 256, shape) - (128 if name == "s8" else 0)


@pytest.mark.parametrize(
    ("columns", "types", "width"),
    [
        (8, "u8.s8", 128),
        (24, "s8.s8", 64),
        (48, "u8.u8", 128),
        (16, "s8.u8", 32),
        (32, "u8.s8", 16),
        (128, "u8.s8", 64),
        (256, "u8.s8", 128),
    ],
)
def test_wgmma(run, rng, columns, types, width):
    depth = max(width, 32)
    a, b = draw(rng, types[:2], (64, depth)), draw(rng, types[3:], (columns, depth))
    image = np.concatenate([lay_out(a, width), lay_out(b, width)])
    body = INIT + expect(image.size) + bulk(image.size) + wait() + FENCE
    for k in range(0, depth, 32):
        body += describe("%a", k, width) + describe("%b", a.size + k, width)
        body += multiply(columns, types, adds=k)
    result = run(body + COMMIT + finish() + store_sums(columns), np.resize(image, 2**16))
    np.testing.assert_array_equal(gather_sums(result, columns), a @ b.T)


OPERANDS = describe("%a", 0, 32) + describe("%b", 0, 32)
READY = STORE + PROXY + BARRIER + OPERANDS
PRODUCT = FENCE + multiply(adds=0) + COMMIT
COPY = "cp.async.cg.shared.global [%slot], [%mine], 16;"
COPIED = "cp.async.wait_all;"
USE = "st.b32 [%mine], %s0;"


@pytest.mark.parametrize(("suffix", "expected"), [("", -(2**31) + 7), (".satfinite", 2**31 - 1)])
def test_wgmma_overflow(run, suffix, expected):
    start = "".join(f"mov.b32 %s{i}, 0x7FFFFFFF;" for i in range(4))
    body = READY + start + FENCE + multiply(types="u8.s8" + suffix) + COMMIT + finish() + USE
    assert (run(body)[:128, 0] == expected).all()


def test_producer_feeds_a_warpgroup(run, rng):
    """Thread 128 fills two stages in turn, while the warpgroup keeps one product in flight."""
    steps, size = 5, 72 * 64
    a, b = draw(rng, "u8", (steps, 64, 64)), draw(rng, "s8", (steps, 8, 64))
    data = np.concatenate([lay_out(m, 64) for pair in zip(a, b, strict=True) for m in pair])
    setup = "".join(
        f"mbarrier.init.shared.b64 [%tile+{2 * size + 8 * i}], {count};"
        for i, count in enumerate([1, 1, 128, 128])
    )
    producer = consumer = ""
    for step in range(steps):
        stage, parity = step % 2, step // 2 % 2
        full, empty = (f"%tile+{2 * size + 8 * stage + offset}" for offset in (0, 16))
        copy = expect(size) + bulk(size, f"%tile+{stage * size}", f"%data+{step * size}")
        producer += wait(1 - parity, empty) + copy.replace("[full]", f"[{full}]")
        consumer += wait(parity, full) + FENCE
        for k in 0, 32:
            consumer += describe("%a", stage * size + k, 64)
            consumer += describe("%b", stage * size + 64 * 64 + k, 64) + multiply(adds=step + k)
        consumer += COMMIT + finish(1)
        if step:
            consumer += f"mbarrier.arrive.shared.b64 _, [%tile+{2 * size + 24 - 8 * stage}];"
    body = f"""
      {only("%first", setup)} {BARRIER}
      setp.eq.u32 %first, %thread, 128; {only("%first", producer)}
      setp.lt.u32 %p, %thread, 128; {only("%p", consumer + finish() + store_sums(8))}
    """
    result = run(body, data, threads=160)
    np.testing.assert_array_equal(gather_sums(result, 8), np.einsum("smk,snk->mn", a, b))
    with fails("unfinished wgmma reads"):
        run(body.replace(finish(1), finish(2)), data, threads=160)


@pytest.mark.parametrize(
    "body",
    [
        COPY + COPIED + "fence.proxy.async;" + BARRIER + OPERANDS + PRODUCT + finish(),
        READY + PRODUCT + COMMIT + finish(1),
        READY + PRODUCT + LOAD + finish() + BARRIER + STORE,
        INIT + STORE + PROXY + RELEASE + wait(0, "empty") + OPERANDS + PRODUCT + finish(),
    ],
    ids=["cp.async", "empty group", "reuse", "mbarrier"],
)
def test_ordered_wgmma_passes(run, body):
    assert (run(body + USE)[:128, 0] == 8).all()


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (READY + PRODUCT + USE, "accumulator of an unfinished"),
        (READY + PRODUCT + "mov.b32 %s3, 0;", "accumulator of an unfinished"),
        (READY + PRODUCT + finish(1) + USE, "accumulator of an unfinished"),
        (READY + FENCE + multiply() + finish() + USE, "accumulator of an unfinished"),
        (READY + PRODUCT + PRODUCT + finish(1) + USE, "accumulator of an unfinished"),
        (READY + multiply(), "no wgmma.fence"),
        (READY + PRODUCT + BARRIER + STORE, "an unfinished wgmma reads"),
        (READY + PRODUCT + BARRIER + COPY, "an unfinished wgmma reads"),
        (INIT + READY + PRODUCT + BARRIER + bulk(16), "an unfinished wgmma reads"),
        (READY + PRODUCT + finish() + "@!%early " + STORE, "another warp's wgmma read"),
        (OPERANDS + PRODUCT, "never written"),
        ("st.shared.b32 [%slot], 1;" + PROXY + BARRIER + OPERANDS + PRODUCT, "never written"),
        (STORE + BARRIER + OPERANDS + PRODUCT, "no fence.proxy.async"),
        (READY.replace("shared::cta", "global") + PRODUCT, "no fence.proxy.async"),
        (READY.replace(PROXY, "@%first " + PROXY) + PRODUCT, "thread 1 wrote with no fence"),
        (READY + "st.shared.b8 [%slot+5], 1;" + BARRIER + PRODUCT, "no fence.proxy.async"),
        (COPY + PROXY + COPIED + BARRIER + OPERANDS + PRODUCT, "no fence.proxy.async"),
        (COPY + PROXY + BARRIER + OPERANDS + PRODUCT, "cp.async thread 0 has not waited"),
        (STORE + BARRIER + PROXY + OPERANDS + PRODUCT, "thread 32 wrote with no fence"),
        (INIT + STORE + RELEASE + PROXY + wait(0, "empty") + OPERANDS + PRODUCT, "since its fence"),
        (INIT + expect(2048) + bulk(2048) + OPERANDS + PRODUCT, "wgmma read .* bulk copy"),
        (READY + describe("%a", 128, 64) + PRODUCT, "misaligned for a swizzle of 64"),
        (READY + describe("%a", 112, 128) + PRODUCT, "misaligned for a swizzle of 128"),
        (READY + describe("%a", 0, 128, stride=512) + PRODUCT, "misaligned for a swizzle"),
        (READY + describe("%b", 47 * 1024, 32) + PRODUCT, "beyond the launch's"),
        (READY + f"or.b64 %a, %a, {1 << 49};" + PRODUCT, "base offset"),
        (READY + "@%first add.u64 %b, %b, 16;" + PRODUCT, "differs within the warp"),
        (READY + "@%early add.u64 %b, %b, 16;" + PRODUCT + finish(), "did not all run the same"),
        (READY + only("%early", PRODUCT + finish()), "did not all run the same"),
        (READY + only("%first", PRODUCT), "part of the warp"),
    ],
    ids=lambda value: "" if ";" in value else value,
)  # fmt: skip
def test_wgmma_fault(run, body, cause):
    with fails(cause):
        run(body)


def test_wgmma_needs_four_warps(run):
    with fails("whole warpgroup"):
        run(READY + PRODUCT, threads=96)


# The driver.


def occupancy(function, threads, shared):
    return create("cuOccupancyMaxActiveBlocksPerMultiprocessor", function, threads, shared)


@pytest.mark.parametrize(
    ("capability", "kibibytes"), [((9, 0), 227), ((8, 0), 163), ((8, 6), 99), ((8, 9), 99)]
)
def test_large_shared_memory(load, upload, capability, kibibytes):
    emulator.set_compute_capability(*capability)
    size = (kibibytes - 1) * 1024  # The mbarriers and the padding take the rest.
    last = f"[%tile+{size - 4}]"
    function = load(f"st.shared.b32 {last}, 5; ld.shared.b32 %r0, {last};" + KEEP, "sm_80")
    address = upload(np.zeros(1, np.int32))

    def launch(shared):
        emulator.launch(function, [address], block=(1, 1, 1), shared=shared)

    with fails("over 48 KiB"):
        launch(size)
    assert occupancy(function, 256, size) == 0
    with fails("lacks that much"):
        call("cuFuncSetAttribute", function, MAX_DYNAMIC_SHARED, size + 1)
    call("cuFuncSetAttribute", function, MAX_DYNAMIC_SHARED, size)
    with fails("over the function's maximum"):
        launch(size + 1)
    assert occupancy(function, 256, size) == 1
    launch(size)
    assert emulator.download(address, 1, np.int32) == 5


def test_small_device(load):
    function = load("")
    assert create("cuDeviceGetAttribute", MULTIPROCESSOR_COUNT, 0) == 2
    assert [occupancy(function, threads, 0) for threads in (32, 256, 257)] == [1, 1, 0]
    call("cuFuncSetAttribute", function, CARVEOUT, 100)
    with fails("not a percentage"):
        call("cuFuncSetAttribute", function, CARVEOUT, 101)


# The source's port, the target's, and the type.
ORDINARY, PROGRAMMATIC = (0, 0, 0), (1, 0, 1)


@pytest.fixture
def run_graph(load, upload, cleanup):
    """Runs a graph with edges `(source, target, kind)` twice, on words that start as 1."""

    def run_graph(bodies, edges):
        address = upload(np.ones((64, 4), np.int32))
        graph = create("cuGraphCreate", 0)
        cleanup.callback(call, "cuGraphDestroy", graph)
        arguments, nodes = emulator.pack_arguments([address]), []
        for body in bodies:
            node = emulator.NodeParameters(load(body), (1, 1, 1, 64, 1, 1, 0), arguments)
            nodes.append(create("cuGraphAddKernelNode_v2", graph, None, 0, byref(node)))
        for source, target, kind in edges:
            ends = (byref(c_void_p(nodes[index])) for index in (source, target))
            call("cuGraphAddDependencies_v2", graph, *ends, (c_uint8 * 8)(*kind), 1)
        executable = create("cuGraphInstantiateWithFlags", graph, 0)
        cleanup.callback(call, "cuGraphExecDestroy", executable)
        for _ in range(2):
            call("cuGraphLaunch", executable, 0)
        return emulator.download(address, (64, 4), np.int32)

    return run_graph


def append(digit):
    """Appends a decimal digit to the thread's first word."""
    return f"ld.b32 %r0, [%mine]; mad.lo.u32 %r0, %r0, 10, {digit};" + KEEP


@pytest.mark.parametrize(
    ("prologue", "kind"),
    [
        ("", ORDINARY),
        ("ld.b32 %r0, [%mine+4]; prefetch.L2 [%mine];" + GRID_WAIT, PROGRAMMATIC),
        ("@%first " + GRID_WAIT + BARRIER, PROGRAMMATIC),
    ],
)
def test_edges_order_nodes(run_graph, prologue, kind):
    first = "griddepcontrol.launch_dependents;" + append(2)
    bodies = [prologue + append(3), first, prologue + append(4)]
    assert (run_graph(bodies, [(1, 0, kind), (0, 2, kind)])[:, 0] == 1234234).all()


@pytest.mark.parametrize(
    ("prologue", "cause"),
    [
        ("st.b32 [%mine+4], 0;", "global write"),
        ("red.add.u32 [%mine+4], 1;", "global write"),
        ("ld.global.nc.b8 %r0, [%mine+3];", "global read"),
        ("cp.async.ca.shared.global [full], [%mine], 8;", "global read"),
        (INIT + bulk(512, source="%data+16"), "global read"),
        ("@%early " + GRID_WAIT + append(3), r"\(32, 0, 0\): global read"),
    ],
    ids=["store", "atomic", "load", "cp.async", "bulk copy", "other warp"],
)
def test_access_before_the_grid_wait(run_graph, prologue, cause):
    bodies = [append(2), GRID_WAIT, prologue + GRID_WAIT]
    with fails(f"{cause} before griddepcontrol.wait"):
        run_graph(bodies, [(0, 1, PROGRAMMATIC), (1, 2, PROGRAMMATIC)])


@pytest.mark.parametrize(
    ("edges", "cause"),
    [
        ([(0, 1, PROGRAMMATIC)], "single chain"),
        ([(0, 1, PROGRAMMATIC), (0, 2, ORDINARY)], "single chain"),
        ([(0, 1, ORDINARY), (1, 0, ORDINARY)], "cycle"),
        ([(0, 0, ORDINARY)], "itself"),
        ([(0, 1, ORDINARY), (0, 1, PROGRAMMATIC)], "given twice"),
        ([(0, 1, (0, 0, 1))], "does not suit its port"),
        ([(0, 1, (1, 0, 0))], "does not suit its port"),
        ([(0, 1, (1, 1, 1))], "must be 0"),
        ([(0, 1, (1, 0, 1, 9))], "must be 0"),
    ],
)
def test_bad_edges(run_graph, edges, cause):
    with fails(f"INVALID_VALUE.*{cause}"):
        run_graph([""] * 3, edges)


def test_edge_data_needs_a_recent_driver():
    emulator.set_driver_version(12020)
    with fails("NOT_SUPPORTED.*12.3"):
        call("cuGraphAddDependencies_v2", 0, None, None, None, 0)
