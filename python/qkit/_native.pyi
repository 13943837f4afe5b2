"""Types of the extension module. Nothing here is public but what `qkit` exports again."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from numpy.typing import NDArray

from qkit import _native_numerics

numerics = _native_numerics

class Error(Exception): ...

class Quality:
    sqnr: float
    part_sqnr: float
    sample_sqnr: float
    samples: int
    optimistic: bool

class Port:
    """An input or output of a model."""

    name: str
    dtype: str  # NumPy's name for the type that stores it
    stated_dtype: str  # the name in NumPy or ml_dtypes of what those bits mean, such as bool
    shape: list[int | None]  # None where symbolic
    dim_names: list[str]  # one for each axis; empty where the axis has no name
    quality: Quality | None
    is_ragged: bool  # its first axis does not count samples: indices, weights, boundaries, a table
    fed_by: int | None  # the number of the output that a tied input takes in the next call
    has_free_batch: bool  # it is tied, and its first value has a size that counts streams

class Step:
    """An op of a model's graph, other than a constant."""

    node: str
    source_type: str
    tensor: str
    op: str
    dtype: str  # of the result
    shape: list[int | None]
    precision: str  # of its operands: float, binary, int8, ..., or as int16/int8 for input/weights
    scale: float | None  # of a quantized result
    zero_point: int | None
    multiplies: int  # a symbolic dimension counts as 1
    constant_bytes: int
    reason: str  # why it has no fewer bits, or empty

class Model:
    """An immutable model."""

    @staticmethod
    def load(path: bytes) -> Model:
        """Reads a .qkit file, or MLIR text if the name ends in .mlir."""
    def save(self, path: bytes) -> None: ...
    @staticmethod
    def from_bytes(data: bytes) -> Model: ...
    def to_bytes(self) -> bytes:
        """Returns what `save` writes."""
    def text(self) -> str: ...
    def select(self, tensors: Sequence[str], dequantize: bool) -> Model:
        """Returns a model with the same inputs, whose outputs are the steps' tensors of those
        names, and that runs no step which they do not need. With `dequantize`, they are floats,
        with equalization undone. Images are NHWC, as in `steps`."""
    def steps(self) -> list[Step]: ...
    @property
    def has_stages(self) -> bool: ...
    def stages(self) -> list[Model]:
        """Returns the parts between its control ops, whose steps in order are its own."""
    @property
    def inputs(self) -> list[Port]: ...
    @property
    def outputs(self) -> list[Port]: ...

class DeviceTensor:
    """A dense array in the memory of the GPU. It is freed after the work that uses it."""

    def __init__(self, array: NDArray[Any]) -> None:
        """Uploads a C-contiguous array, and waits for that."""
    @property
    def dtype(self) -> str: ...
    @property
    def shape(self) -> list[int]: ...
    def order_before(self, stream: int) -> None:
        """Has `stream` wait for the work that qkit and the borrowers have queued so far."""
    def download(self) -> NDArray[Any]:
        """Waits for qkit's work and that of the borrowers, and returns a copy."""
    def copy(self) -> DeviceTensor:
        """Queues a copy after that work, as work of qkit's."""
    @staticmethod
    def borrow(address: int, dtype: str, shape: Sequence[int]) -> DeviceTensor:
        """Describes memory that the caller owns. `dtype` is one that stores a port."""
    @staticmethod
    def mark_as_copy(capsule: object) -> None: ...
    def lend(self, stream: int | None, stream_owner: object = None) -> Any:
        """Returns an object that shares the memory and has `__dlpack__`. Until it is gone, work on
        `stream` may use the memory, and `stream_owner` stays alive."""

class State:
    def __init__(self, model: Model, batch: int) -> None: ...
    def copy(self) -> State: ...
    def reset(self) -> None: ...
    def arrays(self) -> list[NDArray[Any]]:
        """Those of the tied inputs, in order. They must not be written to."""

def select_positions(model: Model) -> Model: ...
def tie_inputs(model: Model, ties: Mapping[int, tuple[int, NDArray[Any] | None]]) -> Model:
    """Takes for the number of each input that of its output, and its first value unless zeros."""

def find_target(name: str) -> str: ...
def list_targets() -> list[str]:
    """Those that this CPU can run, and all for GPUs."""

def describe_gpu() -> str: ...

class Session:
    def __init__(self, model: Model, target: str, threads: int, shares_pool: bool = False) -> None:
        """Zero threads means one for each available core. Sessions that share their pool have
        one set of workers for each thread count."""
    @property
    def target(self) -> str: ...
    def run(self, inputs: Sequence[NDArray[Any]], first_row: int = 0) -> list[NDArray[Any]]:
        """Takes C-contiguous arrays in the order of the model's inputs, and checks their
        types and shapes. Releases the GIL. Large results are in huge pages. A compiled target's
        errors count the rows that it cannot pack from `first_row` on."""
    def last_inputs_of_stages(
        self, inputs: Sequence[NDArray[Any]]
    ) -> dict[int, list[NDArray[Any]]]:
        """Runs a model with stages. The results may borrow from `inputs`."""
    def new_state(self, batch: int) -> State: ...
    def run_with_state(self, inputs: Sequence[NDArray[Any]], state: State) -> list[NDArray[Any]]:
        """Like `run`, without the tied inputs and outputs."""
    def run_on_stream(
        self, inputs: Sequence[Any], stream: int, outputs: Sequence[Any] | None, checks: bool = True
    ) -> list[NDArray[Any]]:
        """For `cuda`. An input is an array as for `run`, or a DLPack capsule of a dense array on
        the GPU. `stream` is a CUstream, of which 1 is the legacy default one. Without `outputs`,
        this waits and returns the results. With them, which are such capsules, it returns an
        empty list, and waits only if the model checks its inputs' values."""
    def create_outputs(self, inputs: Sequence[Any], stream: int) -> list[DeviceTensor]:
        """Returns unwritten room on the GPU for the results of such inputs."""
    def tune(self, inputs: Sequence[NDArray[Any]], trials: int) -> tuple[int, int, float, float]:
        """Returns the fields of a `qkit.Tuning`."""

class Statistics:
    @staticmethod
    def load(path: bytes) -> Statistics: ...
    def save(self, path: bytes) -> None: ...
    @staticmethod
    def from_bytes(data: bytes) -> Statistics: ...
    def to_bytes(self) -> bytes: ...
    def merged(self, other: Statistics) -> Statistics: ...
    def without_samples(self) -> Statistics:
        """Drops the inputs that were kept. A merge with the result holds none either."""
    def with_samples_of(self, other: Statistics) -> Statistics: ...
    def kept(self) -> list[list[NDArray[Any]]]:
        """Returns the inputs of each call that was kept. They must not be written to."""
    @property
    def holds_samples(self) -> bool: ...
    @property
    def samples(self) -> int: ...
    @property
    def ranges(self) -> dict[str, tuple[float, float]]: ...

def has_separate_samples(model: Model, inputs: Sequence[NDArray[Any]]) -> bool: ...

class Calibrator:
    def __init__(self, model: Model, threads: int) -> None: ...
    @staticmethod
    def for_samples(model: Model) -> Calibrator:
        """Runs nothing, and only keeps samples."""
    def take(self, next_sample: int) -> Statistics:
        """Returns what has been observed, if only nothing, and starts afresh. Errors count the
        samples from `next_sample` on."""
    def observe(self, inputs: Sequence[NDArray[Any]]) -> None:
        """Takes what Session.run takes. A value that is not finite raises an error that names
        the tensor and the sample. A symbolic batch is run one sample at a time."""
    def finish(self) -> Statistics:
        """Raises if there were no samples."""

class QuantizeOptions:
    """Starts with the defaults. `quantize` checks the values."""

    def __init__(self) -> None: ...
    def refuse_unused(self, model: Model, has_data: bool) -> None: ...

    activation_bits: int  # 8 or 16
    activation_scales: str | None  # "static" or "dynamic"; None chooses for each layer
    weight_bits: int
    embedding_bits: int | None  # 8, 4 or 2; None leaves tables in float
    embedding_search: bool
    sign_of_zero: int  # 1 or -1 lets a Sign before a binary layer be packed; 0 keeps Sign(0) = 0
    per_channel: bool
    power_of_two: bool
    clip: str
    equalize: bool
    promote: bool
    bias_correction: bool
    error_feedback: bool
    threads: int  # 0 for one for each core
    include: list[str]  # if there are any, all other layers stay in float
    exclude: list[str]
    min_sqnr: float | None
    metric: Callable[[Model], float] | None  # higher is better; its exceptions pass through
    max_drop: float
    progress: Callable[[str, int, int], None] | None  # stage, done, total; likewise

def quantize(model: Model, statistics: Statistics, options: QuantizeOptions) -> Model: ...
def quantizes_layerwise(model: Model, options: QuantizeOptions) -> bool:
    """Returns whether `quantize` needs only the samples of its statistics."""

def quantize_without_data(model: Model, options: QuantizeOptions) -> Model:
    """Quantizes tables and packs binary layers, which needs no statistics. Raises if the model
    has neither."""

def equalize(model: Model, threshold: float) -> Model: ...

class Deviation:
    """Of a tensor from the float model's, pooled over the samples."""

    sqnr: float  # dB; +inf without error, and -inf without signal
    mean: float  # of the absolute errors
    least: float
    largest: float
    worst_channel: int  # along the last axis: of those with a signal, the one with the least SQNR
    worst_channel_sqnr: float
    @property
    def is_empty(self) -> bool: ...

class LayerComparison:
    """A tensor that both models have, and the steps that lead to it from the last such ones."""

    node: str
    tensor: str
    ops: str  # such as conv+minimum
    precision: str
    reason: str  # why it is not int8, or empty
    kernel: str  # such as "pairs 5x2", or empty
    seconds: float  # for one sample, on one thread
    multiplies: int
    headroom: float | None  # bits between the largest possible sum and the accumulator's limit
    own: Deviation  # given the float model's inputs
    total: Deviation  # with what it inherits
    clip_range: tuple[float, float] | None  # of its codes
    clipped: float  # the share of the float values outside that range
    # Those values, after any equalization, in equal bins.
    histogram_range: tuple[float, float]
    histogram: list[int]

class Comparison:
    def __init__(self, reference: Model, quantized: Model) -> None:
        """Raises unless the two have the same inputs and outputs."""
    def observe(self, inputs: Sequence[NDArray[Any]]) -> None:
        """Takes what Calibrator.observe takes."""
    def layers(self) -> list[LayerComparison]:
        """Raises if there were no samples."""
    def outputs(self) -> list[Deviation]:
        """One for each output of the model."""
    @property
    def samples(self) -> int: ...

class RowFormat:
    """Of the fused rows of `qkit.rowwise_quantize`."""

    def __init__(self, bits: int, width: int) -> None: ...
    @staticmethod
    def of_bytes(bits: int, row_bytes: int, width: int | None) -> RowFormat:
        """Raises unless such rows hold `width` codes. None means as many as fit."""
    bits: int
    width: int
    @property
    def row_bytes(self) -> int: ...

def search_ranges(
    floats: NDArray[Any], packed: NDArray[Any], format: RowFormat, threads: int
) -> None:
    """Rewrites those rows of `packed`, which `qkit.rowwise_quantize` made of `floats`, for
    which it finds a range with less squared error. Raises for 8 bits. Releases the GIL."""

def allocate(dtype: str, shape: Sequence[int]) -> NDArray[Any]:
    """Returns an uninitialized array, in huge pages if it is large."""

def load_table(path: bytes, mapped: bool, verifies: bool) -> tuple[RowFormat, NDArray[Any]]:
    """Returns the [rows, bytes] of a table file. Unless they are mapped, they are read into huge
    pages. A mapping is private, so writing changes no file."""

class TableWriter:
    """Writes a table file piece by piece, under a temporary name until `commit`."""

    def __init__(self, path: bytes, format: RowFormat) -> None: ...
    def append(self, rows: NDArray[Any]) -> None: ...
    def commit(self) -> None: ...
    def discard(self) -> None:
        """Removes the temporary file, unless it has been committed."""

class Quantization:
    """A quantized element type: per tensor if `axis` is None."""

    def __init__(
        self, dtype: str, scales: Sequence[float], zero_points: Sequence[int], axis: int | None
    ) -> None: ...
    @property
    def scales(self) -> list[float]: ...
    @property
    def zero_points(self) -> list[int]: ...
    @property
    def axis(self) -> int | None: ...

class GraphNode:
    """An input, a constant, a size or an op. An attribute at its default may be missing."""

    op: str
    node: str
    source_type: str
    tensor: str
    operands: list[int]  # positions of tensors
    size_operands: list[int]  # positions of sizes
    sizes: list[int | None]  # those that the op is given: None takes the next size operand
    attributes: dict[str, Any]
    dtype: str
    shape: list[int | None]
    quantization: Quantization | None
    code_range: tuple[int, int] | None
    unrounded: tuple[float, float] | None  # the range of a layer's sums, if it does not round them
    def values(self) -> NDArray[Any] | None:
        """Those of a constant."""

def read_metadata(model: Model) -> dict[str, str]: ...
def read_graph(model: Model) -> tuple[list[GraphNode], list[int]]:
    """Returns the nodes in order, the inputs first, and the positions of the outputs."""

class Size:
    """A dimension that is known only at run time. Arithmetic that cancels it gives an int."""

    def __add__(self, other: int | Size) -> int | Size: ...
    def __radd__(self, other: int) -> int | Size: ...
    def __sub__(self, other: int | Size) -> int | Size: ...
    def __rsub__(self, other: int) -> int | Size: ...
    def __mul__(self, other: int | Size) -> int | Size: ...
    def __rmul__(self, other: int) -> int | Size: ...
    def __floordiv__(self, other: int | Size) -> int | Size: ...
    def __rfloordiv__(self, other: int) -> int | Size: ...
    def __neg__(self) -> int | Size: ...
    def __eq__(self, other: object) -> bool:
        """If two are equal only by the names of the inputs' axes, a run will check those."""
    def __hash__(self) -> int: ...
    def max(self, other: int | Size) -> int | Size: ...
    def substitute(self, symbol: int | Size, value: int) -> int | Size:
        """Puts `value` in the place of the size of an input's axis."""
    @staticmethod
    def divide_exactly(dividend: int | Size, divisor: int | Size) -> int | Size | None:
        """One of them is a Size. Returns None unless there is sure to be no remainder."""

class Value:
    """A tensor of a graph that is being built."""

    @property
    def dtype(self) -> str: ...
    @property
    def shape(self) -> list[int | Size]: ...
    @property
    def is_constant(self) -> bool: ...
    @property
    def is_computed(self) -> bool:
        """Whether it depends on the elements of an input, and not only on sizes."""
    def array(self) -> NDArray[Any]:
        """Evaluates a constant, as its type is stored."""
    def sizes(self) -> list[int | Size | None]:
        """The elements of a shape, with None where unknown. Any other tensor gives one None."""
    def side_results(self) -> list[Value]:
        """Those of the op whose result this is."""

class Block:
    """The ops of a branch, or of a loop's turn."""

    @property
    def arguments(self) -> list[Value]: ...

class GraphBuilder:
    """Builds a model op by op. Each method verifies what it adds, or raises Error."""

    def __init__(self) -> None: ...
    def input(
        self,
        name: str,
        dtype: str,
        shape: Sequence[int | None],
        dim_names: Sequence[str],
        is_plain: bool = False,
    ) -> Value:
        """An input of 8 or 16-bit integers is quantized with scale 1 and zero point 0, unless it
        is plain, as the uint8 of fused rows are. int32 and int64 are always plain."""
    def require(self, lhs: int | Size, rhs: int | Size, at_most: bool = False) -> bool:
        """Has a run check two sizes. Returns False if no run could pass."""
    def fix_batch(self, input: Value, size: int) -> None:
        """Has `finish` give a size to the first axis of an input, which is symbolic until then."""
    def set_metadata(self, entries: Mapping[str, str]) -> None: ...
    def set_origin(self, node: str, source_type: str, tensor: str) -> None:
        """Names the ops that follow, and the errors about them: "node 'a' (Add): ...", or
        without a source type just "a: ..."."""
    def constant(self, array: NDArray[Any], element: Quantization | str | None) -> Value:
        """The array holds the `element` type's storage, such as uint8 for "bool" and uint16 for
        "bfloat16". Without one, the constant has the array's type."""
    def op(
        self,
        name: str,
        operands: Sequence[Value],
        attributes: Mapping[str, bool | int | float | str | Sequence[int]],
        element: Quantization | str | None,
        sizes: Sequence[int | Size] | None = None,
    ) -> Value:
        """Adds `qkit.<name>` and infers its shape. True is a unit attribute and False its
        absence; a string is a case of the enum that the key names. The result's `element` type
        is quantized, or plain and given by NumPy's name. Without one it is the first operand's,
        unless the op allows only another."""
    def begin_body(self, carried: Sequence[Value], pools_bags: bool) -> Block:
        """Has later ops go into a new block, with an argument like each of `carried`."""
    def end_body(self) -> None: ...
    def positions(self, input: Value) -> Value:
        """Adds `qkit.find` for a list of booleans, or `qkit.count` for an integer."""
    def relax(self, tensor: Value, other: Value) -> Value | None:
        """Forgets the sizes that `other` does not share, unless it differs in more."""
    def computed_slice(self, input: Value, axis: int, start: Value, end: Value) -> Value:
        """The bounds are scalars of int64. Only a loop may have one."""
    def branch(
        self,
        condition: Value,
        then: tuple[Block, Sequence[Value]],
        otherwise: tuple[Block, Sequence[Value]],
    ) -> list[Value] | None:
        """Takes blocks and their results. Returns None if those differ in more than sizes."""
    def loop(
        self,
        initial: Sequence[Value],
        body: tuple[Block, Sequence[Value]],
        appended: Sequence[Value],
        pools_bags: bool,
    ) -> list[Value] | None:
        """The first of `initial` and of the body's results says whether to go on, and the others
        are carried. Returns those, and then each of `appended` as all turns gave it, joined along
        its first axis. Returns None unless the results suit the body's arguments, or with
        `pools_bags` unless an op can replace the loop."""
    def output(self, name: str, value: Value, dim_names: Sequence[str]) -> None: ...
    def finish(self) -> Model:
        """Runs the qkit-prepare pipeline."""

def run_opt(arguments: Sequence[bytes]) -> int:
    """The main function of qkit-opt; the first argument is the program's name."""

def run_runner(arguments: Sequence[bytes], load: Callable[[bytes], Model]) -> int:
    """The main function of qkit-run, which reports what `load` raises as its own error."""

def run_compiler(arguments: Sequence[bytes], load: Callable[[bytes], Model]) -> int:
    """The main function of qkit-compile."""

def write_files(files: Sequence[tuple[bytes, bytes]]) -> None:
    """Takes paths and contents, and replaces no file until all have been written."""

def check_output_paths(outputs: Sequence[bytes], inputs: Sequence[bytes]) -> None:
    """Raises if an output cannot be written, or is an input or another output."""

class DefaultFloatMode:
    """Within it, this thread rounds to nearest and keeps subnormals."""

    def __enter__(self) -> None: ...
    def __exit__(self, *exception: object) -> None: ...

def count_cores(root: bytes) -> int:
    """The default number of threads, with the files of control groups read under `root`."""

def find_x86_target(ecx1: int, ebx7: int, ecx7: int, edx7: int, eax71: int, xcr0: int) -> str:
    """What `cpu` would be, given these words of `cpuid` and the registers that Linux saves."""

def find_arm_target(capabilities: int, more_capabilities: int) -> str:
    """The same, given AT_HWCAP and AT_HWCAP2."""
