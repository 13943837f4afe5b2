"""The manual's commands and snippets run, print what it shows, and its links lead somewhere.

The blocks of a page run in order, in one folder that has `examples/`:

- `python` and `sh` blocks are run, but not a block that calls `./dev` or `pip`, which installs.
- A block that starts with a comment of a file's name, such as `// main.c`, is that file.
- A `py` block needs a GPU or your own files, so only its syntax is checked.
- Any other block with a language is the output of the one before it; `...` stands for any text.
"""

import contextlib
import doctest
import io
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import qkit
from support.graphs import REPOSITORY

DOCS = REPOSITORY / "docs"
PAGES = [REPOSITORY / "README.md", *sorted(DOCS.glob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
INSTALLS = re.compile(r"\./dev |\bpip ")
FILE_NAME = re.compile(r"(?://|#) (\w+\.\w+)\n")


def has_examples(page):
    """lit checks the examples of the generated pages, where they are written."""
    text = page.read_text()
    return not text.startswith("<!-- Generated") and BLOCK.search(text)


def run_python(source, page, names):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        exec(compile(source, page, "exec"), names)
    return output.getvalue()


def run_shell(source):
    command = ["bash", "-euo", "pipefail", "-c", source]
    result = subprocess.run(command, stdout=subprocess.PIPE, text=True, timeout=300, check=False)
    assert result.returncode == 0, source
    return result.stdout


@pytest.mark.parametrize("page", list(filter(has_examples, PAGES)), ids=lambda page: page.name)
def test_examples(page, tmp_path, monkeypatch):
    text = page.read_text()
    if re.search(r"^import torch$", text, re.MULTILINE):
        pytest.importorskip("torch")
    if "`yolox_nano.onnx`" in text:
        data = Path(os.environ.get("QKIT_DATA") or pytest.skip("set QKIT_DATA to run this"))
        (tmp_path / "yolox_nano.onnx").symlink_to(data / "deployed" / "yolox_nano.onnx")
        (tmp_path / "photos").symlink_to(data / "imagenet" / "calibration")
    if "from_pretrained" in text and not os.environ.get("QKIT_PRETRAINED"):
        pytest.skip("set QKIT_PRETRAINED=1 to download this page's model")
    (tmp_path / "examples").symlink_to(REPOSITORY / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())

    names, output = {}, None
    for block in BLOCK.finditer(text):
        language, body = block.groups()
        line = text.count("\n", 0, block.start(2))
        if name := FILE_NAME.match(body):
            (tmp_path / name[1]).write_text(body)
        elif language == "python":
            # Blank lines make a traceback point into the page.
            output = run_python("\n" * line + body, page, names)
        elif language == "py":
            compile(body, page.name, "exec")
        elif language == "sh":
            output = None if INSTALLS.search(body) else run_shell(body)
        elif language:
            assert output is not None, f"nothing ran that could print {page.name}:{line}"
            flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
            matches = doctest.OutputChecker().check_output(body, output, flags)
            assert matches, f"{page.name}:{line} should show:\n{output}"


def read_prose(page):
    return BLOCK.sub("", page.read_text())


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", read_prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def list_links(page):
    """Yields the file and the anchor of each link within the repository."""
    for link in re.findall(r"\]\(([^):\s]+)\)", read_prose(page)):
        name, _, anchor = link.partition("#")
        yield (page.parent / name).resolve() if name else page, anchor


def test_links():
    broken = [
        (page.name, path.name, anchor)
        for page in PAGES
        for path, anchor in list_links(page)
        if not path.exists() or (anchor and anchor not in list_anchors(path))
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    readme, *others = PAGES
    assert set(others) - {path for path, _ in list_links(readme)} == set()


def test_the_reference_covers_every_public_name():
    text = (DOCS / "python.md").read_text()
    assert [name for name in qkit.__all__ if f"qkit.{name}" not in text] == []


def test_the_page_on_binary_networks_covers_qkit_torch():
    pytest.importorskip("torch")
    from qkit.torch import __all__ as names

    text = (DOCS / "binary.md").read_text()
    assert [name for name in names if f"`{name}(" not in text] == []


def test_the_c_reference_covers_the_header():
    header = (REPOSITORY / "include" / "qkit" / "Runtime" / "CApi.h").read_text()
    names = re.findall(r"QKIT_\w+(?= = )|(?<=qkit_)model_\w+(?=\()|(?<=} )qkit_\w+", header)
    text = (DOCS / "c.md").read_text()
    assert "model_run" in names
    assert [name for name in names if name not in text] == []


@pytest.mark.parametrize(
    "command", ["run", "compile", "inspect", "quantize", "compare", "bench", "export", "table"]
)
def test_the_command_line_reference_covers_every_option(command):
    options = set(re.findall(r"^  (--[a-z-]+)", run_shell(f"qkit {command} --help"), re.MULTILINE))
    described = set(re.findall(r"--[a-z-]+", (DOCS / "tools.md").read_text()))
    assert options
    assert options - described <= {"--help", "--help-list", "--version"}
