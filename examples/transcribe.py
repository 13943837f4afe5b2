"""Transcribes English speech with Whisper-tiny in int8: transcribe.py SPEECH.wav.

The recording has 16,000 samples of 16 bits a second, and one channel. It also calibrates.
"""

import sys
import tempfile
import wave
from pathlib import Path
from typing import Any

import numpy as np
from transformers import WhisperForConditionalGeneration, WhisperProcessor

import qkit
from export_decoders import export_whisper

NAME = "openai/whisper-tiny"
RATE, CLIP_SECONDS, MOST_TOKENS = 16000, 30, 224
PROMPT = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]


class Transcriber:
    def __init__(self, processor: Any, encoder: qkit.Model, decoder: qkit.Model) -> None:
        self.processor, self.models = processor, (encoder, decoder)
        self.encoder, self.decoder = qkit.Session(encoder), qkit.Session(decoder.with_positions())

    @classmethod
    def in_float(cls) -> "Transcriber":
        with tempfile.TemporaryDirectory() as folder:
            paths = Path(folder, "encoder.onnx"), Path(folder, "decoder.onnx")
            export_whisper(WhisperForConditionalGeneration.from_pretrained(NAME), *paths)
            return cls(WhisperProcessor.from_pretrained(NAME), *map(qkit.load, paths))

    def quantized(self, path: Path) -> "Transcriber":
        """The decoder is calibrated on each clip with the whole of its text."""
        clips = self.read(path)
        calls = [
            {"input_ids": np.array([self.decode(audio)]), "audio": audio}
            for audio in map(self.encode, clips)
        ]
        return Transcriber(self.processor, *map(qkit.quantize, self.models, (clips, calls)))

    def read(self, path: Path) -> list[Any]:
        with wave.open(str(path)) as file:
            if file.getparams()[:3] != (1, 2, RATE):
                sys.exit(f"{path} must have one channel of 16 bits at {RATE} Hz")
            sound = np.frombuffer(file.readframes(file.getnframes()), np.int16) / 2**15
        clips = np.split(sound, range(RATE * CLIP_SECONDS, len(sound), RATE * CLIP_SECONDS))
        options = {"sampling_rate": RATE, "return_tensors": "np"}
        return [self.processor(clip, **options).input_features for clip in clips]

    def encode(self, features: Any) -> Any:
        return self.encoder.run(None, {"features": features})[0]

    def decode(self, audio: Any) -> list[int]:
        tokenizer, state = self.processor.tokenizer, self.decoder.new_state()
        tokens: list[int] = tokenizer.convert_tokens_to_ids(PROMPT)
        new = tokens.copy()
        while new != [tokenizer.eos_token_id] and len(tokens) < MOST_TOKENS:
            feed = {"input_ids": np.array([new]), "audio": audio, "positions": np.array([[-1]])}
            (logits,) = self.decoder.run(None, feed, state=state)
            # The state now has the audio's keys. Tokens after the end's own are not text.
            audio, new = audio[:, :0], [int(logits[..., : tokenizer.eos_token_id + 1].argmax())]
            tokens += new
        return tokens

    def transcribe(self, path: Path) -> str:
        tokens = [self.decode(self.encode(clip)) for clip in self.read(path)]
        return "".join(self.processor.batch_decode(tokens, skip_special_tokens=True)).strip()


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    recording = Path(sys.argv[1])
    print(Transcriber.in_float().quantized(recording).transcribe(recording))
