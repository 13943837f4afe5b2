"""qkit.torch's layers, and the call that puts them into a network."""

import copy
import pickle

import pytest

import qkit

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402

from qkit.torch import ActivationBinarizer, BinaryConv2d, BinaryLinear, binarize  # noqa: E402


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def network():
    return nn.Sequential(
        nn.Conv2d(1, 4, 3),
        nn.Sequential(nn.Conv2d(4, 4, 3), nn.ReLU(), nn.Conv2d(4, 4, 3)),
        nn.Flatten(),
        nn.Linear(16, 8),
        nn.Linear(8, 2),
    )


def binary_names(module):
    layers = module.named_modules()
    return [name for name, layer in layers if isinstance(layer, BinaryConv2d | BinaryLinear)]


def test_the_first_training_batch_sets_the_scale():
    binarizer, x = ActivationBinarizer(4), torch.randperm(4000).reshape(1000, 4).float()
    binarizer.eval()(x)
    assert (binarizer.scale.item(), binarizer.thresholds.tolist()) == (1, [0.5] * 4)

    y = binarizer.train()(x)
    assert binarizer.scale.item() == pytest.approx(3996)
    assert torch.equal(y, torch.where(x > binarizer.scale / 2, binarizer.scale, 0))
    binarizer(2 * x)
    assert binarizer.scale.item() == pytest.approx(3996)


def test_a_batch_that_gives_no_scale_is_passed_over():
    binarizer = ActivationBinarizer(4)
    for value in (0.0, -1.0, float("nan"), float("inf")):
        binarizer(torch.full((2, 4), value))
    binarizer(torch.ones(0, 4))
    with pytest.raises(qkit.Error, match="must broadcast"):
        binarizer(torch.ones(2, 5))
    binarizer(torch.full((2, 4), 3.0))
    assert binarizer.scale.item() == pytest.approx(3)


def test_the_scale_survives_a_checkpoint():
    trained, x = binarize(network()), torch.randn(3, 1, 8, 8)
    trained(x)
    resumed = binarize(network())
    resumed.load_state_dict(trained.state_dict())
    for other in (resumed, copy.deepcopy(trained), pickle.loads(pickle.dumps(trained))):
        assert torch.equal(other(5 * x), trained(5 * x))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("scaling", ["xnor", "dorefa"])
@pytest.mark.parametrize("is_conv", [True, False])
def test_a_layer_is_the_float_layer_on_binary_operands(is_conv, scaling, dtype):
    if is_conv:
        layer = BinaryConv2d(4, 6, 3, 2, padding=1, groups=2, scaling=scaling, dtype=dtype)
        plain = nn.Conv2d(4, 6, 3, 2, padding=1, groups=2, dtype=dtype)
    else:
        layer, plain = BinaryLinear(5, 6, scaling=scaling, dtype=dtype), nn.Linear(5, 6)
    x = torch.randn(2, 4, 5, 5, dtype=dtype)
    y = layer(x)

    w, scale = layer.weight.detach(), layer.input_binarizer.scale.detach()
    axes = list(range(scaling == "xnor", w.ndim))
    plain.weight = nn.Parameter(w.abs().mean(axes, keepdim=True) * w.sign())
    plain.bias = nn.Parameter(layer.bias.detach())
    expected = plain(scale * (x > scale / 2))
    torch.testing.assert_close(y, expected)

    (y.square().sum() + expected.square().sum()).backward()
    torch.testing.assert_close(layer.weight.grad, plain.weight.grad)
    assert all(parameter.grad.any() for parameter in layer.input_binarizer.parameters())


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ["1.0", "1.2", "3"]),
        ({"exclude": "1"}, ["3"]),
        ({"exclude": ["*.2", "0"]}, ["1.0", "3"]),
        ({"include": ["0", "1.*"], "exclude": "1.0"}, ["0", "1.2"]),
        ({"include": "*"}, ["0", "1.0", "1.2", "3", "4"]),
    ],
)
def test_the_layers_that_are_chosen(options, expected):
    module = network()
    assert binarize(module, **options) is module
    assert binary_names(module) == expected


def test_binarize_keeps_parameters_hooks_and_mode():
    module, calls = network().double().eval(), []
    before = dict(module.named_parameters())
    module[3].register_forward_hook(lambda *_: calls.append("called"))
    binarize(module, "dorefa")(torch.randn(3, 1, 8, 8).double())
    assert all(module.get_parameter(name) is parameter for name, parameter in before.items())
    assert calls == ["called"]
    assert not any(part.training for part in module.modules())
    assert "'dorefa'" in repr(module[3])


def test_a_subclass_is_left_alone():
    class Doubled(nn.Linear):
        def forward(self, x):
            return 2 * super().forward(x)

    module = nn.Sequential(Doubled(2, 2), nn.Linear(2, 2), Doubled(2, 2), nn.Linear(2, 2))
    assert binary_names(binarize(module)) == ["1"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"include": "conv*"}, r"include has 'conv\*', which matches no Conv2d or Linear"),
        ({"exclude": "2"}, "exclude has '2'"),
        ({"exclude": 2}, "exclude takes strings"),
        ({"exclude": "*"}, "no plain Conv2d or Linear is left"),
        ({"scaling": "sign"}, "scaling must be one of"),
    ],
)
def test_a_mistake_changes_nothing(options, message):
    module = network()
    with pytest.raises(qkit.Error, match=message):
        binarize(module, **options)
    assert binary_names(module) == []
