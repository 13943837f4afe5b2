#!/usr/bin/env bash
# Checks the bits and measures the speed of every target that this machine has, from wheels alone.
set -uo pipefail

usage() {
  cat <<'END'
usage: utils/try_hardware.sh WHEELS [bits] [properties] [sanitizer] [tuner] [gpu] [tiles] [cpu]

WHEELS is a folder with qkit's wheel, and those that python3 lacks of qkit's dependencies and of
filecheck, lit, onnxruntime, pytest, pytest-xdist and torch. It needs no LLVM and no network.
Without QKIT_DATA, the networks have random weights. By default all parts run.
END
}

[[ -d ${1:-} ]] || { usage >&2; exit 2; }
wheels=$(realpath "$1")
shift
parts=${*:-bits properties sanitizer tuner gpu tiles cpu}
for part in $parts; do
  [[ $part =~ ^(bits|properties|sanitizer|tuner|gpu|tiles|cpu)$ ]] || { usage >&2; exit 2; }
done
cd "$(dirname "$0")/.." || exit

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
python3 -m pip install --quiet --no-index --no-deps --target "$scratch" "$wheels"/*.whl || exit
export PATH=$scratch/bin:$PATH PYTHONPATH=$scratch:test/python${PYTHONPATH:+:$PYTHONPATH} PYTHONUNBUFFERED=1
ln -s "$(command -v filecheck)" "$scratch/bin/FileCheck"

targets=$(python3 -c 'from support import hosts; print(*hosts.NATIVE)') || exit
echo "CPU targets: $targets"
has_gpu() { python3 -c 'import sys; from support import gpus; sys.exit(not gpus.system_has_gpu())'; }

best_gpu() {
  python3 -c 'from support import gpus
print("cuda-sm90" if gpus.is_hopper(gpus.SYSTEM_DRIVER) else "cuda")'
}

results=()
attempt() {
  local title=$1
  shift
  echo "== $title"
  if "$@"; then results+=("passed   $title"); else results+=("FAILED   $title"); fi
}
skip() { results+=("NOT RUN  $1: $2"); }

has_driver() { has_gpu || [[ -n ${QKIT_CUDA_DRIVER:-} ]]; }
# Tests name the other targets themselves.
best_cpu=$(python3 -c 'from support import hosts; print(hosts.BEST)')
run_tests() { QKIT_CPU_TARGET=$best_cpu pytest -q --numprocesses=auto --dist=worksteal "$@"; }

bits() {
  has_driver || { skip bits "they need a GPU; ./dev test has an emulator"; return; }
  attempt "qkit check" qkit check
  cat >"$scratch/lit.site.cfg.py" <<END
config.llvm_tools_dir = config.qkit_tools_dir = "$scratch/bin"
config.python_executable = "$(command -v python3)"
config.test_exec_root = "$scratch/lit"
config.environment["PYTHONPATH"] = "$scratch"
# The linalg form needs MLIR's own tools.
config.substitutions.append(("%linalg", ":"))
lit_config.load_config(config, "$PWD/test/lit.cfg.py")
END
  # The tests of errors need LLVM's split-file.
  QKIT_CPU_TARGET=$best_cpu attempt "execution tests on $best_cpu and cuda" \
    lit --succinct --verbose --filter Execution/ --filter-out '(bag|index|rowwise)-errors' "$scratch"
  attempt "the GPU's own tests, and hashes" run_tests test/python/models/test_hashes.py \
    test/python/gpu/test_cuda_{capture,libraries,library,rows,schedules,session,tuner}.py
}

properties() {
  has_driver || { skip "property tests" "they need a GPU"; return; }
  QKIT_ALL_SCHEDULES=1 attempt "property tests on $best_cpu and cuda" run_tests \
    test/python/gpu/test_cuda_tuner.py \
    test/python/kernels/test_{axis_ops,bands,batch_matmul,cpu_schedules,epilogues,float_products,\
fused_moves,int16_products,integer_products,math_ops,matrix_tiles,movement,overflow_bounds,\
packed_layers,pointwise,pools,rounding,softmax,streamed_rows,transformer_ops}.py \
    test/python/binary/test_{binarize,binary_layers,binary_models}.py \
    test/python/models/test_{encoders,random_graphs}.py \
    test/python/{quantizer/test_executors,runtime/test_targets,tables/test_table_vectors}.py
}

sanitizer() {
  has_gpu && command -v compute-sanitizer >/dev/null ||
    { skip compute-sanitizer "it, or a GPU, is missing"; return; }
  local tool
  for tool in memcheck racecheck; do
    attempt "$tool" compute-sanitizer --tool "$tool" --error-exitcode 1 \
      python3 -m pytest -q test/python/{models/test_hashes,tables/test_table_vectors}.py
  done
}

provide_networks() {
  [[ -z ${QKIT_DATA:-} ]] || return 0
  export QKIT_DATA=$scratch/data
  mkdir -p "$QKIT_DATA/classifiers"
  python3 - <<'END'
import os, numpy, onnx
from support import networks
for name, make in {"resnet50": networks.resnet50, "mobilenetv2": networks.mobilenet_v2}.items():
    model = onnx.shape_inference.infer_shapes(make(numpy.random.default_rng(0)))
    onnx.save(model, f"{os.environ['QKIT_DATA']}/classifiers/{name}.onnx")
END
}

tuner() {
  has_gpu || { skip "tuning" "there is no GPU"; return; }
  attempt "tuned speed on $(best_gpu)" \
    python3 -m bench gpu --target "$(best_gpu)" --jobs resnet bert --tune 12
}

gpu() {
  has_gpu || { skip "speed on the GPU" "there is none"; return; }
  attempt "speed on $(best_gpu)" python3 -m bench gpu --target "$(best_gpu)"
}

tiles() {
  has_gpu && [[ $(best_gpu) == cuda-sm90 ]] || { skip "single layers" "they need a Hopper GPU"; return; }
  attempt "single layers under many schedules" python3 -m bench tiles
}

cpu() {
  [[ $targets == *vnni* ]] || { skip "speed on the CPU" "it has neither VNNI nor AMX"; return; }
  provide_networks
  local model target=${QKIT_CPU_TARGET:-cpu} models=(resnet50 mobilenetv2) threads=(1)
  (($(nproc) < 16)) || threads+=(16)
  local speed=(python3 -m bench speed --quick --target "$target" --samples 2 --rounds 9
    --conditions 1-thread 16-threads)
  local encoder=(python3 -m bench transformers --quick --models random --target "$target"
    --rounds 7 --threads "${threads[@]}")
  # Only the races need the machine to themselves. They report what fails here.
  for model in "${models[@]}"; do "${speed[@]}" --only-prepare --models "$model" &>/dev/null & done
  "${encoder[@]}" --only-prepare &>/dev/null
  wait
  attempt "speed of networks on $target" "${speed[@]}" --models "${models[@]}"
  attempt "speed of an encoder on $target" "${encoder[@]}"
}

for part in $parts; do "$part"; done
printf '%s\n' "${results[@]}"
[[ ${results[*]} != *FAILED* && ${results[*]} != *"NOT RUN"* ]]
