"""Loading the bytes of .tflite files, whole and damaged."""

import qkit
from support.graphs import pick


def load_content(folder, content):
    path = folder / "model.tflite"
    path.write_bytes(content)
    return qkit.load(path)


def refusals_of_damage(rng, load, content):
    """Damages each byte in turn, and counts the files that give a qkit.Error."""
    refused = 0
    for position in range(len(content)):
        damaged = bytearray(content)
        damaged[position] ^= pick(rng, 1, 4, 128, 255)
        try:
            load(damaged)
        except qkit.Error:
            refused += 1
    return refused
