"""NNCF's tests of its binarization functions, and the same bytes from every target."""

import os

import numpy as np
import pytest

import qkit
from support.checks import assert_same

torch = pytest.importorskip("torch")

from qkit.torch import binarize_activations, binarize_weights  # noqa: E402

LARGE = pytest.mark.skipif(not os.environ.get("QKIT_LARGE"), reason="set QKIT_LARGE=1 to run this")
NNCF_SHAPES = [
    pytest.param((batch, *shape), marks=marks, id="x".join(map(str, (batch, *shape))))
    for batch, marks in [(1, ()), (32, LARGE)]
    for shape in [(96, 112, 112), (192, 28, 28), (576, 14, 14)]
]
DTYPES = ["float32", "float64"]
SCALINGS = ["xnor", "dorefa"]
ODD_SHAPES = [(3, 5, 7, 3), (37, 19), (4, 1, 33), (1, 3, 1), (9, 7, 61, 67)]
COMPILED = [("generic", 1), ("cpu", 1), ("cpu", 3), ("cuda", 1)]


def expected_weights(w, scaling):
    axes = tuple(range(1, w.ndim)) if scaling == "xnor" else None
    magnitude = np.abs(w).mean(axes, np.float64, keepdims=True).astype(w.dtype)
    return np.where(w > 0, magnitude, -magnitude)


def expected_activations(x, s, t, g):
    """Returns the result, then the gradients of x, s and t."""
    y = np.where(x > t * s, s, 0)
    of_s = (g * np.where(x <= s, (y - x) / s, 1)).sum(dtype=np.float64)
    lengths = (1,) * (x.ndim - t.ndim) + t.shape
    axes = tuple(axis for axis, length in enumerate(lengths) if length == 1)
    of_t = -np.where((x > 0) & (x < s), g, 0).sum(axes, np.float64)
    sums = [of.astype(x.dtype).reshape(like.shape) for of, like in [(of_s, s), (of_t, t)]]
    return [y, np.where((x >= 0) & (x <= s), g, 0), *sums]


def differentiate(function, arrays, gradient, **options):
    """Returns the result, then the gradient of each array. All keep their strides."""
    tensors = [torch.from_numpy(array).requires_grad_() for array in arrays]
    result = function(*tensors, **options)
    gradients = torch.autograd.grad(result, tensors, torch.from_numpy(gradient))
    return [tensor.detach().numpy() for tensor in (result, *gradients)]


def assert_activations(x, s, t, g):
    actual = differentiate(binarize_activations, [x, s, t], g)
    expected = expected_activations(x, s, t, g)
    assert_same(actual[0], expected[0])
    assert_same(actual[1], expected[1])
    for sums, wanted in zip(actual[2:], expected[2:], strict=True):
        np.testing.assert_allclose(sums, wanted, rtol=1e-6, strict=True)
    return actual


def nncf_data(rng, shape, dtype):
    return (rng.uniform(-1, 1, shape) * rng.random() + rng.random()).astype(dtype)


def operands(rng, shape, dtype="float32"):
    x, g = rng.standard_normal((2, *shape)).astype(dtype)
    t = rng.uniform(-1, 1, (1, shape[1]) + (1,) * (len(shape) - 2)).astype(dtype)
    return x, np.array([0.9], dtype), t, g


def stored_as(array, order):
    return np.ascontiguousarray(array.transpose(order)).transpose(np.argsort(order))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("scaling", SCALINGS)
@pytest.mark.parametrize("shape", NNCF_SHAPES)
def test_weights_at_nncf_shapes(rng, shape, scaling, dtype):
    w, g = nncf_data(rng, shape, dtype), np.ones(shape, dtype)
    y, of_w = differentiate(binarize_weights, [w], g, scaling=scaling)
    np.testing.assert_allclose(y, expected_weights(w, scaling), rtol=1e-6, strict=True)
    assert_same(of_w, g)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", NNCF_SHAPES)
def test_activations_at_nncf_shapes(rng, shape, dtype):
    s, t = rng.random(1).astype(dtype), rng.uniform(-1, 1, (1, shape[1], 1, 1)).astype(dtype)
    assert_activations(nncf_data(rng, shape, dtype), s, t, np.ones(shape, dtype))


@pytest.mark.parametrize(
    ("w", "scaling", "expected"),
    [
        ([0.5, -1.5, 0, 2, -0.25, -0.25, 1, -0.5], "xnor", [1, -1, -1, 1, -0.5, -0.5, 0.5, -0.5]),
        (
            [0.5, -1.5, 0, 2, -0.25, -0.25, 1, -0.5],
            "dorefa",
            [0.75, -0.75, -0.75, 0.75, -0.75, -0.75, 0.75, -0.75],
        ),
        ([0.0, -1, -1, 0, 0, -1, -1, 0], "xnor", [-0.5] * 8),
    ],
)
def test_known_weights(w, scaling, expected):
    y = binarize_weights(torch.tensor(w).reshape(2, 1, 2, 2), scaling)
    assert y.flatten().tolist() == expected


def test_known_activations_on_the_ends_of_the_intervals():
    x = np.float32([[[[-1, 0, 0.5], [1, 2, 3]], [[-1, -0.5, 0], [1.5, 2, 2.5]]]])
    s, t = np.float32([2]), np.float32([[[[0.5]], [[-0.25]]]])
    results = differentiate(binarize_activations, [x, s, t], np.ones_like(x))
    assert [result.tolist() for result in results] == [
        [[[[0, 0, 0], [0, 2, 2]], [[0, 0, 2], [2, 2, 2]]]],
        [[[[0, 1, 1], [1, 1, 0]], [[0, 0, 1], [1, 1, 0]]]],
        [3.75],
        [[[[-2]], [[-1]]]],
    ]


def test_known_gradients_of_a_batch():
    x = np.float32([0.875, 0.5, 0.25, -0.125, 0, -0.5, -0.5, -0.5, -0.25, 0.75, 0.5, 0.875])
    g = np.float32([0, 0.5, 2, 1, 0.5, 0, 0.5, 2, -1, 1.5, 1, -2])
    arrays = [x.reshape(2, 2, 1, 3), np.float32([0.5]), np.float32([[[[0.25]], [[0.75]]]])]
    _, of_x, of_s, of_t = differentiate(binarize_activations, arrays, g.reshape(2, 2, 1, 3))
    assert of_x.ravel().tolist() == [0, 0.5, 2, 0, 0.5, 0, 0, 0, 0, 0, 1, 0]
    assert (of_s.tolist(), of_t.tolist()) == ([2.75], [[[[-2]], [[0]]]])


def assert_same_everywhere(function, arrays, gradient, **options):
    expected = differentiate(function, arrays, gradient, target="reference", **options)
    for target, threads in COMPILED:
        actual = differentiate(
            function, arrays, gradient, target=target, threads=threads, **options
        )
        for result, wanted in zip(actual, expected, strict=True):
            assert_same(result, wanted, f"{target} with {threads} threads against reference")
    return expected


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", ODD_SHAPES, ids=str)
def test_every_target_gives_the_same_bytes(rng, shape, dtype):
    x, s, t, g = operands(rng, shape, dtype)
    assert_activations(x, s, t, g)
    assert_same_everywhere(binarize_activations, [x, s, t], g)
    for scaling in SCALINGS:
        y, _ = assert_same_everywhere(binarize_weights, [x], g, scaling=scaling)
        np.testing.assert_allclose(y, expected_weights(x, scaling), rtol=1e-6)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", ODD_SHAPES[:2], ids=str)
def test_values_that_are_not_finite(rng, shape, dtype):
    x, s, t, g = operands(rng, shape, dtype)
    x.flat[:4] = np.nan, np.inf, -0.0, -np.nan
    y, of_x, of_s, of_t = assert_same_everywhere(binarize_activations, [x, s, t], g)
    assert (y.flat[0], y.flat[1], of_x.flat[0], of_x.flat[1]) == (0, s[0], 0, 0)
    assert np.isfinite(of_s).all() and np.isfinite(of_t).all()

    w, _ = assert_same_everywhere(binarize_weights, [x], g)
    assert np.isnan(w[0]).all() and np.isfinite(w[1:]).all()
    x.flat[4], g.flat[5] = -np.inf, np.nan
    assert np.isnan(assert_same_everywhere(binarize_activations, [x, s, t], g)[2])


@pytest.mark.parametrize("order", [(0, 2, 3, 1), (1, 0, 2, 3), (3, 1, 0, 2)], ids=str)
def test_a_result_keeps_the_order_of_its_input(rng, order):
    x, s, t, g = operands(rng, (3, 5, 7, 3))
    x = stored_as(x, order)
    for gradient in (g, stored_as(g, order)):
        y, of_x, _, _ = assert_activations(x, s, t, gradient)
        assert y.strides == of_x.strides == x.strides
    w, _ = differentiate(binarize_weights, [x], g)
    np.testing.assert_allclose(w, expected_weights(x, "xnor"), rtol=1e-6)
    assert w.strides == x.strides


def test_tensors_with_gaps(rng):
    x, s, t, g = operands(rng, (3, 10, 7, 6))
    assert_activations(x[:, ::2, :, 1:4], s, t[:, ::2], g[:, 1::2, :, ::2])


def test_an_expanded_gradient(rng):
    x, s, t, g = operands(rng, (3, 5, 7, 3))
    tensor = torch.from_numpy(x).requires_grad_()
    binarize_activations(tensor, torch.from_numpy(s), torch.from_numpy(t)).sum().backward()
    assert_same(tensor.grad.numpy(), expected_activations(x, s, t, np.ones_like(g))[1])


@pytest.mark.parametrize("shape", [(), (1, 1, 1, 1), (5, 1, 1), (3,), (3, 1, 1, 1)], ids=str)
def test_thresholds_broadcast(rng, shape):
    x, s, _, g = operands(rng, (3, 5, 7, 3))
    assert_activations(x, s.reshape(()), rng.uniform(-1, 1, shape).astype(np.float32), g)


@pytest.mark.parametrize("shape", [(0, 5, 7, 3), (2, 5, 0, 3)], ids=str)
def test_an_empty_tensor(rng, shape):
    *arrays, g = operands(rng, shape)
    y, _, of_s, of_t = differentiate(binarize_activations, arrays, g)
    assert y.shape == shape and not of_s.any() and not of_t.any()


def test_a_result_may_be_changed_in_place():
    x = torch.tensor([[0.25, 0.75, 2]], requires_grad=True)
    binarize_activations(x, torch.ones(1), torch.tensor(0.5)).mul_(3).sum().backward()
    assert x.grad.tolist() == [[3, 3, 0]]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"x": np.ones((2, 3))}, "x must be a torch.Tensor, but is ndarray"),
        ({"x": torch.ones(2, 3, device="meta")}, "runs on the CPU, but x is on meta"),
        ({"x": torch.ones(2, 3).half()}, "float32 or torch.float64, but is torch.float16"),
        ({"x": torch.ones(2, 3).to_sparse()}, "x must be a dense tensor"),
        ({"scale": torch.ones(1).double()}, "scale must be torch.float32 as x is"),
        ({"scale": torch.ones(3)}, r"scale must have one element, but has shape \[3\]"),
        ({"thresholds": torch.ones(2)}, r"their shapes are \[2\] and \[2, 3\]"),
        ({"thresholds": torch.ones(2, 3)}, "at most one axis"),
        ({"thresholds": torch.ones(1, 1, 3)}, "must broadcast to x"),
        ({"target": "abacus"}, "abacus"),
        ({"threads": 0}, "threads must be a positive integer"),
    ],
)
def test_wrong_activations(changes, message):
    arguments = {"x": torch.ones(2, 3), "scale": torch.ones(1), "thresholds": torch.ones(3)}
    with pytest.raises(qkit.Error, match=message):
        binarize_activations(**arguments | changes)


def test_wrong_weights():
    with pytest.raises(qkit.Error, match="scaling must be one of 'xnor', 'dorefa', but is 'sign'"):
        binarize_weights(torch.ones(2, 2), "sign")
    with pytest.raises(qkit.Error, match=r"has shape \[2, 0\]"):
        binarize_weights(torch.ones(2, 0))
    with pytest.raises(qkit.Error, match=r"but is torch\.bfloat16"):
        binarize_weights(torch.ones(2, 2).bfloat16())
