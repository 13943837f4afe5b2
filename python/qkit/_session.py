"""Running a model."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from numpy.typing import NDArray

from qkit import _native, _ort_options
from qkit._arguments import as_integer, to_target, to_thread_count, wrong
from qkit._constants import NeedsConstantsError
from qkit._device_array import adopt
from qkit._dlpack import LEGACY_STREAM, DLPackArray, Stream, borrow, is_dlpack, is_gpu, to_stream
from qkit._feeds import CallPorts, gpu_input, has_foreign_arrays
from qkit._io_binding import IOBinding
from qkit._model import Model, ModelSource, load
from qkit._native import Error
from qkit._ort_options import ModelMetadata, Providers
from qkit._ports import TensorInfo, format_names, tensor_info
from qkit._settings import SessionsBySettings
from qkit._state import State

_Feed: TypeAlias = Mapping[str, NDArray[Any] | DLPackArray | list[Any]]
_LARGEST_BATCH = 2**40
_MOST_TRIALS = 1000


class Tuning(NamedTuple):
    """What `Session.tune` found. The times are sums over the layers, each timed by itself."""

    layers: int
    changed_layers: int
    seconds_before: float
    seconds_after: float


class Session:
    """Runs a model, with the interface of ONNX Runtime's InferenceSession.

    The first run with each shape compiles. Several threads may call `run` at once. Neither
    `target` nor `threads`, which defaults to one for each core, changes a bit of any output.
    A pickle holds the model and these two arguments, so "cpu" is chosen again where it is loaded.

    ONNX Runtime's `sess_options` and `providers` may stand in the place of those two arguments.
    """

    def __init__(
        self,
        model: ModelSource,
        target: str | Any = "cpu",
        threads: int | Any | None = None,
        *,
        sess_options: Any = None,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        if target is None or _ort_options.is_session_options(target):
            sess_options, target = target or sess_options, "cpu"
            if isinstance(threads, list | tuple):
                providers, threads = threads, None
        if sess_options is not None:
            asked = _ort_options.read_session_options(sess_options)
            threads = asked if threads is None else threads
        if providers is not None or provider_options is not None:
            if target != "cpu":
                raise Error("target and providers both say where to run; pass one of them")
            target = _ort_options.choose_target(providers, provider_options)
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
        self._ports = CallPorts(self._inputs, self._outputs)
        feeders = {port.fed_by for port in self._inputs}
        self._untied_ports = CallPorts(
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

    def get_providers(self) -> list[str]:
        """Returns ONNX Runtime's names for where it runs."""
        return [_ort_options.CUDA_PROVIDER] * self._is_on_gpu + [_ort_options.CPU_PROVIDER]

    def get_modelmeta(self) -> ModelMetadata:
        """Returns what the ONNX file that the model came from said of itself."""
        if self._by_settings:
            return _ort_options.to_metadata(self._by_settings.metadata)
        return _ort_options.to_metadata(_native.read_metadata(self._arguments[0]._handle))

    def io_binding(self) -> IOBinding:
        """Returns a binding with the methods of ONNX Runtime's, for `run_with_iobinding`."""
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: Any = None) -> None:
        if not isinstance(iobinding, IOBinding):
            raise wrong("iobinding", "what Session.io_binding returns", iobinding)
        if run_options is not None:
            _ort_options.check_run_options(run_options)
        iobinding._run(self)

    def new_state(self, batch: int = 1) -> State:
        """Returns the state in which a stream starts, or `batch` streams that run together."""
        if not 0 < (count := as_integer(batch) or 0) <= _LARGEST_BATCH:
            raise wrong("batch", "a positive integer", batch)
        if self._by_settings:
            load(self._arguments[0])  # Says which inputs it needs as constants.
        return State(self._handle.new_state(count))

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: _Feed,
        run_options: Any = None,
        *,
        state: State | None = None,
    ) -> list[NDArray[Any]]:
        """Returns new arrays for the named outputs, or for all of them if none is named.

        With a `state`, the tied tensors are neither fed nor returned: the state holds them, and
        moves on if the call succeeds. Without one, and with the target "cuda", an input may also
        be a DLPack array on the GPU.
        """
        if run_options is not None:
            _ort_options.check_run_options(run_options)
        if self._by_settings:
            session, rest = self._by_settings.find(input_feed)
            return session.run(output_names, rest, state=state)
        if state is not None and not isinstance(state, State):
            raise wrong("state", "what Session.new_state returns", state)
        ports = self._ports if state is None else self._untied_ports
        positions = None if output_names is None else ports.find_outputs(output_names)
        if self._is_on_gpu and state is None and has_foreign_arrays(input_feed, ports):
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
        return [gpu_input(name, feed[name], t, stream) for name, t in self._ports.dtypes.items()]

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

    def _session_for(self, feed: object, ports: CallPorts) -> "Session":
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

    def _explain_state(self, ports: CallPorts) -> str:
        if not (tied := [port.name for port in self._inputs if port.fed_by is not None]):
            return ""
        if ports is self._untied_ports:
            return f", since the state holds {format_names(tied)}"
        return "; with state=session.new_state(), that holds the tied ones"
