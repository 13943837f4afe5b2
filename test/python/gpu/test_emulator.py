"""The emulator's PTX interpreter: what it computes, and that each of its checks can fail."""

import subprocess

import numpy as np
import pytest

from bench.gpu import counters
from support import emulator

pytestmark = pytest.mark.skipif(not emulator.LIBRARY.exists(), reason="the emulator is not built")

# %thread is the thread's index, and %mine the address of its row of `data`. In shared memory,
# %slot is its own 16 bytes and %across those of a thread in the other of two warps.
KERNEL = """\
.version 7.2
.target sm_80
.address_size 64
.extern .shared .align 16 .b8 tile[];
.visible .entry test(.param .u64 .ptr .align 16 data)
.maxntid 64
{{
  .reg .pred %p<4>; .reg .b16 %h<4>; .reg .b32 %r<16>; .reg .b64 %d<4>;
  .reg .b32 %thread, %slot, %across; .reg .b64 %data, %mine;
  ld.param.u64 %data, [data]; mov.u32 %thread, %tid.x; mad.wide.u32 %mine, %thread, {row}, %data;
  mov.u32 %r0, tile; mad.lo.u32 %slot, %thread, 16, %r0;
  xor.b32 %across, %thread, 32; mad.lo.u32 %across, %across, 16, %r0;
  {body}
  ret;
}}
"""
BODY_LINE = 13


@pytest.fixture(autouse=True)
def context():
    with emulator.context():
        yield
    emulator.restore_defaults()


@pytest.fixture
def run(tmp_path):
    """Runs a kernel with a thread for each row of `data`, and returns the rows afterwards."""

    def run(body, data=None, *, offset=0, **launch):
        data = np.zeros((64, 4), np.uint32) if data is None else data
        ptx = KERNEL.format(body=body, row=data[0].nbytes)
        if ptxas := emulator.find_ptxas():
            (tmp_path / "test.ptx").write_text(ptx)
            subprocess.run([ptxas, "-arch=sm_80", "test.ptx"], cwd=tmp_path, check=True)
        module, address = emulator.load_module(ptx), emulator.upload(data)
        try:
            launch = {"block": (len(data), 1, 1), "shared": 1024} | launch
            emulator.launch(emulator.get_function(module, "test"), [address + offset], **launch)
            return emulator.download(address, data.shape, data.dtype)
        except emulator.DriverError:
            emulator.restore_defaults()
            raise
        finally:
            emulator.free(address)
            emulator.call("cuModuleUnload", module)

    return run


def bits(value):
    return int(np.float32(value).view(np.uint32))


# Each case leaves its result in %r0.
@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("mul.hi.s32 %r0, -2, 0x7FFFFFFF;", -1),
        ("mul.hi.u32 %r0, -2, 4;", 3),
        ("mul.wide.s16 %r0, -300, 300;", -90000),
        ("div.s32 %r0, -7, 2;", -3),
        ("rem.s32 %r0, -7, 2;", -1),
        ("min.u32 %r0, -1, 5;", 5),
        ("min.s32 %r0, -1, 5;", -1),
        ("add.sat.s32 %r0, 0x7FFFFFFF, 1;", 0x7FFFFFFF),
        ("add.cc.u32 %r1, -1, 1; addc.u32 %r0, 1, 2;", 4),
        ("sub.cc.u32 %r1, 0, 1; subc.u32 %r0, 5, 2;", 2),
        ("shl.b32 %r0, 1, 32;", 0),
        ("shr.s32 %r0, -8, 100;", -1),
        ("shf.l.wrap.b32 %r0, 0xAB000000, 0xCD, 40;", 0xCDAB),
        ("shf.r.clamp.b32 %r0, 1, 2, 40;", 2),
        ("bfe.s32 %r0, 0xF00, 8, 4;", -1),
        ("bfe.u32 %r0, -1, 28, 8;", 15),
        ("bfi.b32 %r0, 0x15, -1, 4, 4;", 0xFFFFFF5F),
        ("prmt.b32 %r0, 0x03028100, 0x07060504, 0x7910U;", 0x07FF8100),
        ("prmt.b32.f4e %r0, 0x03020100, 0x07060504, 1;", 0x04030201),
        ("lop3.b32 %r0, 0xF0, 0xCC, 0xAA, 0x1A;", 0x1A),
        ("clz.b32 %r0, 0;", 32),
        ("brev.b32 %r0, 3;", 0xC0000000),
        ("dp4a.u32.s32 %r0, 0xFF000002, 0xFF000003, 10;", 6 - 255 + 10),
        ("dp2a.hi.s32.s32 %r0, 0xFFFF0100, 0x02FD0000, 0;", -3 * 256 - 2),
        ("cvt.sat.u8.s32 %r0, 300;", 255),
        ("cvt.pack.sat.s8.s32.b32 %r0, -300, 5, 0x1234;", 0x12348005),
        ("cvt.rni.s32.f32 %r0, 0f40200000;", 2),
        ("cvt.rmi.s32.f32 %r0, 0fC0200000;", -3),
        ("cvt.rzi.s32.f32 %r0, 0f7F800000;", 0x7FFFFFFF),
        ("cvt.rzi.s32.f32 %r0, 0f7FC00000;", 0),
        ("cvt.rn.f32.s32 %r0, 16777219;", bits(16777220)),
        ("cvt.rz.f32.s32 %r0, 16777219;", bits(16777218)),
        ("cvt.rz.f32.f64 %r0, 0d7FE0000000000000;", 0x7F7FFFFF),
        ("cvt.rp.f32.f64 %r0, 0d0000000000000001;", 1),
        ("mul.rn.f32 %r0, 0f00800000, 0f3F000000;", 0x00400000),
        ("fma.rn.f32 %r0, 0f3F800001, 0f3F7FFFFE, 0fBF800000;", bits(-(2.0**-46))),
        ("add.rn.f32 %r0, 0f7F800000, 0fFF800000;", 0x7FFFFFFF),
        ("max.f32 %r0, 0f80000000, 0f00000000;", 0),
        ("min.f32 %r0, 0f00000000, 0f80000000;", 0x80000000),
        ("max.f32 %r0, 0f7FC00000, 0f3F800000;", bits(1)),
        ("max.NaN.f32 %r0, 0f3F800000, 0f7FC00000;", 0x7FFFFFFF),
        ("copysign.f32 %r0, 0fBF800000, 0f40000000;", bits(-2)),
        ("setp.ltu.f32 %p0, 0f7FC00000, 0f00000000; selp.b32 %r0, 1, 0, %p0;", 1),
        ("setp.ne.f32 %p0, 0f7FC00000, 0f00000000; selp.b32 %r0, 1, 0, %p0;", 0),
        ("st.b8 [%mine], 0x80; ld.s8 %r0, [%mine];", -128),
        ("mov.b32 %r1, 0x10002; { .reg .b16 t; mov.b32 {t, %h0}, %r1; mov.b32 %r0, {%h0, t}; }",
         0x20001),
    ],
)  # fmt: skip
def test_instruction(run, body, expected):
    result = run(body + "st.b32 [%mine], %r0;", np.zeros((1, 4), np.uint32))
    assert result[0, 0] == expected % 2**32


def test_conversion_to_half_matches_numpy(run, rng):
    halves = rng.integers(0, 0x7C00, (64, 64), dtype=np.uint16)
    halves[0, :4] = [0, 0x3FF, 0x400, 0x7BFE]
    lower, upper = (h.view(np.float16).astype(np.float32) for h in (halves, halves + 1))
    ties = (lower + upper) / 2 * rng.choice(np.float32([-1, 1]), halves.shape)
    body = "".join(
        f"ld.f32 %r0, [%mine+{at}]; cvt.rn.f16.f32 %h0, %r0; cvt.f32.f16 %r0, %h0;"
        f"st.f32 [%mine+{at}], %r0;"
        for at in range(0, 256, 4)
    )
    for values in ties, np.nextafter(ties, np.float32(0)), np.nextafter(ties, 2 * ties):
        assert run(body, values).tobytes() == values.astype(np.float16).astype("f").tobytes()


MULTIPLY = """
  ld.v4.b32 {%r0, %r1, %r2, %r3}, [%mine];
  ld.v2.b32 {%r4, %r5}, [%mine+16];
  ld.v4.b32 {%r8, %r9, %r10, %r11}, [%mine+32];
  mma.sync.aligned.KIND
    {%r8, %r9, %r10, %r11}, {%r0, %r1, %r2, %r3}, {%r4, %r5}, {%r8, %r9, %r10, %r11};
  st.v4.b32 [%mine+32], {%r8, %r9, %r10, %r11};
"""


def multiply(run, kind, a, b, c):
    """Spreads the matrices over the lanes by the manual's formulas, and gathers the result."""
    per_word = a.shape[1] // 8
    group, in_group = np.divmod(np.arange(32)[:, None], 4)

    def pack(values):
        as_bytes = np.packbits(values, 1, "little") if per_word == 32 else values.astype(np.uint8)
        return np.ascontiguousarray(as_bytes).view(np.int32)

    word, i = np.divmod(np.arange(4 * per_word), per_word)
    data = np.zeros((32, 12), np.int32)
    data[:, :4] = pack(a[group + 8 * (word % 2), (in_group + 4 * (word // 2)) * per_word + i])
    data[:, 4:6] = pack(b[(in_group + 4 * (word % 2)) * per_word + i, group])[:, :2]
    sums = group + 8 * (np.arange(4) // 2), 2 * in_group + np.arange(4) % 2
    data[:, 8:] = c[sums]
    result = np.empty((16, 8), np.int32)
    result[sums] = run(MULTIPLY.replace("KIND", kind), data)[:, 8:]
    return result


@pytest.mark.parametrize("saturation", ["", ".satfinite"])
@pytest.mark.parametrize("types", ["u8.s8", "s8.u8", "s8.s8", "u8.u8"])
def test_mma_of_bytes(run, rng, types, saturation):
    a, b = (
        rng.integers(0, 256, shape) - (128 if name == "s8" else 0)
        for name, shape in zip(types.split("."), [(16, 32), (32, 8)], strict=True)
    )
    c = rng.choice([-(2**31), 7, 2**31 - 1], (16, 8))
    expected = np.clip(a @ b + c, -(2**31), 2**31 - 1) if saturation else a @ b + c
    result = multiply(run, f"m16n8k32.row.col{saturation}.s32.{types}.s32", a, b, c)
    np.testing.assert_array_equal(result, expected.astype(np.int32))


def test_mma_of_bits(run, rng):
    a, b, c = (rng.integers(0, 2, shape) for shape in [(16, 256), (256, 8), (16, 8)])
    result = multiply(run, "m16n8k256.row.col.s32.b1.b1.s32.and.popc", a, b, c)
    np.testing.assert_array_equal(result, a @ b + c)


@pytest.mark.parametrize("transpose", ["", ".trans"])
@pytest.mark.parametrize("count", [1, 2, 4])
def test_ldmatrix(run, rng, count, transpose):
    rows = rng.integers(0, 2**16, (32, 8), dtype=np.uint16)
    registers = ", ".join(f"%r{i}" for i in range(count))
    body = f"""
      cp.async.cg.shared.global [%slot], [%mine], 16; cp.async.wait_all; bar.sync 0;
      ldmatrix.sync.aligned.m8n8.x{count}{transpose}.shared.b16 {{{registers}}}, [%slot];
      st.v4.b32 [%mine], {{%r0, %r1, %r2, %r3}};
    """
    result = run(body, rows)
    for i, matrix in enumerate(rows.reshape(4, 8, 8)[:count]):
        expected = (matrix.T if transpose else matrix).reshape(32, 2)
        np.testing.assert_array_equal(result[:, 2 * i : 2 * i + 2], expected)


LANE = np.arange(32)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("shfl.sync.bfly.b32 %r0, %thread, 5, 31, -1;", LANE ^ 5),
        ("shfl.sync.down.b32 %r0, %thread, 3, 31, -1;", np.where(LANE < 29, LANE + 3, LANE)),
        ("shfl.sync.up.b32 %r0, %thread, 3, 0, -1;", np.where(LANE < 3, LANE, LANE - 3)),
        ("shfl.sync.idx.b32 %r0, %thread, 2, 0x181F, -1;", LANE // 8 * 8 + 2),
        ("redux.sync.add.u32 %r0, %thread, -1;", LANE.sum()),
        ("setp.lt.u32 %p0, %thread, 3; vote.sync.ballot.b32 %r0, %p0, -1;", 7),
        ("atom.add.u32 %r0, [%data+4], 2;", 2 * LANE),
        # The lanes must meet again, though one side of the branch lies past the shuffle.
        (
            """mov.b32 %r1, 0; setp.lt.u32 %p0, %thread, 16; @%p0 bra cold;
            back: shfl.sync.bfly.b32 %r0, %r1, 16, 31, -1; bra done;
            cold: add.u32 %r1, %r1, 1; setp.le.u32 %p0, %r1, %thread; @%p0 bra cold; bra back;
            done:""",
            np.maximum(LANE - 15, 0),
        ),
    ],
)
def test_lanes_cooperate(run, body, expected):
    result = run(body + "st.b32 [%mine], %r0;", np.zeros((32, 4), np.uint32))
    np.testing.assert_array_equal(result[:, 0], expected)


def test_short_copy_fills_with_zeros(run):
    body = """
      cp.async.cg.shared.global [%slot], [%mine], 16, 4; cp.async.wait_all;
      ld.shared.v4.b32 {%r0, %r1, %r2, %r3}, [%slot]; st.v4.b32 [%mine], {%r0, %r1, %r2, %r3};
    """
    assert run(body, np.ones((1, 4), np.uint32)).tolist() == [[1, 0, 0, 0]]


def test_blocks_run_out_of_order(run):
    body = """
      atom.add.u32 %r0, [%data+40], 1; mad.wide.u32 %d0, %r0, 4, %data;
      mov.u32 %r1, %ctaid.x; st.b32 [%d0], %r1;
    """
    order = run(body, np.zeros((1, 11), np.uint32), grid=(10, 1, 1))[0, :10].tolist()
    assert sorted(order) == list(range(10))
    assert order not in (sorted(order), sorted(order, reverse=True))


COPY = "cp.async.cg.shared.global [%slot], [%mine], 16; cp.async.commit_group;"
WAIT = "cp.async.wait_group 0;"
STORE = "st.shared.b32 [%slot], 1;"
LOAD = "ld.shared.b32 %r0, [%slot];"
LOAD_ACROSS = "ld.shared.b32 %r0, [%across];"
LOAD_NEIGHBOR = "xor.b32 %r1, %slot, 16; ld.shared.b32 %r0, [%r1];"
BARRIER = "bar.sync 0;"
COUNT = "mov.b32 %r1, tile; red.shared.add.u32 [%r1], 1;"


def exit_from(thread):
    return f"setp.ge.u32 %p0, %thread, {thread}; @%p0 ret;"


@pytest.mark.parametrize(
    "body",
    [
        COPY + WAIT + LOAD,
        COPY + WAIT + BARRIER + LOAD_ACROSS + BARRIER + COPY,
        COPY + "cp.async.commit_group; cp.async.wait_group 1;" + LOAD,
        STORE + "bar.warp.sync -1;" + LOAD_NEIGHBOR,
        STORE + BARRIER + COUNT + BARRIER + LOAD,
    ],
)
def test_ordered_use_of_shared_memory_passes(run, body):
    run(body)


@pytest.mark.parametrize(
    ("body", "error", "cause"),
    [
        ("ld.global.b32 %r0, [%mine+16];", "ILLEGAL_ADDRESS", r"\(63, 0, 0\).*offset 1024"),
        ("st.global.b8 [%mine+-1], 0;", "ILLEGAL_ADDRESS", "offset -1 is outside"),
        ("mov.b64 %d0, 0; ld.b8 %r0, [%d0];", "ILLEGAL_ADDRESS", "outside any live allocation"),
        (COPY.replace("%mine", "%mine+16"), "ILLEGAL_ADDRESS", "offset 1024"),
        ("st.shared.b32 [%slot+16], 0;", "ILLEGAL_ADDRESS", "beyond the launch's 1024 bytes"),
        (".local .b32 one; st.local.b32 [one+4], 0;", "ILLEGAL_ADDRESS", "local access"),
        ("ld.v2.b32 {%r0, %r1}, [%mine+4];", "MISALIGNED_ADDRESS", "8 bytes is misaligned"),
        (COPY.replace("%mine", "%mine+8"), "MISALIGNED_ADDRESS", "16 bytes is misaligned"),
        (COPY.replace("%slot", "%slot+8"), "MISALIGNED_ADDRESS", "16 bytes is misaligned"),
        ("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r0}, [%slot+8];", "MISALIGNED_ADDRESS", "16"),
        (LOAD, "LAUNCH_FAILED", "never written"),
        ("st.shared.b16 [%slot], 1;" + LOAD, "LAUNCH_FAILED", "never written"),
        (COPY + BARRIER + LOAD, "LAUNCH_FAILED", "read .* has not waited"),
        (COPY + "cp.async.wait_group 1;" + LOAD, "LAUNCH_FAILED", "read .* has not waited"),
        (COPY.partition(";")[0] + ";" + WAIT + LOAD, "LAUNCH_FAILED", "read .* has not waited"),
        (COPY + STORE, "LAUNCH_FAILED", "write .* has not waited"),
        (COPY + BARRIER + WAIT + LOAD_NEIGHBOR, "LAUNCH_FAILED", "another thread wrote"),
        (STORE + LOAD_NEIGHBOR, "LAUNCH_FAILED", "another thread wrote"),
        (STORE + BARRIER + COUNT + LOAD, "LAUNCH_FAILED", "another thread wrote"),
        (STORE + BARRIER + LOAD_ACROSS + STORE, "LAUNCH_FAILED", "another thread wrote"),
        (
            STORE + BARRIER + "setp.lt.u32 %p0, %thread, 32; @%p0 " + LOAD_ACROSS + COPY,
            "LAUNCH_FAILED",
            "another warp read",
        ),
        (STORE + "st.shared.b32 [%across], 1;", "LAUNCH_FAILED", "another warp wrote"),
        (exit_from(5) + BARRIER, "ILLEGAL_INSTRUCTION", "barrier .* part of the warp"),
        (exit_from(32) + BARRIER, "ILLEGAL_INSTRUCTION", "barrier .* part of the block"),
        (exit_from(5) + "redux.sync.or.b32 %r0, 1, -1;", "ILLEGAL_INSTRUCTION", "warp-wide"),
        (
            exit_from(31) + "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r0}, [%slot];",
            "ILLEGAL_INSTRUCTION",
            "warp-wide",
        ),
        ("redux.sync.or.b32 %r0, 1, 1;", "ILLEGAL_INSTRUCTION", "leaves out this thread"),
        ("trap;", "LAUNCH_FAILED", "trap"),
    ],
)
def test_fault(run, body, error, cause):
    place = rf"kernel test, line {BODY_LINE}, block \(0, 0, 0\), thread "
    with pytest.raises(emulator.DriverError, match=f"{error}: {place}.*{cause}"):
        run(body)


@pytest.mark.parametrize(
    ("launch", "message"),
    [
        ({"block": (65, 1, 1)}, "INVALID_VALUE.*larger than .maxntid"),
        ({"block": (1, 0, 1)}, "INVALID_VALUE.*block .* is empty"),
        ({"grid": (0, 1, 1)}, "INVALID_VALUE.*grid .* is empty"),
        ({"grid": (1, 65536, 1)}, "INVALID_VALUE.*larger than the device allows"),
        ({"shared": 48 * 1024 + 1}, "INVALID_VALUE.*over 48 KiB"),
        ({"offset": 8}, "MISALIGNED_ADDRESS.*data is not aligned to 16"),
    ],
)
def test_bad_launch(run, launch, message):
    with pytest.raises(emulator.DriverError, match=message):
        run("", **launch)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("frobnicate.b32 %r0;", "unknown instruction frobnicate"),
        ("add.fast.s32 %r0, 1, 2;", "unknown modifier .fast"),
        ("add.s32 %r0, 1;", "too few operands"),
        ("add.s32 %r0, 1, 2, 3;", "too many operands"),
        ("add.s32 %r0, %r16, 1;", "unknown name %r16"),
        ("add.s32 1, 1, 1;", "must be a register"),
        ("mul.f32 %r0, %r1, %r2;", "may contract"),
        ("add.f64 %d0, %d1, %d2;", "may contract"),
        ("div.approx.f32 %r0, %r1, %r2;", "approximate"),
        ("div.full.f32 %r0, %r1, %r2;", "approximate"),
        ("add.rn.ftz.f32 %r0, %r1, %r2;", "flushes subnormals"),
        ("red.add.f32 [%mine], %r0;", "float atomic"),
    ],
)
def test_refused_module(body, cause):
    with pytest.raises(emulator.DriverError, match=f"INVALID_PTX.*line {BODY_LINE}: .*{cause}"):
        emulator.load_module(KERNEL.format(body=body, row=16))


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        # Each of 64 threads has a row of 16 bytes.
        ("ld.global.v4.u32 {%r0, %r1, %r2, %r3}, [%mine];", {"sectors": 32, "used_bytes": 1024}),
        ("ld.global.u32 %r0, [%mine];", {"sectors": 32, "used_bytes": 256}),
        ("ld.global.u8 %r0, [%data];", {"sectors": 2, "used_bytes": 2}),
        ("st.shared.v4.u32 [%slot], {%r0, %r0, %r0, %r0};", {"bank_conflicts": 0}),
        ("st.shared.u32 [%slot], %r0;", {"bank_conflicts": 6, "idle_threads": 0}),
        ("setp.eq.u32 %p0, %thread, 40; @%p0 st.global.u32 [%data], 1;", {"idle_threads": 32}),
        ("", {"launches": 1, "blocks": 1, "idle_blocks": 1, "threads": 64}),
    ],
)
def test_counters(run, body, expected):
    counts = counters.count(lambda: run(body))["test"]
    assert {field: counts.fields[field] for field in expected} == expected


def test_an_instruction_counts_once_for_a_warp(run):
    loop = "again: xor.b32 %r2, %r1, 1; add.u32 %r1, %r1, 1; setp.lt.u32 %p0, %r1, 5;"
    counts = counters.count(lambda: run(f"mov.u32 %r1, 0; {loop} @%p0 bra again;"))["test"]
    assert counts.mnemonics["add.u32"] == 10
    assert counts.lane_use == 1
