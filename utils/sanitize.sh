#!/usr/bin/env bash
# usage: sanitize.sh [PYTEST ARGS]
# Runs lit and pytest on build/asan.
set -euo pipefail
cd "$(dirname "$0")/.."
build=$PWD/build/asan

# LLVM and Python are not instrumented: they do not free at exit, and do not unpoison what the
# inline parts of LLVM's allocators and containers poison. A failed allocation is qkit's to report.
export ASAN_OPTIONS=detect_leaks=0:allow_user_poisoning=0:detect_container_overflow=0
ASAN_OPTIONS+=:allocator_may_return_null=1
export UBSAN_OPTIONS=print_stacktrace=1
runtime=$("$CXX" --print-file-name="libclang_rt.asan-$(uname -m).so")
export LD_LIBRARY_PATH=${runtime%/*}

lit --succinct --verbose "$build/test"

# The package is the checkout's, but for its module.
find python/qkit -mindepth 1 -maxdepth 1 ! -name '*.so' ! -name __pycache__ \
  -exec ln -sfrt "$build/python/qkit" {} +
# Left out are the tests that build other programs, and those that cap or measure memory, which ASan
# holds on to. OpenVINO and Chromium do not run with its runtime.
left_out=(
  --ignore=test/python/{benchmarks,package,repository,robustness,models/test_deployed.py}
  --deselect=test/python/analysis/test_report.py::test_{the_page_in_a_browser,two_thousand_layers}
  --deselect=test/python/cli/test_command_outputs.py::test_running_out_of_memory
  --deselect=test/python/quantizer/test_calibration.py::test_memory_does_not_grow
  --deselect=test/python/runtime/test_shared_weights.py::test_more_sizes_take_little_more_memory
  --deselect=test/python/tables/test_table_files.py::test_the_memory_of_the_command
  -k 'not openvino'
)
# ASan finds the C++ library's exceptions only if that is loaded from the start.
PATH=$build/bin:$PATH PYTHONPATH=$build/python LD_PRELOAD="$runtime libstdc++.so.6" \
  pytest -q --capture=sys --numprocesses=auto --dist=loadfile "${left_out[@]}" "$@"
