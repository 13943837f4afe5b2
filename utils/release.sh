#!/usr/bin/env bash
# Writes to dist/release what PyPI takes: a source archive, and a wheel for glibc 2.28 and later.
#
# conda-forge builds its LLVM for old systems. The C++ library and zstd are linked statically.
set -euo pipefail
cd "$(dirname "$0")/.."

machine=$(uname -m)
platform=linux-${machine/x86_64/64}
toolchain=$PWD/build/release/toolchain
if [[ ! -d $toolchain ]]; then
  micromamba create --yes --prefix "$toolchain" --override-channels --channel conda-forge \
    mlir=22 clangxx=22 lld=22 "sysroot_$platform=2.28" "gxx_impl_$platform=14" zlib zstd-static
fi

export LLVM_PREFIX=$toolchain CMAKE_PREFIX_PATH=$toolchain
export LDFLAGS=-fuse-ld=lld CC=$toolchain/bin/clang CXX=$toolchain/bin/clang++
mkdir -p build/release/static
ln -sf "$toolchain/lib/libzstd.a" build/release/static
# conda's own settings would put its folder on the search path, and an old libgcc_s lacks float16.
linking="--no-default-config --sysroot=$toolchain/$machine-conda-linux-gnu/sysroot \
  -fuse-ld=lld -static-libstdc++ -l:libgcc.a -L$PWD/build/release/static -L$toolchain/lib"

# A package's licences stay in conda's cache.
licenses_of() {
  python -c 'import json, sys; print(json.load(sys.stdin)["extracted_package_dir"])' \
    <"$toolchain"/conda-meta/"$1"-[0-9]*.json | sed 's|$|/info/licenses|'
}

rm -rf build/release/dist dist/release
python -m build --sdist --wheel --no-isolation --outdir build/release/dist \
  --config-setting=cmake.define.CMAKE_MODULE_LINKER_FLAGS="$linking" \
  --config-setting=build-dir=build/release/cmake \
  --config-setting=cmake.define.QKIT_LLVM_LICENSE="$(licenses_of llvmdev)/llvm/LICENSE.TXT" \
  --config-setting=cmake.define.QKIT_ZSTD_LICENSE="$(licenses_of zstd)/LICENSE"
auditwheel repair --only-plat --plat "manylinux_2_28_$machine" --wheel-dir dist/release \
  build/release/dist/*.whl
cp build/release/dist/*.tar.gz dist/release
twine check --strict dist/release/*
