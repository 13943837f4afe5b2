"""The C++ folders keep the order that docs/architecture.md gives them."""

import re

import pytest

from support.graphs import REPOSITORY

ROOTS = [REPOSITORY / "lib", REPOSITORY / "include" / "qkit"]
SECTION = (REPOSITORY / "docs" / "architecture.md").read_text().split("## Layers")[1]
ROWS = re.findall(r"^\| `(\S+)` \|.*\|(.*)\|$", SECTION.split("\n## ")[0], re.MULTILINE)
LAYERS = [layer for layer, _ in ROWS]
FIRST_WITH_MLIR = next(i for i, (_, uses) in enumerate(ROWS) if uses.strip().startswith("MLIR"))


def sources(folder=""):
    paths = (path for root in ROOTS for path in (root / folder).rglob("*"))
    return [path for path in paths if path.suffix in (".cpp", ".h", ".td", ".def")]


def layer_of(path):
    owners = (layer for layer in LAYERS for root in ROOTS if path.is_relative_to(root / layer))
    return next(owners, None)


def includes(folder):
    """Returns each source in the folder with each name that it includes."""
    pattern = re.compile(r'^\s*#?\s*include\s*["<](.+?)[">]', re.MULTILINE)
    found = [(path, name) for path in sources(folder) for name in pattern.findall(path.read_text())]
    assert found
    return found


def locate(source, name):
    """Returns where an included file is, if it is one of qkit's."""
    if name.startswith("qkit/"):
        return REPOSITORY / "include" / name
    beside = (source.parent / name).resolve()
    return beside if beside.is_file() else None


def test_every_source_is_in_a_layer():
    assert [path for path in sources() if not layer_of(path)] == []


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_uses_only_the_public_headers_of_those_above(layer):
    def is_allowed(header):
        if layer_of(header) == layer:
            return True
        return header.is_relative_to(ROOTS[1]) and layer_of(header) in LAYERS[: LAYERS.index(layer)]

    headers = [(source, locate(source, name)) for source, name in includes(layer)]
    assert [
        (source, header) for source, header in headers if header and not is_allowed(header)
    ] == []


def uses_of(project, folder):
    return [(source, name) for source, name in includes(folder) if name.startswith(project)]


@pytest.mark.parametrize("layer", LAYERS[:FIRST_WITH_MLIR])
def test_the_first_layers_use_no_mlir(layer):
    assert uses_of("mlir", layer) == []


def test_the_runtime_uses_no_llvm():
    assert uses_of("llvm", "Runtime") == []
