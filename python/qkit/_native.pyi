"""Types of the extension module. Nothing here is public but what `qkit` exports again."""

from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import NDArray

class Error(Exception): ...

class Port:
    """An input or output of a model."""

    name: str
    dtype: str  # NumPy's name for it
    shape: list[int | None]  # None where symbolic
    dim_names: list[str]  # one for each axis; empty where the axis has no name

class Step:
    """An op of a model's graph, other than a constant."""

    node: str
    source_type: str
    tensor: str
    op: str
    dtype: str  # of the result
    shape: list[int | None]
    integer: bool  # whether it computes on codes
    multiplies: int  # a symbolic dimension counts as 1
    constant_bytes: int

class Model:
    """An immutable model."""

    @staticmethod
    def load(path: bytes) -> Model:
        """Reads a .qkit file, or MLIR text if the name ends in .mlir."""
    def save(self, path: bytes) -> None: ...
    def text(self) -> str: ...
    def steps(self) -> list[Step]: ...
    @property
    def inputs(self) -> list[Port]: ...
    @property
    def outputs(self) -> list[Port]: ...

class Session:
    def __init__(self, model: Model, target: str, threads: int) -> None:
        """Zero threads means one for each available core."""
    @property
    def target(self) -> str: ...
    def run(self, inputs: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
        """Takes C-contiguous arrays in the order of the model's inputs, and checks their
        types and shapes. Releases the GIL."""

class Statistics:
    @staticmethod
    def load(path: bytes) -> Statistics: ...
    def save(self, path: bytes) -> None: ...
    def merged(self, other: Statistics) -> Statistics: ...
    @property
    def samples(self) -> int: ...
    @property
    def ranges(self) -> dict[str, tuple[float, float]]: ...

class Calibrator:
    def __init__(self, model: Model, threads: int) -> None: ...
    def observe(self, inputs: Sequence[NDArray[Any]]) -> None:
        """Takes what Session.run takes. A value that is not finite raises an error that names
        the tensor and the sample. A symbolic batch is run one sample at a time."""
    def finish(self) -> Statistics:
        """Raises if there were no samples."""

def quantize(
    model: Model, statistics: Statistics, per_channel: bool, exclude: Sequence[str]
) -> Model: ...

class Quantization:
    """A quantized element type: per tensor if `axis` is None."""

    def __init__(
        self, dtype: str, scales: Sequence[float], zero_points: Sequence[int], axis: int | None
    ) -> None: ...

class Value:
    """A tensor of a graph that is being built."""

    @property
    def dtype(self) -> str: ...
    @property
    def shape(self) -> list[int | None]: ...

class GraphBuilder:
    """Builds a model op by op. Each method verifies what it adds, and raises Error if it is wrong."""

    def __init__(self) -> None: ...
    def input(
        self, name: str, dtype: str, shape: Sequence[int | None], dim_names: Sequence[str]
    ) -> Value:
        """An integer input is quantized with scale 1 and zero point 0."""
    def set_origin(self, node: str, source_type: str, tensor: str) -> None:
        """Names the ops that follow, and the errors about them."""
    def constant(self, array: NDArray[Any], quantization: Quantization | None) -> Value:
        """Without a quantization, the array is float32, or int32 for a bias."""
    def op(
        self,
        name: str,
        operands: Sequence[Value],
        attributes: Mapping[str, bool | int | float | str | Sequence[int]],
        quantization: Quantization | None,
    ) -> Value:
        """Adds `qkit.<name>` and infers its shape. True is a unit attribute and False its
        absence; a string is a case of the enum that the key names. Without a quantization the
        result has the first operand's element type, or float32 for `dequantize`."""
    def output(self, name: str, value: Value, dim_names: Sequence[str]) -> None: ...
    def finish(self) -> Model:
        """Runs the qkit-prepare pipeline."""

def run_opt(arguments: Sequence[bytes]) -> int:
    """The main function of qkit-opt; the first argument is the program's name."""

def run_runner(arguments: Sequence[bytes]) -> int:
    """The main function of qkit-run."""
