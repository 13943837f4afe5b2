"""A quantized language model has the same logits however it is run."""

import functools
import subprocess
import warnings

import numpy as np
import pytest

import qkit
from support import hosts
from support.checks import assert_close, assert_same, run, run_onnxruntime, saved_bytes, sqnr
from support.exports import count_ops, export
from support.graphs import floats
from support.plans import call

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

from examples.export_decoders import export_whisper  # noqa: E402
from support.decoders import SETTINGS, WORDS, export_decoder, play, texts, with_noise  # noqa: E402

LENGTH = 40
CUTS = [1, 2, 5, 17, 18, 25, 34, LENGTH]
KINDS = [("llama", 8), ("llama", 4), ("mistral", 4), ("gpt2", 8)]


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """Gives the file and the PyTorch module of a kind."""

    @functools.cache
    def make(kind):
        path = tmp_path_factory.mktemp(kind) / "model.onnx"
        return path, export_decoder(kind, path)

    return make


@pytest.fixture(scope="module")
def quantized(exported):
    @functools.cache
    def make(kind="llama", bits=4):
        return qkit.quantize(exported(kind)[0], texts(np.random.default_rng(0)), weight_bits=bits)

    return make


@pytest.fixture
def ids(rng):
    return rng.integers(WORDS, size=(3, LENGTH))


def without_a_state(model, ids):
    """Returns the feeds of a first call."""
    ports = qkit.Session(model).get_inputs()[2:]
    empty = {it.name: np.zeros((len(ids), it.shape[1], 0, it.shape[3]), "f4") for it in ports}
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), **empty}


def pytorch_logits(module, ids):
    with torch.no_grad():
        return module(torch.from_numpy(ids)).logits.numpy()


@pytest.mark.parametrize("kind", SETTINGS)
def test_the_float_model_is_like_pytorch(exported, ids, kind):
    path, module = exported(kind)
    assert_close(play(qkit.Session(path), ids, CUTS), pytorch_logits(module, ids))


@pytest.mark.parametrize(("kind", "bits"), KINDS)
def test_the_cuts_the_batch_and_the_threads_change_no_bit(exported, quantized, ids, kind, bits):
    model = quantized(kind, bits)
    assert str(model).count("qkit.matmul") == str(model).count("qkit.unpack ")
    expected = run(model, without_a_state(model, ids), "reference")[0]
    assert sqnr(expected, pytorch_logits(exported(kind)[1], ids)) > {8: 28, 4: 11}[bits]
    assert_same(play(qkit.Session(model, threads=1), ids, [LENGTH]), expected)
    session = qkit.Session(model, threads=3)
    assert_same(play(session, ids, CUTS), expected)
    assert_same(play(session, ids[1:2], range(1, LENGTH + 1)), expected[1:2])


@pytest.mark.parametrize("bits", [8, 4])
@pytest.mark.parametrize("target", ["reference", "generic", *hosts.NATIVE, "cuda"])
def test_the_target_changes_no_bit(quantized, ids, bits, target):
    model, ids = quantized(bits=bits), ids[:1]
    expected = run(model, without_a_state(model, ids[:, :12]), "reference")[0]
    assert_same(play(qkit.Session(model, target), ids, [11, 12]), expected)


def test_padding_on_the_left_changes_no_bit(quantized, ids):
    session, mask = qkit.Session(quantized()), np.arange(LENGTH) >= np.array([[0], [7], [19]])
    logits = play(session, ids, [30, 31, LENGTH], mask.astype(np.int64))
    for own, actual, is_real in zip(ids, logits, mask, strict=True):
        assert_same(actual[is_real], play(session, own[np.newaxis, is_real], [LENGTH])[0])


def test_only_the_wanted_positions_get_logits(quantized, ids):
    every = play(qkit.Session(quantized()), ids, [LENGTH])
    session = qkit.Session(quantized().with_positions())
    assert_same(
        play(session, ids, [9, 30], positions=np.int64([[2, -1]])), every[:, [2, 8, 11, 29]]
    )
    own = np.int64([[4], [0], [-2]])
    assert_same(play(session, ids, [LENGTH], positions=own), every[[[0], [1], [2]], own])
    with pytest.raises(qkit.Error, match="positions: index 9"):
        play(session, ids, [9], positions=np.int64([[9]]))


def test_a_cache_holds_bytes_and_survives_copies_and_failures(quantized, ids):
    session = qkit.Session(quantized())
    expected, state = play(session, ids, [LENGTH]), session.new_state(3)
    play(session, ids, [9], state=state)
    layers, heads, width = 2, 2, 16
    assert state.nbytes == 3 * 9 * layers * 2 * heads * (width + 4)

    copy = state.copy()
    play(session, ids[::-1], [20], state=copy, start=9)
    with pytest.raises(qkit.Error, match="index"):
        play(session, ids + WORDS, [12], state=state, start=9)
    with pytest.raises(qkit.Error, match="the state has 9 earlier tokens, for a batch of 3"):
        play(session, ids[:2], [12], state=state, start=9)
    assert_same(play(session, ids, [10, LENGTH], state=state, start=9), expected[:, 9:])
    state.reset()
    assert_same(play(session, ids, [3], state=state), expected[:, :3])


def test_a_tied_table_is_stored_once_and_the_head_keeps_8_bits(quantized, tmp_path):
    text = str(quantized())
    assert text.count("qkit.unpack_columns") == 1
    constants = [line for line in text.splitlines() if "qkit.constant" in line]
    assert sum(f"<{WORDS // 16}x2x8x64xui8>" in line for line in constants) == 1
    assert not any(f"<{WORDS}x64x" in line for line in constants)
    layers = 2 * 64 * (3 * 64 + 3 * 96)
    sizes = [len(saved_bytes(quantized(bits=bits), tmp_path)) for bits in (8, 4)]
    assert sizes[0] - sizes[1] > 0.4 * layers


def test_quantizing_gives_the_same_file_on_any_threads(exported, quantized, tmp_path):
    samples = texts(np.random.default_rng(0))
    again = qkit.quantize(exported("llama")[0], samples, threads=1)
    assert saved_bytes(again, tmp_path) == saved_bytes(quantized(bits=8), tmp_path)


def test_an_empty_text_does_no_harm(exported, rng):
    model = qkit.quantize(exported("mistral")[0], [*texts(rng, 2), *texts(rng, 1, length=0)])
    assert model.quality["logits"].sqnr > 28


@pytest.mark.parametrize("bits", [8, 4])
def test_export(quantized, ids, tmp_path, bits):
    model = quantized(bits=bits)
    path, feeds = export(model, tmp_path), without_a_state(model, ids)
    assert count_ops(path)["MatMulNBits"] == (14 if bits == 4 else 0)
    assert sqnr(run_onnxruntime(path, feeds)[0], run(model, feeds)[0]) > 25


GENERATE = r"""
#include "model.h"
#include <stdio.h>
int main(void) {
  model_session *session;
  model_state *state;
  if (model_create(2, &session) || model_state_create(1, &state))
    return 1;
  int64_t ids[40], mask[40], last = -1, one[] = {1, 1};
  for (int i = 0; i < 40; ++i)
    ids[i] = i, mask[i] = 1;
  for (int first = 0, end = 11; end <= 40; first = end++) {
    float logits[112];
    int64_t added[] = {1, end - first}, all[] = {1, end};
    const int64_t *shapes[] = {added, all, one};
    qkit_input inputs[] = {{ids + first, 8 * added[1]}, {mask, 8 * end}, {&last, 8}};
    qkit_output output = {logits, sizeof logits};
    if (model_run_state(session, state, shapes, inputs, &output, NULL, 0))
      return 1;
    fwrite(logits, 1, sizeof logits, stdout);
  }
  model_state_destroy(state), model_destroy(session);
}
"""


def test_a_library_for_c(quantized, tmp_path):
    quantized().with_positions().save(tmp_path / "model.qkit")
    call("qkit-compile", tmp_path / "model.qkit", "--target=cpu", "-o", tmp_path / "model.o")
    (tmp_path / "main.c").write_text(GENERATE)
    call("cc", tmp_path / "main.c", tmp_path / "model.o", "-lm", "-o", tmp_path / "main")
    printed = subprocess.run(tmp_path / "main", capture_output=True, check=True).stdout
    expected = play(qkit.Session(quantized()), np.arange(LENGTH)[np.newaxis], [LENGTH])
    assert_same(np.frombuffer(printed, np.float32).reshape(-1, WORDS), expected[0, 10:])


def test_whisper_keeps_the_keys_of_its_audio(rng, tmp_path):
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 96}
    config = transformers.WhisperConfig(
        **{
            f"{part}_{name}": size
            for part in ("encoder", "decoder")
            for name, size in sizes.items()
        },
        **dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id"], 0),
        vocab_size=WORDS,
        d_model=64,
        max_source_positions=10,
    )
    module = with_noise(lambda: transformers.WhisperForConditionalGeneration(config))
    with warnings.catch_warnings(action="ignore"):
        export_whisper(module, tmp_path / "encoder.onnx", tmp_path / "decoder.onnx")
    calls = [
        {"input_ids": rng.integers(WORDS, size=(1, 20)), "audio": floats(rng, 1, 10, 64)}
        for _ in range(9)
    ]
    ids, audio = (first := calls.pop()).values()
    session = qkit.Session(qkit.quantize(tmp_path / "decoder.onnx", calls))
    (whole,) = session.run(None, first, state=session.new_state())
    with torch.no_grad():
        given = {"decoder_input_ids": torch.from_numpy(ids)}
        expected = module(encoder_outputs=(torch.from_numpy(audio),), **given).logits.numpy()
    assert sqnr(whole, expected) > 28

    state = session.new_state()
    for token in range(20):
        feed = {"input_ids": ids[:, [token]], "audio": audio[:, :0] if token else audio}
        assert_same(session.run(None, feed, state=state)[0], whole[:, [token]])
    assert state.nbytes == (20 + 10) * 2 * 2 * (32 + 4)
