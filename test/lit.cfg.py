# ruff: noqa: F821 (lit defines `config`)
import os
import runpy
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
# Every test compiles what it runs, and none writes to the user's cache.
config.environment["QKIT_CACHE_DIR"] = ""
# Unlike the Python that runs lit, the project's has NumPy.
config.substitutions.append(("%python", config.python_executable))
linalg = Path(__file__).parent / "python" / "support" / "linalg.py"
config.substitutions.append(("%linalg", f"{config.python_executable} -I {linalg}"))
config.substitutions.append(
    ("%plugin", str(Path(config.qkit_tools_dir).parent / "lib" / "QkitPlugin.so"))
)
config.environment["PYTHONPATH"] = str(Path(__file__).parent.parent / "python")
config.substitutions.append(("%examples", str(Path(__file__).parent.parent / "examples")))
config.substitutions.append(("%include", str(Path(__file__).parent.parent / "include")))

hosts = runpy.run_path(str(Path(__file__).parent / "python" / "support" / "hosts.py"))
config.available_features.update(f"host-{target}" for target in hosts["NATIVE"])
config.environment[hosts["VARIABLE"]] = hosts["CPU"]
if "address" in config.sanitizers:
    config.available_features.add("asan")

gpus = runpy.run_path(str(Path(__file__).parent / "python" / "support" / "gpus.py"))
emulator = Path(config.qkit_tools_dir).parent / "lib" / gpus["EMULATOR"]
driver = config.environment[gpus["VARIABLE"]] = gpus["choose_driver"](emulator)
if not gpus["is_emulator"](driver):
    config.available_features.add("real-gpu")
# These say where the system's driver is, which GPU it is to use, and how sanitizers are set.
for name in ("LD_LIBRARY_PATH", "CUDA_VISIBLE_DEVICES", "ASAN_OPTIONS", "UBSAN_OPTIONS"):
    if name in os.environ:
        config.environment[name] = os.environ[name]
