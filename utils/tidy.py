"""Runs clang-tidy on every file that has been compiled since it last passed."""

import argparse
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

CONFIG = Path(__file__).resolve().parent.parent / ".clang-tidy"


def check(build: Path, source: Path, compiled: Path) -> bool:
    # The build has worked out which headers matter: the object is as new as any of them.
    stamp = compiled.with_suffix(".tidy")
    inputs_changed = max(compiled.stat().st_mtime, CONFIG.stat().st_mtime)
    if stamp.exists() and stamp.stat().st_mtime > inputs_changed:
        return True
    command = ["clang-tidy", "--quiet", "-p", str(build), str(source)]
    outcome = subprocess.run(command, capture_output=True, text=True, check=False)
    if outcome.returncode != 0:
        print(outcome.stdout + outcome.stderr, flush=True)
        return False
    stamp.touch()
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a folder that has been built")
    build = parser.parse_args().build.resolve()
    entries = json.loads((build / "compile_commands.json").read_text())
    # Precompiled headers and nanobind's own sources are not ours.
    ours = [entry for entry in entries if not Path(entry["file"]).is_relative_to(build.parent)]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        passed = list(pool.map(lambda e: check(build, Path(e["file"]), build / e["output"]), ours))
    print(f"clang-tidy: {sum(passed)} of {len(passed)} files are clean")
    return 0 if passed and all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
