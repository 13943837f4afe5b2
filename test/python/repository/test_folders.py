"""The tests lie in folders by subject, and share code only through `support`."""

import ast

from support.graphs import REPOSITORY

ROOT = REPOSITORY / "test" / "python"


def imported_names(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield from (getattr(node, "module", None) or "").split(".")
            yield from (part for alias in node.names for part in alias.name.split("."))


def test_nothing_imports_a_test():
    tests = {path.stem for path in ROOT.rglob("test_*.py")}
    found = {path.name: tests.intersection(imported_names(path)) for path in ROOT.rglob("*.py")}
    assert {name: imported for name, imported in found.items() if imported} == {}


def test_each_test_is_in_a_subject_folder():
    assert [*ROOT.glob("test_*.py"), *ROOT.glob("support/test_*.py")] == []
