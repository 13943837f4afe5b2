"""A state gives the bytes that feeding the outputs back gives, in Python and in C."""

import subprocess
import wave
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import qkit
from support import oracle
from support.checks import assert_close, assert_same, run_onnxruntime
from support.graphs import REPOSITORY, floats
from support.plans import call
from support.recurrent_graphs import cache, detector

TIES = {"h": "next_h"}


def play(session, state, frames):
    return np.stack([session.run(None, {"x": x}, state=state)[0] for x in frames])


def feed_back(run, frames):
    h, results = np.zeros((1, frames.shape[1], 16), np.float32), []
    for x in frames:
        y, h = run({"x": x, "h": h})
        results.append(y)
    return np.stack(results)


@pytest.mark.parametrize("target", ["reference", "cpu", "cuda"])
def test_a_state_is_the_outputs_fed_back(rng, target):
    proto, frames = detector(rng), floats(rng, 5, 3, 24)
    session = qkit.Session(qkit.load(proto, state=TIES), target)
    actual = play(session, session.new_state(3), frames)
    assert_same(actual, feed_back(lambda feed: session.run(None, feed), frames))
    assert_close(actual, feed_back(lambda feed: run_onnxruntime(proto, feed), frames))


def test_a_copy_goes_on_by_itself_and_a_reset_starts_again(rng):
    session, frames = qkit.Session(qkit.load(detector(rng), state=TIES)), floats(rng, 6, 1, 24)
    state = session.new_state()
    start = play(session, state, frames[:3])
    copy = state.copy()
    assert_same(play(session, state, frames[3:]), play(session, copy, frames[3:]))
    state.reset()
    assert_same(play(session, state, frames[:3]), start)


def test_one_session_serves_many_streams_at_once(rng):
    session, streams = qkit.Session(qkit.load(detector(rng), state=TIES)), floats(rng, 6, 50, 1, 24)

    def serve(frames):
        return play(session, session.new_state(), frames).tobytes()

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(serve, streams)) == list(map(serve, streams))


def test_a_cache_grows_and_a_failed_call_leaves_it_as_it_was():
    model = qkit.load(cache(("past_key_values.0.key", "present.0.key")))
    assert model.state == {"past_key_values.0.key": "present.0.key"}
    session = qkit.Session(model)
    state = session.new_state()
    assert session.run(None, {"x": np.int64([[1, 2]])}, state=state)[0].tolist() == [[6, 8]]
    with pytest.raises(qkit.Error, match="index"):
        session.run(None, {"x": np.int64([[6]])}, state=state)
    assert session.run(None, {"x": np.int64([[5]])}, state=state)[0].tolist() == [[16, 19]]
    assert state.nbytes == 3 * 2 * 4


WINDOW = """
!heads = tensor<1x?x2x16xf32>
func.func @main(%x: !heads {qkit.name = "x"}, %k: !heads {qkit.name = "k"},
    %v: !heads {qkit.name = "v"})
    -> (!heads, !heads {qkit.name = "next_k"}, !heads {qkit.name = "next_v"}) {
  %keys = qkit.concat %k, %x {axis = 1} : (!heads, !heads) -> !heads
  %values = qkit.concat %v, %x {axis = 1} : (!heads, !heads) -> !heads
  %y = qkit.attention %x, %keys, %values {scale = 0.25 : f32, rounds}
      : (!heads, !heads, !heads) -> !heads
  %next_k = qkit.slice %keys {axis = 1, start = -3, end = 999999} : (!heads) -> !heads
  %next_v = qkit.slice %values {axis = 1, start = -3, end = 999999} : (!heads) -> !heads
  return %y, %next_k, %next_v : !heads, !heads, !heads
}"""


def test_a_cache_that_slides_keeps_only_its_window_as_bytes(rng, write_mlir):
    session = qkit.Session(qkit.load(write_mlir(WINDOW), state={"k": "next_k", "v": "next_v"}))
    state, tokens = session.new_state(), floats(rng, 1, 9, 2, 16)
    for end in range(1, 10):
        x, seen = tokens[:, [end - 1]], tokens[:, max(end - 4, 0) : end]
        expected = oracle.attention_codes(x, seen, seen, np.float32(0.25))
        assert_same(session.run(None, {"x": x}, state=state)[0], expected)
    assert state.nbytes == 2 * 3 * 2 * (16 + 4)


def test_ties_last_through_quantizing_and_saving(rng, tmp_path):
    model = qkit.load(detector(rng), state=TIES)
    qkit.quantize(model, [floats(rng, 30, 1, 24)]).save(tmp_path / "model.qkit")
    assert qkit.load(tmp_path / "model.qkit").state == TIES


@pytest.mark.parametrize(
    ("ties", "message"),
    [
        ({"state": "next_h"}, "state names 'state', but the inputs are 'x', 'h'"),
        ({"h": "next"}, "state names 'next', but the outputs are 'y', 'next_h'"),
        ({"h": "y"}, r"the state 'h' is float32\[1, \?, 16\], but the output that feeds it is"),
        ({"h*": "next_h"}, r"give each one \*, or none"),
        (["h"], "state must be a dict"),
    ],
)
def test_wrong_ties(rng, ties, message):
    with pytest.raises(qkit.Error, match=message):
        qkit.load(detector(rng), state=ties)


def test_wrong_uses_of_a_state(rng):
    x, session = floats(rng, 1, 24), qkit.Session(qkit.load(detector(rng, batch=1), state=TIES))
    with pytest.raises(qkit.Error, match="the model has no state"):
        qkit.Session(detector(rng)).new_state()
    with pytest.raises(qkit.Error, match="batch cannot be 2, since the state has fixed sizes"):
        session.new_state(2)
    with pytest.raises(qkit.Error, match=r"there is no input 'h'.*since the state holds 'h'"):
        session.run(None, {"x": x, "h": x}, state=session.new_state())
    other = qkit.Session(qkit.load(cache(), state={"past": "present"})).new_state()
    with pytest.raises(qkit.Error, match="input 'h' must have shape"):
        session.run(None, {"x": x}, state=other)


COUNTER = r"""
#include <stdio.h>
#include <stdlib.h>
static int count;
#define COUNTED(name, parameters, arguments) \
  void *__real_##name parameters; \
  void *__wrap_##name parameters { ++count; return __real_##name arguments; }
COUNTED(malloc, (size_t a), (a))
COUNTED(calloc, (size_t a, size_t b), (a, b))
COUNTED(aligned_alloc, (size_t a, size_t b), (a, b))
__attribute__((destructor)) static void report(void) { fprintf(stderr, "%d", count); }
"""


def write_wave(path, samples, channels=1):
    with wave.open(str(path), "wb") as file:
        file.setparams((channels, 2, 16000, 0, "NONE", ""))
        file.writeframes(samples.tobytes())
    return path


def test_the_example_streams_a_file_and_allocates_nothing_for_a_frame(tmp_path):
    rng = np.random.default_rng(1)  # With these weights, the answer changes now and then.
    model, build = qkit.load(detector(rng, samples=576), state=TIES), tmp_path / "build"
    model.save(tmp_path / "model.qkit")
    options = f"-DMODEL={tmp_path / 'model.qkit'}", "-DPROGRAM=detect_voice"
    call("cmake", "-S", REPOSITORY / "examples" / "c", "-B", build, "-GNinja", *options)
    call("cmake", "--build", build)

    samples = rng.integers(-(2**15), 2**15, 60 * 512 + 100, np.int16)
    audio = np.pad(samples / np.float32(2**15), (64, 0))
    frames = np.lib.stride_tricks.sliding_window_view(audio, 576)[::512, None]
    session = qkit.Session(model)
    is_speech = play(session, session.new_state(), frames).ravel() > 0.5
    edges = np.flatnonzero(np.diff(is_speech, prepend=False, append=False)) * 512 / 16000
    expected = [f"{start:.3f} to {end:.3f}" for start, end in edges.reshape(-1, 2)]
    long = write_wave(tmp_path / "long.wav", samples)
    assert expected
    assert call(build / "detect_voice", long).splitlines() == expected
    with pytest.raises(qkit.Error, match="expects 16-bit mono at 16 kHz"):
        call(build / "detect_voice", write_wave(tmp_path / "stereo.wav", samples, channels=2))

    (tmp_path / "counter.c").write_text(COUNTER)
    sources = REPOSITORY / "examples" / "c" / "detect_voice.c", tmp_path / "counter.c"
    wraps = "-Wl,--wrap=malloc,--wrap=calloc,--wrap=aligned_alloc"
    call("cc", f"-I{build}", *sources, build / "model.o", wraps, "-lm", "-o", tmp_path / "counted")
    counts = [
        int(subprocess.run([tmp_path / "counted", it], capture_output=True, check=True).stderr)
        for it in (write_wave(tmp_path / "short.wav", samples[:512]), long)
    ]
    assert 0 < counts[0] == counts[1]


GROWING = r"""
#include "model.h"
#include <stdio.h>
static model_session *session;
static void step(model_state *state, int64_t index) {
  int64_t shape[] = {1, 1};
  const int64_t *shapes[] = {shape};
  float y[2] = {0, 0};
  qkit_input input = {&index, sizeof index};
  qkit_output output = {y, sizeof y};
  qkit_status status = model_run_state(session, state, shapes, &input, &output, NULL, 0);
  printf("%g/%d ", status ? -1 : y[0], (int)model_state_shape(state, 1)[1]);
}
int main(void) {
  model_state *state, *copy;
  if (model_create(1, &session) || model_state_create(1, &state))
    return 1;
  step(state, 1), step(state, 2), step(state, 6);
  if (model_state_copy(state, &copy))
    return 1;
  step(state, 3), step(copy, 5);
  model_state_reset(state);
  step(state, 4);
  model_state_destroy(state), model_state_destroy(copy), model_destroy(session);
}
"""


def test_a_cache_in_c(tmp_path):
    qkit.load(cache(), state={"past": "present"}).save(tmp_path / "model.qkit")
    call("qkit-compile", tmp_path / "model.qkit", "--target=cpu", "-o", tmp_path / "model.o")
    (tmp_path / "main.c").write_text(GROWING)
    call("cc", tmp_path / "main.c", tmp_path / "model.o", "-lm", "-o", tmp_path / "main")
    assert call(tmp_path / "main").split() == ["2/1", "6/2", "-1/2", "12/3", "16/3", "8/1"]
