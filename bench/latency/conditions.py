"""Which networks race, and under which conditions."""

import os
from dataclasses import dataclass

IMAGENET_MODELS = {
    "resnet18": "ResNet-18",
    "resnet50": "ResNet-50",
    "mobilenetv2": "MobileNetV2",
    "squeezenet1_1": "SqueezeNet 1.1",
}
TINY_MODELS = {"resnet8": "ResNet-8", "ds-cnn": "DS-CNN", "vww-96": "Visual wake words"}
TITLES = IMAGENET_MODELS | TINY_MODELS


@dataclass(frozen=True)
class Condition:
    name: str
    threads: int = 1
    batch: int = 1
    side: int | None = None  # Of the pictures, where it is not the model's own.

    def applies_to(self, model: str) -> bool:
        has_cores = self.threads <= len(os.sched_getaffinity(0))
        return has_cores and (self.side is None or model in IMAGENET_MODELS)


HEADLINE = Condition("1-thread")
CONDITIONS = [
    HEADLINE,
    Condition("2-threads", threads=2),
    Condition("16-threads", threads=16),
    Condition("batch-16", batch=16),
    Condition("160x160", side=160),
    Condition("320x320", side=320),
]
