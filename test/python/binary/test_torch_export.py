"""From PyTorch to packed kernels."""

import copy
import runpy
import sys

import numpy as np
import pytest

import qkit
from support.checks import assert_close, run, run_everywhere, run_onnxruntime
from support.graphs import REPOSITORY

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402

from qkit.torch import BinaryLinear, binarize, binarize_weights, export  # noqa: E402


@pytest.fixture(autouse=True)
def seed_and_one_thread():
    """On a busy machine, PyTorch's spinning workers make small networks many times slower."""
    torch.manual_seed(0)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "network.onnx"


def count_binary_layers(model):
    return sum(str(model).count(f"qkit.binary_{op} ") for op in ("conv", "matmul"))


def nncf_layer(inputs, outputs, size, weight_fill, bias_fill):
    layer = nn.Conv2d(inputs, outputs, size).requires_grad_(False)
    layer.weight.fill_(weight_fill).add_(torch.eye(size))
    layer.bias.fill_(bias_fill)
    return layer


def nncf_model(depth):
    return nn.Sequential(nncf_layer(1, 2, 2, -1, -2), nncf_layer(2, 1, 3, 0, 0))[:depth]


@pytest.mark.parametrize(
    ("depth", "weights", "biases", "expected"),
    [
        (1, (8, 4), (2, 2), np.full((1, 2, 3, 3), -4.0)),
        (2, (26, 10), (3, 2), np.full((1, 1, 1, 1), -24.0)),
    ],
)
def test_nncf_models_in_float(path, depth, weights, biases, expected):
    module, x = nncf_model(depth), torch.ones(1, 1, 4, 4)
    assert module[0].weight.tolist() == [[[[0, -1], [-1, 0]]]] * 2
    for name, counts in [("weight", weights), ("bias", biases)]:
        values = torch.cat([getattr(layer, name).flatten() for layer in module])
        assert (len(values), values.count_nonzero()) == counts
    export(module, x, path)
    assert run_everywhere(path, {"input": x.numpy()})[0].tolist() == expected.tolist()


# Every weight of the first layer becomes -0.5, and the second layer sees only zeros.
@pytest.mark.parametrize(("depth", "expected"), [(1, -4), (2, 0)])
def test_nncf_models_binarized(path, depth, expected):
    module, x = binarize(nncf_model(depth), include="*"), torch.ones(1, 1, 4, 4)
    assert (binarize_weights(module[0].weight) == -0.5).all()
    for layer in module:
        layer.input_binarizer.has_scale.fill_(True)
    export(module, x, path)
    packed = qkit.quantize(path)
    assert count_binary_layers(packed) == depth
    assert (module(x) == expected).all()
    assert (run_everywhere(packed, {"input": x.numpy()})[0] == expected).all()


def trained_network(scaling="xnor"):
    """Has padding, odd channel counts, a pool, and gains of both signs."""
    module = nn.Sequential(
        *(nn.Conv2d(2, 9, 3, padding=1), nn.BatchNorm2d(9), nn.ReLU()),
        *(nn.Conv2d(9, 33, 3, 2, padding=1), nn.BatchNorm2d(33), nn.ReLU()),
        *(nn.Conv2d(33, 7, 3, padding=1, bias=False), nn.BatchNorm2d(7), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(28, 20), nn.BatchNorm1d(20), nn.Linear(20, 3)),
    )
    binarize(module, scaling).to(memory_format=torch.channels_last)
    for name, parameter in module.named_parameters():
        if "threshold" in name or name in ("4.weight", "7.weight"):
            nn.init.normal_(parameter)
    optimizer = torch.optim.Adam(module.parameters(), 0.01)
    for x in torch.randn(20, 16, 2, 8, 8):
        optimizer.zero_grad()
        nn.functional.mse_loss(module(x), x[:, 0, 0, :3]).backward()
        optimizer.step()
    return module


@pytest.mark.parametrize("scaling", ["xnor", "dorefa"])
def test_a_trained_network_is_packed_and_computes_the_same(path, scaling):
    module, x = trained_network(scaling), torch.randn(5, 2, 8, 8)
    export(module, x[:1], path)
    feeds, expected = {"input": x.numpy()}, module.eval()(x).detach().numpy()
    assert expected.std(axis=0).all()
    assert_close(run_onnxruntime(path, feeds)[0], expected)
    assert_close(run(path, feeds)[0], expected)

    packed = qkit.quantize(path)
    assert count_binary_layers(packed) == 3
    assert_close(run_everywhere(packed, feeds)[0], expected)
    assert qkit.Session(packed).get_inputs()[0].shape == ["batch", 2, 8, 8]

    with_int8 = qkit.quantize(path, x.numpy())
    assert count_binary_layers(with_int8) == 3
    assert with_int8.int8_share > 0


def test_export_leaves_the_module_as_it_was(path):
    module = trained_network()
    before = copy.deepcopy(module)
    export(module, torch.randn(2, 2, 8, 8), path)
    assert module.training and repr(module) == repr(before)
    torch.testing.assert_close(module.state_dict(), before.state_dict(), rtol=0, atol=0)
    assert list(path.parent.iterdir()) == [path]


def test_several_inputs_and_outputs_and_shared_layers(path):
    class Pair(nn.Module):
        def __init__(self):
            super().__init__()
            self.left = self.right = BinaryLinear(6, 4)
            self.plain = nn.Linear(6, 4)
            self.plain.weight = self.left.weight

        def forward(self, a, b):
            return self.left(a) + self.right(b), self.plain(a)

    module, (a, b) = Pair(), torch.randn(2, 5, 6)
    expected = module(a, b)
    export(module, (a[:2], b[:2]), path)
    session = qkit.Session(qkit.quantize(path))
    outputs = session.run(["output0", "output1"], {"input0": a.numpy(), "input1": b.numpy()})
    for actual, wanted in zip(outputs, expected, strict=True):
        assert_close(actual, wanted.detach().numpy())


def test_mistakes(path):
    x, layer = torch.ones(1, 3), nn.Linear(3, 2)
    for arguments, message in [
        ((nn.Sequential(BinaryLinear(3, 2)), x, path), "'0.input_binarizer' has no scale yet"),
        ((nn.Linear(3, 2).double(), x.double(), path), "'weight' is torch.float64"),
        ((layer, x.numpy(), path), "example must be a tensor"),
        ((layer.state_dict(), x, path), "expected a torch.nn.Module"),
        ((layer, x, path.with_suffix(".qkit")), "must end in .onnx"),
        ((layer, x, path.parent / "missing" / "a.onnx"), "cannot write .*No such file"),
    ]:
        with pytest.raises(qkit.Error, match=message):
            export(*arguments)
    assert list(path.parent.iterdir()) == []


@pytest.mark.filterwarnings("ignore")
def test_a_plain_trace_is_refused(path):
    with pytest.raises(qkit.Error, match=r"use qkit\.torch\.export"):
        torch.onnx.export(BinaryLinear(3, 2), (torch.ones(1, 3),), path, dynamo=False)


def test_the_example(monkeypatch, capsys):
    monkeypatch.syspath_prepend(REPOSITORY / "examples")
    import fashion_mnist

    if not fashion_mnist.DEBIAN_FOLDER.is_dir():
        pytest.skip("install the Debian package dataset-fashion-mnist to run this")
    monkeypatch.setattr(sys, "argv", ["binary_fashion.py", "--epochs", "7", "--pictures", "1024"])
    runpy.run_path(str(REPOSITORY / "examples" / "binary_fashion.py"), run_name="__main__")
    lines = [line.replace("%", "").replace(",", "") for line in capsys.readouterr().out.split("\n")]
    _, int8, binary, _, afterwards = (line.split() for line in lines[-6:-1])
    assert (int8[0], binary[0]) == ("int8", "binary")
    assert float(binary[1]) > max(60, float(afterwards[-1]))
    assert float(binary[2]) >= 99.5
    assert float(binary[3]) < float(int8[3]) / 3
