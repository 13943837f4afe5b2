"""Has qkit and PyTorch's Triton each compile something with its own LLVM.

The arguments are the two names, in the order in which they are imported and used.
"""

import os
import sys
import tempfile


def use_qkit():
    import numpy as np

    import qkit

    rows = np.float32([[0, 255], [255, 0]])
    assert qkit.Table.quantize(rows).reduce([0, 1], [2]).tolist() == [[255, 255]]


def use_triton():
    os.environ["TRITON_DEFAULT_FP_FUSION"] = "0"  # It warns unless this is set.
    import torch
    import triton
    from triton.backends.compiler import GPUTarget

    @triton.jit
    def clear(pointer):
        triton.language.store(pointer, 0.0)

    source = triton.compiler.ASTSource(clear, {"pointer": "*fp32"})
    with tempfile.TemporaryDirectory() as cache:
        os.environ["TRITON_CACHE_DIR"] = cache
        assert "st.global" in triton.compile(source, GPUTarget("cuda", 80, 32)).asm["ptx"]
    assert torch.ones(2).sum() == 2


if __name__ == "__main__":
    for name in sys.argv[1:]:
        {"qkit": use_qkit, "triton": use_triton}[name]()
