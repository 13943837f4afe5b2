"""A small, valid data file of each kind, for `mutations` to damage."""

import numpy as np
import onnx
import soundfile

from support.graphs import floats, pick

WIDTH = 4


def write_data(rng, folder):
    """Returns what to pass as the data, and the file in it."""
    x = floats(rng, 3, WIDTH).clip(-1, 1)
    path = folder / pick(rng, "a.csv", "a.npy", "a.npz", "b.npz", "a.wav", "set/input_0.pb")
    match path.name:
        case "a.csv":
            np.savetxt(path, x, "%.3g", ",", header=pick(rng, "", 'a,"b",c,d'), comments="")
        case "a.npy":
            np.save(path, pick(rng, x, np.asfortranarray(x)))
        case "a.npz":
            np.savez(path, x=pick(rng, x, np.asfortranarray(x)))
        case "b.npz":
            np.savez_compressed(path, x)
        case "a.wav":
            soundfile.write(path, x[:, :2], 8000, pick(rng, "PCM_16", "PCM_24", "FLOAT"))
        case _:
            path.parent.mkdir(exist_ok=True)
            onnx.save_tensor(onnx.numpy_helper.from_array(x, "x"), path)
            return path.parent, path
    return path, path
