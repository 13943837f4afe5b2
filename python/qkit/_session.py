"""Running a model."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from qkit import _native
from qkit._arguments import as_integer, shown, to_target, to_thread_count, wrong
from qkit._constants import NeedsConstantsError
from qkit._device_array import adopt, note_writer
from qkit._dlpack import LEGACY_STREAM, DLPackArray, Stream, borrow, is_dlpack, is_gpu, to_stream
from qkit._model import Model, ModelSource, load
from qkit._native import Error, Port
from qkit._ports import TensorInfo, format_names, stated_dtype, tensor_info
from qkit._settings import SessionsBySettings
from qkit._state import State

_Feed: TypeAlias = Mapping[str, NDArray[Any] | DLPackArray]
_LARGEST_BATCH = 2**40
_MOST_TRIALS = 1000
_MAPPINGS = dict, Mapping  # The first is the quicker to check.
_DENSE = 0x101  # NumPy's flags C_CONTIGUOUS and ALIGNED.


class Tuning(NamedTuple):
    """What `Session.tune` found. The times are sums over the layers, each timed by itself."""

    layers: int
    changed_layers: int
    seconds_before: float
    seconds_after: float


class _Types(NamedTuple):
    stated: np.dtype[Any]
    stored: np.dtype[Any]


class _Ports:
    """The inputs that a call takes, and the outputs that it gives."""

    def __init__(self, inputs: Sequence[Port], outputs: Sequence[Port]) -> None:
        self.dtypes = {it.name: _Types(stated_dtype(it), np.dtype(it.dtype)) for it in inputs}
        self._names = self.dtypes.keys()
        self._rows = [(name, *types) for name, types in self.dtypes.items()]
        self.positions = {port.name: position for position, port in enumerate(outputs)}
        self.views = [
            (position, stated_dtype(port))
            for position, port in enumerate(outputs)
            if port.stated_dtype != port.dtype
        ]

    def read(self, feed: Any) -> list[NDArray[Any]] | None:
        """Returns the arrays in order, or None unless `feed` has just these inputs.

        A small model takes less time than this would, if it called a function for each array.
        """
        if not isinstance(feed, _MAPPINGS) or feed.keys() != self._names:
            return None
        arrays = []
        for name, stated, stored in self._rows:
            array = feed[name]
            if (
                type(array) is not np.ndarray
                or array.dtype is not stored
                or stated is not stored
                or array.flags.num & _DENSE != _DENSE
            ):
                array = _dense(name, array, _Types(stated, stored))
            arrays.append(array)
        return arrays

    def find_outputs(self, names: Sequence[str]) -> list[int]:
        if isinstance(names, str) or not isinstance(names, Sequence):
            raise wrong("output_names", "a list of names or None", names)
        for name in names:
            if not isinstance(name, str) or name not in self.positions:
                known = format_names(self.positions)
                raise Error(f"there is no output {shown(name)}; the model's outputs are {known}")
        return [self.positions[name] for name in names]

    def describe_fault(self, feed: object) -> str:
        if not isinstance(feed, Mapping):
            problem = f"expected a dict of arrays by input name, but got {type(feed).__name__}"
        elif unknown := [name for name in feed if name not in self.dtypes]:
            problem = f"there is no input {shown(unknown[0])}"
        else:
            missing = [name for name in self.dtypes if name not in feed]
            problem = f"input {missing[0]!r} is missing"
        return f"{problem}; the model's inputs are {format_names(self.dtypes)}"


class Session:
    """Runs a model, with the interface of ONNX Runtime's InferenceSession.

    The first run with each shape compiles. Several threads may call `run` at once. Neither
    `target` nor `threads`, which defaults to one for each core, changes a bit of any output.
    A pickle holds the model and these two arguments, so "cpu" is chosen again where it is loaded.
    """

    def __init__(self, model: ModelSource, target: str = "cpu", threads: int | None = None) -> None:
        target, count = to_target(target), to_thread_count(threads)
        self._is_on_gpu = is_gpu(target)
        self._by_settings: SessionsBySettings[Session] | None = None
        try:
            model = load(model)
        except NeedsConstantsError as error:
            create = partial(Session, target=target, threads=threads)
            self._by_settings = SessionsBySettings(model, error.names, create)
            self._arguments: tuple[Any, str, int | None] = self._by_settings.source, target, threads
            self._target = _native.find_target(target)
            return
        self._arguments = model, target, threads
        handle = model._handle
        self._handle = _native.Session(handle, target, count)
        self._target = self._handle.target
        self._inputs = handle.inputs
        self._outputs = handle.outputs
        self._ports = _Ports(self._inputs, self._outputs)
        feeders = {port.fed_by for port in self._inputs}
        self._untied_ports = _Ports(
            [port for port in self._inputs if port.fed_by is None],
            [port for number, port in enumerate(self._outputs) if number not in feeders],
        )
        self._by_defaults_fed: dict[frozenset[str], Session] = {}

    @property
    def target(self) -> str:
        """The target in use. For "cpu", that is the one chosen for this host."""
        return self._target

    def get_inputs(self) -> list[TensorInfo]:
        """Returns the name, shape and type of each input."""
        settings = self._by_settings
        return [*settings.inputs] if settings else [tensor_info(port) for port in self._inputs]

    def get_outputs(self) -> list[TensorInfo]:
        """Returns the name, shape and type of each output."""
        settings = self._by_settings
        return [*settings.outputs] if settings else [tensor_info(port) for port in self._outputs]

    def new_state(self, batch: int = 1) -> State:
        """Returns the state in which a stream starts, or `batch` streams that run together."""
        if not 0 < (count := as_integer(batch) or 0) <= _LARGEST_BATCH:
            raise wrong("batch", "a positive integer", batch)
        if self._by_settings:
            load(self._arguments[0])  # Says which inputs it needs as constants.
        return State(self._handle.new_state(count))

    def run(
        self, output_names: Sequence[str] | None, input_feed: _Feed, *, state: State | None = None
    ) -> list[NDArray[Any]]:
        """Returns new arrays for the named outputs, or for all of them if none is named.

        With a `state`, the tied tensors are neither fed nor returned: the state holds them, and
        moves on if the call succeeds. Without one, and with the target "cuda", an input may also
        be a DLPack array on the GPU.
        """
        if self._by_settings:
            session, rest = self._by_settings.find(input_feed)
            return session.run(output_names, rest, state=state)
        if state is not None and not isinstance(state, State):
            raise wrong("state", "what Session.new_state returns", state)
        ports = self._ports if state is None else self._untied_ports
        positions = None if output_names is None else ports.find_outputs(output_names)
        if self._is_on_gpu and state is None and _has_foreign_arrays(input_feed, ports):
            inputs = self._gpu_inputs(input_feed, LEGACY_STREAM)
            outputs = self._handle.run_on_stream(inputs, LEGACY_STREAM, None)
        elif (arrays := ports.read(input_feed)) is None:
            return self._session_for(input_feed, ports).run(output_names, input_feed, state=state)
        elif state is None:
            outputs = self._handle.run(arrays)
        else:
            outputs = self._handle.run_with_state(arrays, state._handle)
        for position, dtype in ports.views:
            outputs[position] = outputs[position].view(dtype)
        return [outputs[position] for position in positions] if positions else outputs

    def run_on_device(
        self,
        output_names: Sequence[str] | None,
        input_feed: _Feed,
        *,
        outputs: Mapping[str, DLPackArray] | None = None,
        stream: Stream = None,
        check: bool = True,
    ) -> list[Any]:
        """As `run`, but queues the work on a stream, and leaves the results on the GPU.

        Args:
            outputs: Arrays on the GPU to write, by output name. Any other output is a new
                `qkit.DeviceArray`, so a call allocates nothing only if all are here.
            stream: A CUDA stream or its handle; by default the legacy default stream. It may be
                capturing a graph, if all arrays are on the GPU.
            check: Whether to report a bad index or row, for which a model that has any waits.
        """
        if not self._is_on_gpu:
            raise Error(f"run_on_device needs the target 'cuda', but this is {self.target!r}")
        if not isinstance(check, bool):
            raise wrong("check", "True or False", check)
        options: dict[str, Any] = {"outputs": outputs, "stream": stream, "check": check}
        if self._by_settings:
            other, rest = self._by_settings.find(input_feed)
            return other.run_on_device(output_names, rest, **options)
        if not isinstance(input_feed, Mapping) or input_feed.keys() != self._ports.dtypes.keys():
            other = self._session_for(input_feed, self._ports)
            return other.run_on_device(output_names, input_feed, **options)
        positions = None if output_names is None else self._ports.find_outputs(output_names)
        handle = to_stream(stream)

        results = self._gpu_outputs({} if outputs is None else outputs, input_feed, handle)
        capsules = [
            borrow(f"output {port.name!r}", array, handle)
            for port, array in zip(self._outputs, results, strict=True)
        ]
        self._handle.run_on_stream(self._gpu_inputs(input_feed, handle), handle, capsules, check)
        for array in results:
            note_writer(array, handle)
        return [results[position] for position in positions] if positions else results

    def tune(self, input_feed: Mapping[str, NDArray[Any]], *, trials: int = 12) -> Tuning:
        """Times `trials` schedules of each layer on the GPU, and keeps the fastest.

        Each trial is one compile. The disk cache keeps the outcome for later sessions, and no
        output changes.
        """
        if not 0 < (count := as_integer(trials) or 0) <= _MOST_TRIALS:
            raise wrong("trials", f"an integer from 1 to {_MOST_TRIALS}", trials)
        if self._by_settings:
            other, rest = self._by_settings.find(input_feed)
            return other.tune(rest, trials=trials)
        if (arrays := self._ports.read(input_feed)) is None:
            return self._session_for(input_feed, self._ports).tune(input_feed, trials=trials)
        return Tuning(*self._handle.tune(arrays, count))

    def __reduce__(self) -> tuple[type["Session"], tuple[Any, str, int | None]]:
        return Session, self._arguments

    def __repr__(self) -> str:
        return f"<qkit.Session on {self.target}>"

    def _last_inputs_of_stages(self, feed: _Feed) -> dict[int, list[NDArray[Any]]]:
        """Returns copies, by the number of each stage that a run reaches."""
        if (arrays := self._ports.read(feed)) is None:
            raise Error(self._ports.describe_fault(feed))
        found = self._handle.last_inputs_of_stages(arrays)
        return {stage: [array.copy() for array in own] for stage, own in found.items()}

    def _gpu_inputs(self, feed: _Feed, stream: int) -> list[object]:
        return [_gpu_input(name, feed[name], t, stream) for name, t in self._ports.dtypes.items()]

    def _gpu_outputs(
        self, given: Mapping[str, DLPackArray], feed: _Feed, stream: int
    ) -> list[DLPackArray]:
        if not isinstance(given, Mapping):
            raise wrong("outputs", "a dict of arrays by output name, or None", given)
        self._ports.find_outputs(list(given))
        for name, array in given.items():
            if not is_dlpack(array):
                raise Error(f"output {name!r} takes a DLPack array, but got {type(array).__name__}")
        if len(given) == len(self._outputs):
            return [given[port.name] for port in self._outputs]
        fresh = self._handle.create_outputs(self._gpu_inputs(feed, stream), stream)
        return [
            given[port.name] if port.name in given else adopt(tensor)
            for port, tensor in zip(self._outputs, fresh, strict=True)
        ]

    def _session_for(self, feed: object, ports: _Ports) -> "Session":
        """Returns one that also takes the ONNX defaults in `feed`, or says what is wrong."""
        source, target, threads = self._arguments
        model, fed = load(source), frozenset[str]()
        if (defaults := model._defaults) and isinstance(feed, Mapping):
            fed = defaults.names.intersection(feed)
            feed = {name: array for name, array in feed.items() if name not in fed}
        if not defaults or not isinstance(feed, Mapping) or feed.keys() != ports.dtypes.keys():
            raise Error(ports.describe_fault(feed) + self._explain_state(ports))
        if fed not in self._by_defaults_fed:
            other = load(Model(defaults.import_as_inputs(fed)), state=model.state)
            self._by_defaults_fed[fed] = Session(other, target, threads)
        return self._by_defaults_fed[fed]

    def _explain_state(self, ports: _Ports) -> str:
        if not (tied := [port.name for port in self._inputs if port.fed_by is not None]):
            return ""
        if ports is self._untied_ports:
            return f", since the state holds {format_names(tied)}"
        return "; with state=session.new_state(), that holds the tied ones"


def _has_foreign_arrays(feed: object, ports: _Ports) -> bool:
    return (
        isinstance(feed, Mapping)
        and feed.keys() == ports.dtypes.keys()
        and not all(type(array) is np.ndarray for array in feed.values())
    )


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
