#!/usr/bin/env bash
# Installs qkit into a clean environment outside the checkout, and uses it there.
#
# usage: [PYTHON=python3.12] utils/try_wheel.sh WHEEL | ARCHIVE | git+URL
set -euo pipefail

fail() { echo "try_wheel: $*" >&2; exit 1; }

(($# == 1)) || fail "expected one wheel, source archive or git+URL, but got: $*"
root=$(realpath "$(dirname "$0")/..")
model=$root/examples/fashion_resnet.onnx
package=$1
[[ $package == git+* ]] || package=$(realpath "$package")
if [[ $package == *.whl ]]; then
  size=$(wc -c <"$package")
  echo "$(basename "$package"): $size bytes"
  ((size < 40000000)) || fail "the wheel must stay under 40 MB"
fi

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
"${PYTHON:-python3}" -m venv env
unset PYTHONPATH CC CXX LDFLAGS CMAKE_PREFIX_PATH
export PATH=$scratch/env/bin:/usr/bin:/bin QKIT_CACHE_DIR=$scratch/cache
pip install --quiet --disable-pip-version-check "$package"

site=$(echo env/lib/python*/site-packages)
for file in "$site"/qkit/{py.typed,_native.pyi} \
  "$site"/qkit_mlir-*.dist-info/licenses/{LICENSE,LLVM-and-MLIR,nanobind,robin-map}; do
  [[ -f $file ]] || fail "the package lacks $file"
done
if ldd "$site"/qkit/_native*.so | grep -E 'LLVM|MLIR'; then
  fail "the package must not need a shared LLVM"
fi
if nm --dynamic --demangle "$site"/qkit/_native*.so | grep -E 'llvm|mlir|LLVM'; then
  fail "the package must not share a symbol with another LLVM"
fi

python -c 'import numpy as n; n.save("data.npy", n.random.default_rng(0).random((8, 1, 28, 28)))'
qkit quantize "$model" data.npy -o model.qkit
qkit compare "$model" model.qkit data.npy -o report.html >/dev/null
qkit-run model.qkit --input 3x1x28x28 --check
qkit inspect model.qkit --mlir | qkit-opt --qkit-to-llvm -o lowered.mlir
grep -q 'llvm.func @qkit_main' lowered.mlir
qkit-compile model.qkit --target=cuda -o model.ptx
grep -q 'mma.sync' model.ptx
qkit-compile model.qkit --target=neon-dot -o arm.s
grep -q 'dot' arm.s

qkit-compile model.qkit -o libnet.a
cat >main.c <<'END'
#include "net.h"
#include <stdio.h>

int main(void) {
  static float image[28 * 28], logits[10];
  qkit_input input = {image, sizeof(image)};
  qkit_output output = {logits, sizeof(logits)};
  net_session *session;
  return net_create(1, &session) || net_run(session, &input, &output, NULL, 0) ||
         !fwrite(logits, sizeof(logits), 1, stdout);
}
END
cc main.c libnet.a -lm -pthread -o main
./main >logits
python - <<'END'
import pathlib, numpy, qkit
[logits] = qkit.Session("model.qkit").run(None, {"image": numpy.zeros((1, 1, 28, 28), "float32")})
assert logits.tobytes() == pathlib.Path("logits").read_bytes()
END

# PyTorch is too large to install again, so borrow the checkout's, if it is for this Python.
borrowed=$root/build/venv/${site#env/}
if [[ -d $borrowed/triton ]]; then
  echo "$borrowed" >"$site/borrowed.pth"
  python "$root/test/python/package/beside_triton.py" qkit triton
  python "$root/test/python/package/beside_triton.py" triton qkit
  echo "try_wheel: it compiles before and after Triton"
fi
