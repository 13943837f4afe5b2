"""Quantizes a language model to 4 bits, and continues a prompt: generate.py "Once upon a time"."""

import sys
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
from transformers import AutoModelForCausalLM, AutoTokenizer

import qkit
from export_decoders import export_language_model

NAME, FILE = "HuggingFaceTB/SmolLM2-135M", Path("smollm2.qkit")
tokenizer = AutoTokenizer.from_pretrained(NAME)

if not FILE.exists():
    model = AutoModelForCausalLM.from_pretrained(NAME, dtype="float32")
    export_language_model(model, FILE.with_suffix(".onnx"))
    # Some 8,000 tokens of text like your own are enough. Python's manual stands in for those.
    options = {"max_length": 512, "truncation": True, "return_tensors": "np"}
    texts = [dict(tokenizer(text, **options)) for text in list(topics.values())[::4]]
    qkit.quantize(FILE.with_suffix(".onnx"), texts, weight_bits=4).save(FILE)

session = qkit.Session(qkit.load(FILE).with_positions())
state = session.new_state()
tokens = tokenizer.encode(sys.argv[1] if sys.argv[1:] else "Once upon a time")
new = tokens.copy()
for _ in range(64):
    feed = {
        "input_ids": np.array([new]),
        "attention_mask": np.ones((1, len(tokens)), np.int64),
        "positions": np.array([[-1]]),  # Logits for the last token only.
    }
    (logits,) = session.run(None, feed, state=state)
    new = [int(logits.argmax())]
    if new[0] == tokenizer.eos_token_id:
        break
    tokens += new
print(tokenizer.decode(tokens))
