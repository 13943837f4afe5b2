"""qkit declares the CUDA driver's API for itself. NVIDIA's cuda.h is the oracle."""

import re
import shutil
import subprocess
from importlib import metadata
from pathlib import Path

import pytest

from support.graphs import REPOSITORY

FUNCTIONS = (REPOSITORY / "include/qkit/Runtime/Cuda/Driver.def").read_text()
ASSERTIONS = Path(__file__).with_name("driver_header.cpp").read_text()


def compile_errors(source):
    try:
        package = metadata.distribution("nvidia-cuda-runtime-cu12")
    except metadata.PackageNotFoundError:
        pytest.skip("needs cuda.h")
    folders = [REPOSITORY / "include", package.locate_file("nvidia/cuda_runtime/include")]
    command = [shutil.which("clang++") or "c++", "-std=c++20", "-fsyntax-only", "-xc++", "-"]
    command += [f"-I{folder}" for folder in folders]
    result = subprocess.run(command, input=source, capture_output=True, text=True, check=False)
    return result.stderr if result.returncode else None


def test_functions_structures_and_constants():
    assert compile_errors(ASSERTIONS) is None


def test_each_symbol_is_the_version_that_the_header_chooses():
    symbols = re.findall(r"^QKIT_CUDA_FUNCTION\(\w+,\s+((\w+?)(?:_v\d)?),", FUNCTIONS, re.MULTILINE)
    assert len(symbols) == FUNCTIONS.count("\nQKIT_CUDA_FUNCTION(")
    # The header keeps this name for the version without data on its edges.
    symbols.remove(("cuGraphAddDependencies_v2", "cuGraphAddDependencies"))
    lines = [f'static_assert(EXPAND({name}) == "{symbol}");' for symbol, name in symbols]
    assert compile_errors("\n".join([ASSERTIONS, *lines])) is None


def test_a_wrong_declaration_would_show():
    assert "cuGraphLaunch" in compile_errors(
        ASSERTIONS.replace("TRANSLATE(CUstream, Stream)", "TRANSLATE(CUstream, Event)")
    )
