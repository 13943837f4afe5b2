"""Prints the seconds from Session(path) to its first result, and that result's bytes.

Usage: python -m bench.latency.first_result MODEL.qkit INPUT.npy TARGET
"""

import sys
import time

import numpy as np

import qkit


def main() -> None:
    model, input_file, target = sys.argv[1:]
    batch = np.load(input_file)
    start = time.perf_counter()
    session = qkit.Session(model, target)
    (output,) = session.run(None, {session.get_inputs()[0].name: batch})
    print(time.perf_counter() - start, output.tobytes().hex())


if __name__ == "__main__":
    main()
