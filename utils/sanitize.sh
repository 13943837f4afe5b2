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
# Left out are the tests that build other programs or cap memory, and OpenVINO, which ASan refuses.
# ASan finds the C++ library's exceptions only if that is loaded from the start.
PATH=$build/bin:$PATH PYTHONPATH=$build/python LD_PRELOAD="$runtime libstdc++.so.6" \
  pytest -q --capture=sys --numprocesses=auto --dist=loadfile \
  --ignore=test/python/{benchmarks,package,repository,robustness} \
  --ignore=test/python/models/test_deployed.py -k 'not openvino' "$@"
