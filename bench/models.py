"""The float classifiers that the suites measure, as ONNX models that end in logits."""

import warnings
from functools import partial
from pathlib import Path

import onnx

from bench import cache, data, tflite_models

HUB_MODELS = {
    "resnet18": "timm/resnet18.a1_in1k",
    "resnet50": "timm/resnet50.a1_in1k",
    "efficientnet_b0": "timm/efficientnet_b0.ra_in1k",
    "mobilenetv3": "timm/mobilenetv3_large_100.ra_in1k",
}
DATA_FOLDER_MODELS = {
    "mobilenetv2": "classifiers/mobilenetv2.onnx",
    "squeezenet1_1": "classifiers/squeezenet1_1.onnx",
    "resnet8": "mlperf_tiny/resnet8.onnx",
    "ds-cnn": "mlperf_tiny/kws_dscnn.onnx",
    "vww-96": "mlperf_tiny/vww_96.onnx",
    "visual-wake": "greenwaves/visual_wake.tflite",
    "mnist-8": "mnist/mnist-8.onnx",
}
NAMES = [*HUB_MODELS, *DATA_FOLDER_MODELS]
OTHER_THAN_IMAGENET = {
    "resnet8": data.cifar10,
    "ds-cnn": data.keywords,
    "vww-96": data.tiny_wake_pictures,
    "visual-wake": data.wake_pictures,
    "mnist-8": data.mnist,
}


def load(name: str, data_folder: Path | None) -> onnx.ModelProto:
    if name in HUB_MODELS:
        path = (data_folder or cache.FOLDER) / f"classifiers/{name}.onnx"
        if not path.exists():
            path = cache.file(f"{name}.onnx", lambda draft: _export(HUB_MODELS[name], draft))
    else:
        path = data.find(data_folder, DATA_FOLDER_MODELS[name])
    if path.suffix == ".tflite":
        key = cache.fingerprint(path.read_bytes(), Path(tflite_models.__file__).read_bytes())
        path = cache.file(f"{name}.{key}.onnx", partial(tflite_models.convert, path))
    model = onnx.load(path)
    cut_final_softmax(model.graph)
    return model


def samples(name: str, data_folder: Path | None, evaluation_count: int) -> data.Samples:
    return OTHER_THAN_IMAGENET.get(name, data.imagenet)(data_folder, evaluation_count)


def input_name(model: onnx.ModelProto) -> str:
    (name,) = input_names(model)
    return name


def input_names(model: onnx.ModelProto) -> list[str]:
    # Old exporters list the weights among the inputs.
    weights = {initializer.name for initializer in model.graph.initializer}
    return [value.name for value in model.graph.input if value.name not in weights]


def with_shapes_of(original: onnx.ModelProto, feed: data.Feed) -> onnx.ModelProto:
    """Returns a copy whose inputs have the very shapes of `feed`."""
    model = onnx.ModelProto()
    model.CopyFrom(original)
    del model.graph.value_info[:]
    for value in model.graph.input:
        if value.name in feed:
            dimensions = value.type.tensor_type.shape.dim
            for dimension, size in zip(dimensions, feed[value.name].shape, strict=True):
                dimension.dim_value = size
    for value in model.graph.output:
        for dimension in value.type.tensor_type.shape.dim:
            dimension.Clear()
    return model


def cut_final_softmax(graph: onnx.GraphProto) -> None:
    """A softmax would hide the error of every logit but the largest."""
    last = graph.node[-1]
    if last.op_type == "Softmax" and last.output[0] == graph.output[0].name:
        graph.output[0].name = last.input[0]
        del graph.node[-1]


def _export(hub_name: str, path: Path) -> None:
    try:
        # Imported here because they are large, and needless once the export is cached.
        import timm
        import torch

        network = timm.create_model(f"hf-hub:{hub_name}", pretrained=True).eval()
    except (ImportError, OSError) as error:
        raise data.UnavailableError(f"cannot load {hub_name} with timm: {error}") from error
    with warnings.catch_warnings():
        # The tracing exporter is deprecated, but it alone writes opset 13.
        warnings.simplefilter("ignore", DeprecationWarning)
        torch.onnx.export(
            network,
            (torch.zeros(1, 3, data.PICTURE_SIDE, data.PICTURE_SIDE),),
            path,
            input_names=["image"],
            output_names=["logits"],
            dynamic_axes={"image": {0: "batch"}, "logits": {0: "batch"}},
            opset_version=13,
            dynamo=False,
        )
