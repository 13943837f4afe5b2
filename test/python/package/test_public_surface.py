"""Every public name is a promise. `public_surface.txt` lists them, and may only grow."""

import argparse
import dataclasses
import importlib
import inspect
import pkgutil
from pathlib import Path

import pytest

import qkit
from qkit._cli_parser import make_parser
from qkit._io_binding import BoundValue, IOBinding
from qkit._ort_options import ModelMetadata
from qkit._pictures import Pictures
from qkit._ports import TensorInfo
from qkit._report.records import Advice, Deviation, Layer, Sample, Score

SECTIONS = Path(__file__).with_name("public_surface.txt").read_text().split("\n\n")
PROMISED = {title: lines for title, *lines in map(str.splitlines, SECTIONS)}
# Users get these, but do not make them.
RESULTS = (qkit.Error, qkit.Model, qkit.Quality, qkit.Report, qkit.State, qkit.Statistics)
UNNAMED_RESULTS = (
    Advice,
    BoundValue,
    Deviation,
    IOBinding,
    Layer,
    ModelMetadata,
    Pictures,
    Sample,
    Score,
    TensorInfo,
)


def public(names):
    return sorted(name for name in names if not name.startswith("_"))


def describe(name, value):
    if not callable(value) or value in (*RESULTS, *UNNAMED_RESULTS):
        return name
    parameters = inspect.signature(value).parameters.values()
    bare = [it.replace(annotation=it.empty) for it in parameters if it.name != "self"]
    return f"{name}{inspect.Signature(bare)}"


def describe_class(kind):
    """Leaves out what it inherits from other packages."""
    own = [base for base in kind.__mro__ if base.__module__.startswith("qkit")]
    names = {name for base in own for name in vars(base)}
    if dataclasses.is_dataclass(kind):
        names |= {field.name for field in dataclasses.fields(kind)}
    return [describe(f"{kind.__name__}.{x}", getattr(kind, x, None)) for x in public(names)]


def describe_module(module):
    # qkit has `torch` only once that has been imported.
    names = public(vars(module).keys() - ({"torch"} if module is qkit else set()))
    assert names == public(module.__all__)
    lines = []
    for name in names:
        value = getattr(module, name)
        lines += [describe(name, value), *(describe_class(value) if inspect.isclass(value) else [])]
    return lines


@pytest.mark.parametrize("name", ["qkit", "qkit.numerics", "qkit.torch"])
def test_a_module(name):
    if name == "qkit.torch":
        pytest.importorskip("torch")
    assert describe_module(importlib.import_module(name)) == PROMISED[name]


def test_no_other_module_is_public():
    for package, modules in [("", ["numerics", "torch"]), ("torch", [])]:
        found = pkgutil.iter_modules([Path(qkit.__file__).parent / package])
        assert public(module.name for module in found) == modules


def test_the_results_that_have_no_public_class():
    assert [line for kind in UNNAMED_RESULTS for line in describe_class(kind)] == PROMISED[
        "results"
    ]


def describe_commands():
    [commands] = (it for it in make_parser()._actions if isinstance(it, argparse._SubParsersAction))
    return [
        " ".join([name, *("/".join(it.option_strings) or it.metavar for it in parser._actions[1:])])
        for name, parser in commands.choices.items()
    ]


def test_the_commands():
    assert describe_commands() == PROMISED["commands"]
