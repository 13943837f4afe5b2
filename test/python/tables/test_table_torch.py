"""Tables have the bytes and the sums of PyTorch, which are FBGEMM's."""

import numpy as np
import pytest

import qkit
from qkit import Table
from support.checks import assert_same
from support.graphs import FASHION_RESNET
from support.table_oracle import BITS, boundaries, glove, random_bags, random_rows

torch = pytest.importorskip("torch")


def operator(bits, name):
    return getattr(
        torch.ops.quantized, f"embedding_bag_{'byte' if bits == 8 else f'{bits}bit'}_{name}"
    )


def assert_like_torch(rng, x, bits):
    table = Table.quantize(x, bits)
    assert_same(table.packed, operator(bits, "prepack")(torch.from_numpy(x)).numpy())
    packed = torch.from_numpy(table.packed)
    assert_same(table.dequantize(), operator(bits, "unpack")(packed).numpy())

    for dtype, is_weighted in [(np.int32, True), (np.int64, False)]:
        indices, lengths, weights = random_bags(rng, len(x), 50, 40, dtype)
        indices, offsets = map(torch.from_numpy, (indices, boundaries(lengths)[:-1]))
        weights = torch.from_numpy(weights) if is_weighted else None
        sums = operator(bits, "rowwise_offsets")(
            packed, indices, offsets, per_sample_weights=weights
        )
        assert_same(table.reduce(indices, offsets=offsets, weights=weights), sums.numpy())


@pytest.mark.parametrize("bits", BITS)
@pytest.mark.parametrize("code_bytes", [1, 2, 5, 8, 17, 32, 63, 64, 129])
def test_random_tables(rng, bits, code_bytes):
    assert_like_torch(rng, random_rows(rng, 200, code_bytes * 8 // bits), bits)


@pytest.mark.parametrize("bits", BITS)
def test_a_table_of_float16(rng, bits):
    assert_like_torch(rng, random_rows(rng, 200, 64, np.float16), bits)


@pytest.mark.parametrize(("bits", "width"), [(8, 50), (4, 50), (2, 48)])
def test_glove(rng, data_folder, bits, width):
    assert_like_torch(rng, glove(data_folder)[:, :width].copy(), bits)


def test_a_negative_scale(rng):
    x = np.float32([[1000.30, 1000.31, 1000.32, 1000.33]])
    assert Table.quantize(x, 4).packed[0, 2:4].view(np.float16) < 0
    assert_like_torch(rng, x, 4)


@pytest.mark.parametrize("mode", ["sum", "mean"])
def test_an_embedding_bag_module(rng, mode):
    torch.manual_seed(0)
    module = torch.nn.EmbeddingBag(20, 16, mode=mode).requires_grad_(False)
    indices = torch.from_numpy(rng.integers(0, 20, (6, 5)))
    result = Table.plain(module.weight).reduce(indices, mode=mode)
    np.testing.assert_allclose(result, module(indices).numpy(), rtol=0, atol=1e-6, strict=True)


@pytest.mark.parametrize(
    "function",
    [Table.quantize, qkit.numerics.min_max, lambda data: qkit.calibrate(FASHION_RESNET, data)],
)
def test_a_tensor_that_numpy_cannot_see(function):
    with pytest.raises(qkit.Error, match=r"cannot be read as an array: .*detach"):
        function(torch.nn.Embedding(3, 4).weight)
