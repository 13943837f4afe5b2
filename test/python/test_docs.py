"""The manual's Python snippets run, and their assertions hold."""

import re

import pytest
from graphs import REPOSITORY

import qkit

PAGES = ["accuracy-guide.md", "binary.md", "export.md", "gpu.md", "python.md", "tables.md"]


@pytest.mark.parametrize("page", PAGES)
def test_snippets(page, tmp_path, monkeypatch):
    if page == "binary.md":
        pytest.importorskip("torch")
    path = REPOSITORY / "docs" / page
    text = path.read_text()
    snippets = list(re.finditer(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE))
    assert snippets

    (tmp_path / "examples").symlink_to(REPOSITORY / "examples")
    monkeypatch.chdir(tmp_path)
    names = {}
    for snippet in snippets:
        # Blank lines make a traceback point into the page.
        source = "\n" * text.count("\n", 0, snippet.start(1)) + snippet[1]
        exec(compile(source, path, "exec"), names)


def test_the_reference_covers_every_public_name():
    text = (REPOSITORY / "docs" / "python.md").read_text()
    assert [name for name in qkit.__all__ if f"qkit.{name}" not in text] == []


def test_the_page_on_binary_networks_covers_qkit_torch():
    pytest.importorskip("torch")
    from qkit.torch import __all__ as names

    text = (REPOSITORY / "docs" / "binary.md").read_text()
    assert [name for name in names if f"`{name}(" not in text] == []
