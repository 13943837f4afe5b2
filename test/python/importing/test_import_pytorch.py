"""PyTorch's modules and exported programs, beside PyTorch itself."""

import numpy as np
import pytest

import qkit
from support.checks import PLAIN, run

torch = pytest.importorskip("torch")
nn = torch.nn


def sqnr(expected, actual):
    expected = expected.detach().numpy()
    return 10 * np.log10(np.square(expected).sum() / np.square(expected - actual).sum())


def shapes_of(model):
    return {port.name: port.shape for port in qkit.Session(model).get_inputs()}


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.fixture
def network():
    layers = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Dropout(), nn.AdaptiveAvgPool2d(1)
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(8, 4))


def test_five_lines_for_a_timm_model(tmp_path):
    timm = pytest.importorskip("timm")
    pairs = torch.utils.data.TensorDataset(torch.randn(8, 3, 64, 64), torch.arange(8))

    module = timm.create_model("test_resnet", pretrained=False)
    loader = torch.utils.data.DataLoader(pairs, batch_size=4)
    small = qkit.quantize(module, loader)
    small.save(tmp_path / "small.qkit")

    assert shapes_of(tmp_path / "small.qkit") == {"x": ["batch", 3, 64, 64]}
    x = torch.randn(3, 3, 64, 64)
    assert sqnr(module.eval()(x), run(small, {"x": x.numpy()})[0]) > 20
    assert small.int8_share > 0.9


def test_five_lines_for_an_encoder_of_hugging_faces(tmp_path):
    transformers = pytest.importorskip("transformers")
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *"abcdefgh"]
    tokenizer = transformers.BertTokenizer(vocab={word: i for i, word in enumerate(words)})
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.BertConfig(vocab_size=len(words), intermediate_size=64, **sizes)
    texts = ["a b c", "h g f e d", "b", "c c a h", "d e", "f a g b h c"]

    module = transformers.BertForSequenceClassification(config)
    data = tokenizer(texts, padding=True, return_tensors="pt")
    small = qkit.quantize(module, {**data, "labels": torch.zeros(6, dtype=torch.long)})
    small.save(tmp_path / "small.qkit")

    assert shapes_of(tmp_path / "small.qkit") == {name: ["batch", "length"] for name in data}
    longer = tokenizer(["a b c d e f g h a b c", "h", "g g"], padding=True, return_tensors="pt")
    feed = {name: values.numpy() for name, values in longer.items()}
    (logits,) = qkit.Session(small).run(["logits"], feed)
    assert sqnr(module.eval()(**longer).logits, logits) > 20
    assert qkit.calibrate(module, tokenizer(texts)).samples == len(texts)


FORMS = {
    "a tensor": lambda x, y: x,
    "a pair": lambda x, y: (x.double(), y),
    "a data set": torch.utils.data.TensorDataset,
    "samples": lambda x, y: list(x.numpy()),
    "pairs of batches, once": lambda x, y: zip(x.split(4), y.split(4), strict=True),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_data_gives_the_same_samples(network, form):
    x = torch.randn(6, 3, 8, 8)
    statistics = qkit.calibrate(network, FORMS[form](x, torch.arange(6)))
    assert statistics.samples == 6
    assert statistics.ranges["input"] == (x.min(), x.max())
    assert all(part.training for part in network.modules())


def test_an_axis_that_varies_is_free(network):
    batches = [torch.randn(1, 3, 8, width) for width in (8, 12, 9)]
    small = qkit.quantize(network, batches, **PLAIN)
    assert shapes_of(small) == {"input": ["batch", 3, 8, "length"]}

    x = torch.randn(4, 3, 8, 20)
    labels = network.eval()(x).argmax(1)
    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(x, labels), batch_size=3)
    report = qkit.compare(network, small, loader, labels=True, advice=False)
    assert (report.samples, report.scores[0].original) == (4, 1)


def test_an_exported_program(network):
    x, batch = torch.randn(2, 3, 8, 8), torch.export.Dim("batch")
    model = qkit.load(torch.export.export(network.eval(), (x,), dynamic_shapes=[{0: batch}]))
    x = torch.randn(5, 3, 8, 8)
    assert sqnr(network(x), run(model, {"input": x.numpy()})[0]) > 100


def test_what_cannot_be_exported(network):
    with pytest.raises(qkit.Error, match="needs data"):
        qkit.quantize(network)
    with pytest.raises(qkit.Error, match=r"PyTorch cannot export it: RuntimeError: .*channels"):
        qkit.quantize(network, torch.randn(2, 5, 8, 8))
    with pytest.raises(qkit.Error, match="keys are 'image', but the module takes 'input'"):
        qkit.quantize(network, {"image": torch.randn(2, 3, 8, 8)})
    with pytest.raises(qkit.Error, match="no samples"):
        qkit.quantize(network, [])


class Around(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.layer, self.function = nn.Linear(8, 4), function

    def forward(self, x, mask=None):
        return self.function(self.layer(x) if mask is None else self.layer(x) * mask)


def test_a_batch_that_the_code_has_frozen():
    x, module = torch.randn(32, 8), Around(lambda y: y.view(len(y), 2, -1))
    small = qkit.quantize(module, x, **PLAIN)
    assert sqnr(module(x[:6]), run(small, {"x": x[:6].numpy()})[0]) > 30
    for function in (lambda y: y / len(y)), (lambda y: y * 2 if y.shape[0] > 40 else y):
        with pytest.raises(qkit.Error, match=r"wrong for a batch of (3|41), since its code"):
            qkit.quantize(Around(function), x, **PLAIN)


@pytest.mark.parametrize(
    ("function", "size"),
    [
        (lambda y: y * 2 if y.size(1) % 4 else y, 8),
        (lambda y: y * 2 if y.size(1) == 100 else y, 100),
        (lambda y: y.argmax(-1) + (100 if y.size(1) > 1 else 0), 1),
    ],
)
def test_a_branch_on_the_length(function, size):
    with pytest.raises(qkit.Error, match=f"wrong for a length of {size}, since its code branches"):
        qkit.calibrate(Around(function), [torch.randn(2, length, 8) for length in (5, 10)])


def test_data_that_could_be_misread():
    x, module = torch.randn(6, 8), nn.Linear(8, 8)
    with pytest.raises(qkit.Error, match="two batches, or inputs and their targets"):
        qkit.calibrate(module, (x, x * 100))

    model = qkit.load(torch.export.export(module, (x,)))
    tools, labels = torch.utils.data, module(x).argmax(1)
    batches = tools.BatchSampler(tools.RandomSampler(x), 2, drop_last=False)
    for options in {"shuffle": True}, {"batch_sampler": batches}:
        with pytest.raises(qkit.Error, match="loses the order of the labels"):
            qkit.compare(model, model, tools.DataLoader(x, **options), labels=labels)
    report = qkit.compare(model, model, tools.DataLoader(x, 2), labels=labels, advice=False)
    assert report.scores[0].original == 1


def test_nested_outputs_optional_inputs_and_the_names_of_layers():
    module = Around(lambda y: {"x": y, "state": (y + 1, None, y * 2)})
    x, mask = torch.randn(6, 8), torch.rand(6, 4)
    small = qkit.quantize(nn.DataParallel(module), {"x": x, "mask": mask}, exclude="layer/*")
    assert [it.name for it in qkit.Session(small).get_outputs()] == ["x_out", "state.0", "state.2"]
    assert list(shapes_of(small)) == ["x", "mask"]
    with pytest.raises(qkit.Error, match="keys are 'x', 'masks'"):
        qkit.quantize(module, {"x": x, "masks": mask})
    with pytest.raises(qkit.Error, match="3 parts; make each item a dict"):
        qkit.quantize(module, [(x, mask, torch.zeros(6))])


def test_samples_that_a_layer_would_take_for_batches():
    class Endless(torch.utils.data.Dataset):
        def __len__(self):
            return 5

        def __getitem__(self, _):
            return torch.randn(2, 16)

    for data in list(torch.randn(5, 2, 16)), Endless():
        assert qkit.calibrate(nn.Conv1d(2, 3, 3), data).samples == 5
