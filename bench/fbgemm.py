"""FBGEMM's rowwise tables, through PyTorch's operators."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from bench.data import Floats

_FORMAT_NAMES = {8: "byte", 4: "4bit", 2: "2bit"}


@dataclass(frozen=True)
class Bags:
    indices: NDArray[np.integer]
    offsets: NDArray[np.integer]
    include_last_offset: bool


def use_threads(threads: int) -> None:
    torch.set_num_threads(threads)


def packing(floats: Floats, bits: int) -> Callable[[], Any]:
    """Returns a call that packs `floats` into a tensor."""
    return partial(operator(bits, "prepack"), torch.from_numpy(floats))


def reduction(packed: NDArray[np.uint8], bits: int, bags: Bags) -> Callable[[], Any]:
    """Returns a call that sums `bags`. No array is copied."""
    tensors = map(torch.from_numpy, (packed, bags.indices, bags.offsets))
    # A keyword costs PyTorch time on every call, so it is passed only when it is needed.
    keywords = {"include_last_offset": True} if bags.include_last_offset else {}
    return partial(operator(bits, "rowwise_offsets"), *tensors, **keywords)


def operator(bits: int, suffix: str) -> Any:
    return getattr(torch.ops.quantized, f"embedding_bag_{_FORMAT_NAMES[bits]}_{suffix}").default
