"""Running compiled code with its buffers between pages that no one may touch."""

import subprocess

import numpy as np

from support import hosts

CPU_TARGETS = ["generic", *hosts.NATIVE]


def assert_stays_in_bounds(folder, model, feeds):
    """Tries each target that this host can run, and checks its bytes against the interpreter's."""
    model.save(folder / "model.qkit")
    inputs = []
    for index, port in enumerate(model._handle.inputs):
        inputs.append(folder / f"input{index}.npy")
        np.save(inputs[-1], feeds[port.name].view(port.dtype))
    command = ["qkit-run-guarded", folder / "model.qkit", ",".join(CPU_TARGETS), *inputs]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, f"status {result.returncode} after {result.stderr}"
    assert "generic" in result.stderr
