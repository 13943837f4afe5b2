"""Running a model."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from qkit import _native
from qkit._arguments import shown, to_target, to_thread_count, wrong
from qkit._device_array import adopt, note_writer
from qkit._dlpack import LEGACY_STREAM, DLPackArray, Stream, borrow, is_dlpack, is_gpu, to_stream
from qkit._model import Model, ModelSource, load
from qkit._native import Error
from qkit._ports import TensorInfo, format_names, stated_dtype, tensor_info

_Feed: TypeAlias = Mapping[str, NDArray[Any] | DLPackArray]


class _Types(NamedTuple):
    stated: np.dtype[Any]
    stored: np.dtype[Any]


class Session:
    """Runs a model, with the interface of ONNX Runtime's InferenceSession.

    The first run with each shape compiles. Several threads may call `run` at once. Neither
    `target` nor `threads`, which defaults to one for each core, changes a bit of any output.
    A pickle holds the model and these two arguments, so "cpu" is chosen again where it is loaded.
    """

    def __init__(self, model: ModelSource, target: str = "cpu", threads: int | None = None) -> None:
        target, count = to_target(target), to_thread_count(threads)
        model = load(model)
        self._arguments = model, target, threads
        handle = model._handle
        self._handle = _native.Session(handle, target, count)
        self._is_on_gpu = is_gpu(target)
        self._inputs = handle.inputs
        self._outputs = handle.outputs
        self._input_dtypes = {
            port.name: _Types(stated_dtype(port), np.dtype(port.dtype)) for port in self._inputs
        }
        self._output_views = [
            (position, stated_dtype(port))
            for position, port in enumerate(self._outputs)
            if port.stated_dtype != port.dtype
        ]
        self._output_positions = {port.name: i for i, port in enumerate(self._outputs)}
        self._by_defaults_fed: dict[frozenset[str], Session] = {}

    @property
    def target(self) -> str:
        """The target in use. For "cpu", that is the one chosen for this host."""
        return self._handle.target

    def get_inputs(self) -> list[TensorInfo]:
        """Returns the name, shape and type of each input."""
        return [tensor_info(port) for port in self._inputs]

    def get_outputs(self) -> list[TensorInfo]:
        """Returns the name, shape and type of each output."""
        return [tensor_info(port) for port in self._outputs]

    def run(self, output_names: Sequence[str] | None, input_feed: _Feed) -> list[NDArray[Any]]:
        """Returns new arrays for the named outputs, or for all of them if none is named.

        With the target "cuda", an input may also be a DLPack array on the GPU.
        """
        if not isinstance(input_feed, Mapping) or input_feed.keys() != self._input_dtypes.keys():
            return self._session_for(input_feed).run(output_names, input_feed)
        positions = None if output_names is None else self._find_outputs(output_names)
        if self._is_on_gpu and not all(type(x) is np.ndarray for x in input_feed.values()):
            inputs = self._gpu_inputs(input_feed, LEGACY_STREAM)
            outputs = self._handle.run_on_stream(inputs, LEGACY_STREAM, None)
        else:
            dtypes = self._input_dtypes.items()
            outputs = self._handle.run([_dense(name, input_feed[name], t) for name, t in dtypes])
        for position, dtype in self._output_views:
            outputs[position] = outputs[position].view(dtype)
        return [outputs[position] for position in positions] if positions else outputs

    def run_on_device(
        self,
        output_names: Sequence[str] | None,
        input_feed: _Feed,
        *,
        outputs: Mapping[str, DLPackArray] | None = None,
        stream: Stream = None,
    ) -> list[Any]:
        """As `run`, but queues the work on a stream, and leaves the results on the GPU.

        Args:
            outputs: Arrays on the GPU to write, by output name. Any other output is a new
                `qkit.DeviceArray`, so a call allocates nothing only if all are here.
            stream: A CUDA stream or its handle; by default the legacy default stream.
        """
        if not self._is_on_gpu:
            raise Error(f"run_on_device needs the target 'cuda', but this is {self.target!r}")
        if not isinstance(input_feed, Mapping) or input_feed.keys() != self._input_dtypes.keys():
            other = self._session_for(input_feed)
            return other.run_on_device(output_names, input_feed, outputs=outputs, stream=stream)
        positions = None if output_names is None else self._find_outputs(output_names)
        handle = to_stream(stream)

        results = self._gpu_outputs({} if outputs is None else outputs, input_feed, handle)
        capsules = [
            borrow(f"output {port.name!r}", array, handle)
            for port, array in zip(self._outputs, results, strict=True)
        ]
        self._handle.run_on_stream(self._gpu_inputs(input_feed, handle), handle, capsules)
        for array in results:
            note_writer(array, handle)
        return [results[position] for position in positions] if positions else results

    def __reduce__(self) -> tuple[type["Session"], tuple[Model, str, int | None]]:
        return Session, self._arguments

    def __repr__(self) -> str:
        return f"<qkit.Session on {self.target}>"

    def _gpu_inputs(self, feed: _Feed, stream: int) -> list[object]:
        return [_gpu_input(name, feed[name], t, stream) for name, t in self._input_dtypes.items()]

    def _gpu_outputs(
        self, given: Mapping[str, DLPackArray], feed: _Feed, stream: int
    ) -> list[DLPackArray]:
        if not isinstance(given, Mapping):
            raise wrong("outputs", "a dict of arrays by output name, or None", given)
        self._find_outputs(list(given))
        for name, array in given.items():
            if not is_dlpack(array):
                raise Error(f"output {name!r} takes a DLPack array, but got {type(array).__name__}")
        if len(given) == len(self._outputs):
            return [given[port.name] for port in self._outputs]
        fresh = self._handle.create_outputs(self._gpu_inputs(feed, stream))
        return [
            given[port.name] if port.name in given else adopt(tensor)
            for port, tensor in zip(self._outputs, fresh, strict=True)
        ]

    def _find_outputs(self, names: Sequence[str]) -> list[int]:
        if isinstance(names, str) or not isinstance(names, Sequence):
            raise wrong("output_names", "a list of names or None", names)
        for name in names:
            if not isinstance(name, str) or name not in self._output_positions:
                known = format_names(self._output_positions)
                raise Error(f"there is no output {shown(name)}; the model's outputs are {known}")
        return [self._output_positions[name] for name in names]

    def _session_for(self, feed: object) -> "Session":
        """Returns one that also takes the ONNX defaults in `feed`, or says what is wrong."""
        model, target, threads = self._arguments
        defaults, fed = model._defaults, frozenset[str]()
        if defaults and isinstance(feed, Mapping):
            fed = defaults.names.intersection(feed)
            feed = {name: array for name, array in feed.items() if name not in fed}
        if (
            not defaults
            or not isinstance(feed, Mapping)
            or feed.keys() != self._input_dtypes.keys()
        ):
            raise self._feed_error(feed)
        if fed not in self._by_defaults_fed:
            self._by_defaults_fed[fed] = Session(
                Model(defaults.import_as_inputs(fed)), target, threads
            )
        return self._by_defaults_fed[fed]

    def _feed_error(self, feed: object) -> Error:
        if not isinstance(feed, Mapping):
            problem = f"expected a dict of arrays by input name, but got {type(feed).__name__}"
        elif unknown := [name for name in feed if name not in self._input_dtypes]:
            problem = f"there is no input {shown(unknown[0])}"
        else:
            missing = [name for name in self._input_dtypes if name not in feed]
            problem = f"input {missing[0]!r} is missing"
        return Error(f"{problem}; the model's inputs are {format_names(self._input_dtypes)}")


def _gpu_input(name: str, array: Any, types: _Types, stream: int) -> object:
    if isinstance(array, (np.ndarray, np.generic)):
        return _dense(name, array, types)
    if is_dlpack(array):
        return borrow(f"input {name!r}", array, stream)
    raise Error(
        f"input {name!r} takes a NumPy array or a DLPack array on the GPU, "
        f"but got {type(array).__name__}"
    )


def _dense(name: str, array: object, types: _Types) -> NDArray[Any]:
    """Returns `array` as generated code reads it: row-major, aligned, in the host's byte order."""
    if not isinstance(array, (np.ndarray, np.generic)):
        raise Error(f"input {name!r} takes a NumPy array, but got {type(array).__name__}")
    flags, (dtype, stored) = array.flags, types
    if type(array) is np.ndarray and array.dtype == dtype and flags.c_contiguous and flags.aligned:
        return array if dtype is stored else array.view(stored)
    if array.dtype.name != dtype.name:
        raise Error(f"input {name!r} takes {dtype.name}, but got {array.dtype.name}")
    return np.array(array, dtype, order="C").view(stored)
