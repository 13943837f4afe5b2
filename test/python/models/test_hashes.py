"""Whole networks quantize and run to the same bytes on every machine.

The hashes were made on `avx2`, and are those of the interpreter. A change to the quantizer's
arithmetic moves them: `QKIT_LARGE=1` checks new ones against the interpreter.
"""

import hashlib
import os

import numpy as np
import pytest

import qkit
from support import gpus, hosts, networks
from support.checks import PLAIN, run
from support.graphs import floats

HASHES = {"mobilenet_v2": "d360f7c180494a74", "resnet50": "5a5e709d7cf8831c"}


@pytest.mark.parametrize("name", HASHES)
def test_the_logits_of_a_network(name):
    targets = set(hosts.NATIVE or ["cpu"])
    if os.environ.get("QKIT_LARGE"):
        targets.add("reference")
    if not gpus.is_emulator(os.environ[gpus.VARIABLE]):
        targets.update(gpus.list_targets())
    rng = np.random.default_rng(0)
    images = floats(rng, 2, *networks.IMAGE)
    model = qkit.quantize(getattr(networks, name)(rng), images, **PLAIN)
    hashes = {
        target: hashlib.sha256(run(model, {"x": images}, target)[0]).hexdigest()[:16]
        for target in targets
    }
    assert hashes == dict.fromkeys(targets, HASHES[name])
