"""Runs clang-tidy on every file that has been compiled since it last passed.

Most of clang-tidy's time would go into loading the build's precompiled header. So, like clangd,
this makes preambles without the bodies of functions, and one of them without the dialects that
only kernels are emitted in.
"""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CONFIG = ROOT / ".clang-tidy"
PRECOMPILED = ROOT / "cmake" / "Precompiled.h"
KERNEL_DIALECTS = re.compile(r'#include "mlir/Dialect/(Arith|LLVMIR|Math|SCF|Vector)/.*\n')
PCH_FLAGS = re.compile(r" -fpch-instantiate-templates| -Xclang -include(-pch)? -Xclang \S+")
# nanobind defines this as a package's name, which clang-tidy would take for a subtraction.
PACKAGE_NAME = "-DNB_BACKEND_PYPI="
# These take the headers as text: the first so that the bodies in qkit's own are checked too, and
# the others because functions that only a template calls would seem unused.
WITHOUT_PREAMBLE = {"QkitDialect.cpp", "Epilogue.cpp", "Interpreter.cpp", "Passes.cpp"}


@dataclass(frozen=True)
class Unit:
    """An entry of compile_commands.json."""

    source: Path
    compiled: Path
    command: str

    @property
    def stamp(self) -> Path:
        return self.compiled.with_suffix(".tidy")

    def has_passed(self) -> bool:
        # The build has worked out which headers matter: the object is as new as any of them.
        changed = max(self.compiled.stat().st_mtime, CONFIG.stat().st_mtime)
        return self.stamp.exists() and self.stamp.stat().st_mtime > changed

    def flags(self) -> list[str]:
        """Returns the compiler and its flags, without any file."""
        words = shlex.split(PCH_FLAGS.sub("", self.command))
        return [it for it in words[: words.index("-o")] if not it.startswith(PACKAGE_NAME)]

    def preamble(self) -> str | None:
        if "-include-pch" not in self.command:
            return None
        return "kernels" if self.source.is_relative_to(ROOT / "lib" / "Conversion") else "graphs"


def make_preamble(header: Path, like: Unit) -> None:
    text = PRECOMPILED.read_text()
    header.write_text(text if header.stem == "kernels" else KERNEL_DIALECTS.sub("", text))
    options = ["-Xclang", "-skip-function-bodies", "-w", "-x", "c++-header"]
    subprocess.run([*like.flags(), *options, header, "-o", header.with_suffix(".pch")], check=True)


def check(unit: Unit, preambles: Path) -> bool:
    flags = unit.flags()[1:]
    if unit.source.name in WITHOUT_PREAMBLE:
        flags += ["-include", str(PRECOMPILED)]
    elif name := unit.preamble():
        flags += ["-include-pch", str(preambles / f"{name}.pch")]
    command = ["clang-tidy", "--quiet", str(unit.source), "--", *flags]
    outcome = subprocess.run(command, capture_output=True, text=True, check=False)
    if outcome.returncode != 0:
        print(outcome.stdout + outcome.stderr, flush=True)
        return False
    unit.stamp.touch()
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a folder that has been built")
    build = parser.parse_args().build.resolve()
    units = [
        Unit(Path(entry["file"]), build / entry["output"], entry["command"])
        for entry in json.loads((build / "compile_commands.json").read_text())
        # Precompiled headers and nanobind's own sources are not ours.
        if not Path(entry["file"]).is_relative_to(build.parent)
    ]
    pending = [unit for unit in units if not unit.has_passed()]
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(os.cpu_count()) as pool:
        folder = Path(name)
        headers = {folder / f"{it}.h": unit for unit in pending if (it := unit.preamble())}
        list(pool.map(make_preamble, headers, headers.values()))
        failed = sum(not passed for passed in pool.map(lambda it: check(it, folder), pending))
    print(f"clang-tidy: {len(units) - failed} of {len(units)} files are clean")
    return 0 if units and not failed else 1


if __name__ == "__main__":
    sys.exit(main())
