"""What NVIDIA's assembler makes of PTX."""

import re
import subprocess
import tempfile
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

_REPORT = re.compile(
    r"Function properties for (\w+)\s+(\d+) bytes stack frame, (\d+) bytes spill stores, "
    r"(\d+) bytes spill loads\s+ptxas info\s+: Used (\d+) registers"
)
_LABEL_OR_INSTRUCTION = re.compile(r"^(\.L_\w+):|^\s+/\*\w+\*/\s+(.*?)\s*;", re.MULTILINE)


@dataclass(frozen=True)
class Kernel:
    registers: int
    # Those of its stack, and those that it stores to and loads from there.
    spilled_bytes: int
    # The SASS of the shortest loop that multiplies matrices, if there is one.
    main_loop: list[str]

    @property
    def instructions_per_mma(self) -> float:
        return len(self.main_loop) / sum(map(_multiplies, self.main_loop))


def assemble(ptx: str, chip: str) -> dict[str, Kernel]:
    with tempfile.TemporaryDirectory() as folder:
        source, binary = Path(folder, "kernels.ptx"), Path(folder, "kernels.cubin")
        source.write_text(ptx)
        options = ["--verbose", "--warning-as-error", f"--gpu-name={chip}", "-o", binary]
        report = _run("nvidia-cuda-nvcc-cu12", "ptxas", *options, source).stderr
        listing = _run("nvidia-cuda-nvdisasm", "nvdisasm", "--print-code", binary).stdout
    # It would otherwise wait for each `wgmma` before the next.
    if slow := re.search(".*(serialized|wait is injected).*", report):
        raise RuntimeError(slow[0])
    parts = re.split(r"^\.text\.(\w+):", listing, flags=re.MULTILINE)
    code = dict(zip(parts[1::2], parts[2::2], strict=True))
    return {
        name: Kernel(int(registers), sum(map(int, spills)), _find_main_loop(code[name]))
        for name, *spills, registers in _REPORT.findall(report)
    }


def _run(package: str, tool: str, *arguments: object) -> subprocess.CompletedProcess[str]:
    (path,) = (file.locate() for file in metadata.files(package) or [] if file.name == tool)
    done = subprocess.run([path, *map(str, arguments)], capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return done


def _multiplies(instruction: str) -> bool:
    return bool(re.search(r"\b[IB]G?MMA\b", instruction))


def _find_main_loop(code: str) -> list[str]:
    """A loop is all from a label to a later branch to it, whether or not each part runs."""
    instructions: list[str] = []
    labels: dict[str, int] = {}
    loops = []
    for label, instruction in _LABEL_OR_INSTRUCTION.findall(code):
        if label:
            labels[label] = len(instructions)
            continue
        instructions.append(instruction)
        if (target := re.search(r"BRA.*`\((\S+)\)", instruction)) and target[1] in labels:
            loops.append(instructions[labels[target[1]] :])
    return min((loop for loop in loops if any(map(_multiplies, loop))), key=len, default=[])
