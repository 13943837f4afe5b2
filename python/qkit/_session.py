"""Running a model."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qkit import _native
from qkit._arguments import shown, to_target, to_thread_count, wrong
from qkit._model import ModelSource, load
from qkit._native import Error
from qkit._ports import TensorInfo, format_names, tensor_info


class Session:
    """Runs a model, with the interface of ONNX Runtime's InferenceSession.

    The first run with each shape compiles. Several threads may call `run` at once. Neither
    `target` nor `threads`, which defaults to one for each core, changes a bit of any output.
    """

    def __init__(self, model: ModelSource, target: str = "cpu", threads: int | None = None) -> None:
        target, count = to_target(target), to_thread_count(threads)
        handle = load(model)._handle
        self._handle = _native.Session(handle, target, count)
        self._inputs = handle.inputs
        self._outputs = handle.outputs
        self._input_dtypes = {port.name: np.dtype(port.dtype) for port in self._inputs}
        self._output_positions = {port.name: i for i, port in enumerate(self._outputs)}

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

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, NDArray[Any]]
    ) -> list[NDArray[Any]]:
        """Returns new arrays for the named outputs, or for all of them if none is named."""
        if not isinstance(input_feed, Mapping) or input_feed.keys() != self._input_dtypes.keys():
            raise self._feed_error(input_feed)
        positions = None if output_names is None else self._find_outputs(output_names)
        outputs = self._handle.run(
            [_dense(name, input_feed[name], dtype) for name, dtype in self._input_dtypes.items()]
        )
        return [outputs[position] for position in positions] if positions else outputs

    def __repr__(self) -> str:
        return f"<qkit.Session on {self.target}>"

    def _find_outputs(self, names: Sequence[str]) -> list[int]:
        if isinstance(names, str) or not isinstance(names, Sequence):
            raise wrong("output_names", "a list of names or None", names)
        for name in names:
            if not isinstance(name, str) or name not in self._output_positions:
                known = format_names(self._output_positions)
                raise Error(f"there is no output {shown(name)}; the model's outputs are {known}")
        return [self._output_positions[name] for name in names]

    def _feed_error(self, feed: object) -> Error:
        if not isinstance(feed, Mapping):
            problem = f"expected a dict of arrays by input name, but got {type(feed).__name__}"
        elif unknown := [name for name in feed if name not in self._input_dtypes]:
            problem = f"there is no input {shown(unknown[0])}"
        else:
            missing = [name for name in self._input_dtypes if name not in feed]
            problem = f"input {missing[0]!r} is missing"
        return Error(f"{problem}; the model's inputs are {format_names(self._input_dtypes)}")


def _dense(name: str, array: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Returns `array` as generated code reads it: row-major, aligned, in the host's byte order."""
    if not isinstance(array, (np.ndarray, np.generic)):
        raise Error(f"input {name!r} takes a NumPy array, but got {type(array).__name__}")
    flags = array.flags
    if type(array) is np.ndarray and array.dtype == dtype and flags.c_contiguous and flags.aligned:
        return array
    if array.dtype.name != dtype.name:
        raise Error(f"input {name!r} takes {dtype.name}, but got {array.dtype.name}")
    return np.array(array, dtype, order="C")
