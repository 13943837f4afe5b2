#!/usr/bin/env bash
# Installs a wheel into a clean environment outside the checkout, and uses it there.
set -euo pipefail

wheel=$(realpath "$1")
model=$(realpath "$(dirname "$0")/../examples/fashion_resnet.onnx")
size=$(wc -c <"$wheel")
echo "$(basename "$wheel"): $size bytes"
((size < 35000000)) || { echo "the wheel must stay under 35 MB" >&2; exit 1; }

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
unset PYTHONPATH
python3 -m venv env
env/bin/pip install --quiet "$wheel"
if ldd env/lib/python*/site-packages/qkit/_native*.so | grep -E 'LLVM|MLIR'; then
  echo "the wheel must not need a shared LLVM" >&2
  exit 1
fi

env/bin/python -c 'import numpy as n; n.save("data.npy", n.random.default_rng(0).random((8, 1, 28, 28)))'
env/bin/qkit quantize "$model" data.npy -o model.qkit
env/bin/qkit compare "$model" model.qkit data.npy -o report.html >/dev/null
env/bin/qkit-run model.qkit --input 3x1x28x28 --check
env/bin/qkit inspect model.qkit --mlir | env/bin/qkit-opt --qkit-to-llvm -o lowered.mlir
grep -q 'llvm.func @qkit_main' lowered.mlir
env/bin/qkit-compile --target=cuda --emit=ptx model.qkit -o model.ptx
grep -q 'mma.sync' model.ptx
