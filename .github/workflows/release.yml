name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: ./dev release
      - uses: actions/upload-artifact@v4
        with:
          name: release
          path: dist/release/

  try:
    needs: build
    runs-on: ubuntu-24.04
    container: quay.io/pypa/manylinux_2_28_x86_64
    strategy:
      matrix:
        python: [python3.11, python3.13]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          name: release
          path: dist/release/
      - run: dnf install -y gcc
      - run: PYTHON=${{ matrix.python }} utils/try_wheel.sh dist/release/*.whl
