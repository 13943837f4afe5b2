# shellcheck shell=bash disable=SC2154
# The set-up behind ./dev, which defines $root and sources this file.

llvm=${LLVM_PREFIX:-/usr/lib/llvm-22}
venv=$root/build/venv

export PATH=$root/build/dev/bin:$venv/bin:$llvm/bin:$PATH
export PYTHONPATH=$root/python${PYTHONPATH:+:$PYTHONPATH}
export ORT_DISABLE_TELEMETRY=1

say() { echo "dev: $*" >&2; }
fail() { say "$*"; exit 1; }
has() { command -v "$1" >/dev/null; }

as_root() {
  if ((EUID == 0)); then
    "$@"
  elif has sudo; then
    sudo "$@"
  else
    fail "this needs root, and there is no sudo: $*"
  fi
}

apt_install() {
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "$@" >/dev/null
}

# For releases that are older than LLVM 22.
add_llvm_repository() {
  local release key=/etc/apt/keyrings/llvm.asc
  release=$(source /etc/os-release && echo "${UBUNTU_CODENAME:-$VERSION_CODENAME}")
  say "$release has no LLVM 22; adding the LLVM project's own apt repository"
  apt_install ca-certificates curl
  as_root curl -fsSL --create-dirs -o "$key" https://apt.llvm.org/llvm-snapshot.gpg.key
  echo "deb [signed-by=$key] https://apt.llvm.org/$release/ llvm-toolchain-$release-22 main" |
    as_root tee /etc/apt/sources.list.d/llvm-22.list >/dev/null
  as_root apt-get update -qq
}

# Does nothing without apt: what is missing is named where it is needed.
install_packages() {
  has apt-get || return 0
  local package missing=()
  for package in "$@"; do
    [[ $package == *-22* && -n ${LLVM_PREFIX:-} ]] && continue
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0

  say "installing with apt: ${missing[*]}"
  # One source that cannot be reached should not stop the others.
  as_root apt-get update -qq || true
  if [[ ${missing[*]} == *-22* ]] && ! apt-cache show libmlir-22-dev &>/dev/null; then
    add_llvm_repository
  fi
  apt_install "${missing[@]}"
}

set_up_toolchain() {
  install_packages libmlir-22-dev mlir-22-tools llvm-22-dev llvm-22-tools clang-22 lld-22 \
    g++ ccache libzstd-dev zlib1g-dev python3-dev python3-venv

  if [[ ! -d $llvm && -z ${LLVM_PREFIX:-} ]] && has llvm-config; then
    llvm=$(llvm-config --prefix)
    PATH=$PATH:$llvm/bin
  fi
  local tool missing=()
  for tool in llvm-config mlir-tblgen FileCheck; do
    [[ -x $llvm/bin/$tool ]] || missing+=("$tool")
  done
  ((${#missing[@]} == 0)) ||
    fail "$llvm/bin lacks ${missing[*]}; install LLVM and MLIR 22, and set LLVM_PREFIX to them"

  export CMAKE_PREFIX_PATH=$llvm
  if [[ -x $llvm/bin/clang++ ]]; then
    export CC=${CC:-$llvm/bin/clang} CXX=${CXX:-$llvm/bin/clang++}
  fi
  if has ld.lld; then
    export LDFLAGS="-fuse-ld=lld ${LDFLAGS:-}"
  fi
  if has ccache; then
    export CMAKE_CXX_COMPILER_LAUNCHER=ccache CCACHE_SLOPPINESS=pch_defines,time_macros
  fi
}

# Installs one of pyproject.toml's dependency groups, unless that file is unchanged.
install_python_group() {
  local stamp=$venv/$1.toml
  cmp -s "$root/pyproject.toml" "$stamp" && return 0
  if [[ ! -x $venv/bin/pip ]]; then
    python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
      fail "qkit needs python3 to be version 3.11 or later"
    python3 -m venv "$venv"
  fi
  say "installing the '$1' group of pyproject.toml into build/venv"
  "$venv/bin/pip" install --quiet 'pip>=25.1' >&2
  "$venv/bin/pip" install --quiet --group "$root/pyproject.toml:$1" >&2
  cp "$root/pyproject.toml" "$stamp"
}
