# ruff: noqa: F821 (lit defines `config`)
import os
import sys
from pathlib import Path

import lit.formats

config.name = "qkit"
config.test_format = lit.formats.ShTest()
config.test_source_root = str(Path(__file__).parent)
config.suffixes = [".mlir", ".test"]
config.excludes = ["Inputs", "python"]
config.environment["PATH"] = os.pathsep.join(
    [config.qkit_tools_dir, config.llvm_tools_dir, os.environ["PATH"]]
)
config.substitutions.append(("%python", sys.executable))
