"""Quantization and equalization."""

import os
from collections.abc import Callable, Iterable
from functools import partial
from typing import Literal, TypeAlias, get_args

from qkit import _native
from qkit._arguments import (
    as_integer,
    to_choice,
    to_flag,
    to_number,
    to_patterns,
    to_thread_count,
    wrong,
)
from qkit._calibration import calibrate, keep_samples
from qkit._data import Data
from qkit._model import Model, ModelSource, load
from qkit._native import Error
from qkit._paths import to_path
from qkit._progress import Progress
from qkit._sources import load_with_data
from qkit._statistics import SUFFIX, Statistics
from qkit._tables import ROW_BITS

Clip: TypeAlias = Literal[
    "auto", "minmax", "average", "stddev", "gauss", "laplace", "percentile", "entropy", "mse"
]
CLIPS: tuple[str, ...] = get_args(Clip)
ACTIVATION_BITS = (8, 16)
WEIGHT_BITS = (4, 8, 16)
SIGNS = (1, -1)
SCALES = ("static", "dynamic")


def quantize(
    model: ModelSource,
    data: Data | None = None,
    *,
    samples: Data | None = None,
    activation_bits: int = 8,
    activation_scales: Literal["static", "dynamic"] | None = None,
    weight_bits: int = 8,
    embedding_bits: int | None = 8,
    embedding_search: bool = False,
    sign_of_zero: Literal[1, -1] | None = None,
    per_channel: bool = True,
    power_of_two: bool = False,
    clip: Clip = "auto",
    equalize: bool = True,
    promote: bool = True,
    bias_correction: bool = True,
    error_feedback: bool = True,
    include: str | Iterable[str] = (),
    exclude: str | Iterable[str] = (),
    min_sqnr: float | None = None,
    metric: Callable[[Model], float] | None = None,
    max_drop: float | None = None,
    threads: int | None = None,
) -> Model:
    """Returns an integer version of a float model, with the same inputs and outputs.

    Layers whose weights and inputs each take two values are packed into bits. With data, the
    result's `quality` says how near it is to the float model.

    Args:
        model: Anything that `load` takes, or a `torch.nn.Module`, which is exported on the data.
        data: Anything that `calibrate` takes or returns. Without it, binary layers are packed,
            embedding tables are quantized, and the rest stays in float.
        samples: Some real inputs to fit and check the layers on, if `data` is Statistics. Those
            that were loaded from a file usually hold none.
        activation_bits: 8 or 16.
        weight_bits: 4, 8 or 16. With 4, the layers that need them keep 8.
        activation_scales: "dynamic" gives each token of a matmul's input its own scale, found at
            run time. "static" gives each tensor one. With None, each layer of a model with
            attention gets what adds less noise, and other models are static.
        embedding_bits: 8, 4 or 2 for the rows of embedding tables, or None to keep them in float.
        embedding_search: Search for each row's best range, at 4 or 2 bits.
        sign_of_zero: 1 or -1, for what a Sign before a binary layer is to make of 0. With None
            it gives 0, so the layer is packed only if no zero can reach it.
        per_channel: Give each output channel its own weight scale.
        power_of_two: Use only scales that are powers of two.
        clip: How to choose the range that a tensor's codes cover.
        equalize: Level the ranges of channels before rounding.
        promote: Give 16 bits, or float, to a layer or a table that 8 bits would ruin.
        bias_correction: Cancel the mean error of each layer.
        error_feedback: Round each weight so as to offset the errors of the others.
        include, exclude: Node names, tensor names, op types and globs: the only layers to
            quantize, and layers to keep in float. One that matches nothing is an error.
        min_sqnr: Promote layers until the worst output reaches this many decibels, on
            held-out calibration samples.
        metric, max_drop: Promote layers until `metric(model)`, for which higher is better, is
            at most `max_drop` below the float model's.
        threads: How many to use; by default one for each core. It changes no byte of the result.

    A budget that cannot be met is an error, which gives the best figure reached. So is an
    option that has nothing to act on.
    """
    # Checked before calibrating, which takes long and may use up the data.
    options = _native.QuantizeOptions()
    options.activation_bits = to_choice("activation_bits", activation_bits, ACTIVATION_BITS)
    options.weight_bits = to_choice("weight_bits", weight_bits, WEIGHT_BITS)
    _set_embeddings(options, embedding_bits, embedding_search)
    options.sign_of_zero = _to_sign(sign_of_zero)
    options.per_channel = to_flag("per_channel", per_channel)
    options.power_of_two = to_flag("power_of_two", power_of_two)
    _set_scales(options, activation_scales)
    if weight_bits == 4 and (activation_bits != 8 or power_of_two or not per_channel):
        raise Error("weight_bits=4 needs activation_bits=8 and per_channel, and no power_of_two")
    options.clip = to_choice("clip", clip, CLIPS)
    options.equalize = to_flag("equalize", equalize)
    options.promote = to_flag("promote", promote)
    options.bias_correction = to_flag("bias_correction", bias_correction)
    options.error_feedback = to_flag("error_feedback", error_feedback)
    options.include = to_patterns("include", include)
    options.exclude = to_patterns("exclude", exclude)
    options.threads = to_thread_count(threads)
    if min_sqnr is not None:
        options.min_sqnr = to_number("min_sqnr", min_sqnr)
    if metric is not None or max_drop is not None:
        _set_metric(options, metric, max_drop)

    if isinstance(data, str | os.PathLike) and to_path(data).suffix.lower() == SUFFIX:
        data = Statistics.load(data)
    if samples is not None and not isinstance(data, Statistics):
        raise Error("samples is for use with Statistics; pass other samples as data")
    if isinstance(data, Statistics):
        model, samples = load_with_data(model, samples)
    else:
        model, data = load_with_data(model, data)
    if data is None and (min_sqnr is not None or metric is not None):
        raise Error("min_sqnr and metric need data: without it, there is no layer to promote")
    options.refuse_unused(model._handle, data is not None)
    if data is None:
        return Model(_native.quantize_without_data(model._handle, options))
    is_layerwise = _native.quantizes_layerwise(model._handle, options)
    gather = keep_samples if is_layerwise else partial(calibrate, threads=threads)
    statistics = _gather(data, samples, partial(gather, model))
    with Progress() as progress:
        options.progress = progress.show
        return Model(_native.quantize(model._handle, statistics, options))


def equalize(model: ModelSource, threshold: float = 0.01) -> Model:
    """Returns the same float function, with the ranges of its weights levelled across layers.

    Sweeps over each chain of layers until one changes their balance by less than `threshold`.
    """
    threshold = to_number("threshold", threshold)
    if threshold <= 0:
        raise wrong("threshold", "positive", threshold)
    return Model(_native.equalize(load(model)._handle, threshold))


def _gather(
    data: Data, samples: Data | None, observe: Callable[[Data], Statistics]
) -> _native.Statistics:
    if not isinstance(data, Statistics):
        return observe(data)._handle
    if samples is not None:
        return data._handle.with_samples_of(observe(samples)._handle)
    if not data._handle.holds_samples:
        raise Error(
            "the statistics hold no inputs to fit and check the layers on: pass some as "
            "samples=, or save the statistics with samples=True"
        )
    return data._handle


def _to_sign(sign_of_zero: object) -> int:
    if sign_of_zero is not None and as_integer(sign_of_zero) not in SIGNS:
        raise wrong("sign_of_zero", "1, -1 or None", sign_of_zero)
    return as_integer(sign_of_zero) or 0


def _set_scales(options: _native.QuantizeOptions, scales: str | None) -> None:
    if scales is not None:
        options.activation_scales = to_choice("activation_scales", scales, SCALES)
    if scales == "dynamic" and (options.activation_bits != 8 or options.power_of_two):
        raise Error("dynamic activation_scales need activation_bits=8, and no power_of_two")


def _set_embeddings(options: _native.QuantizeOptions, bits: int | None, search: bool) -> None:
    options.embedding_bits = None if bits is None else to_choice("embedding_bits", bits, ROW_BITS)
    options.embedding_search = to_flag("embedding_search", search)
    if search and bits not in (4, 2):
        raise wrong("embedding_bits", "4 or 2 with embedding_search", bits)


def _set_metric(
    options: _native.QuantizeOptions,
    metric: Callable[[Model], float] | None,
    max_drop: float | None,
) -> None:
    if metric is not None and not callable(metric):
        raise wrong("metric", "a function from a qkit.Model to a number", metric)
    if metric is None or max_drop is None:
        raise Error("metric and max_drop go together: max_drop is how far the metric may fall")
    options.max_drop = to_number("max_drop", max_drop)
    if options.max_drop < 0:
        raise wrong("max_drop", "zero or more", max_drop)
    options.metric = lambda handle: to_number("the result of metric", metric(Model(handle)))
