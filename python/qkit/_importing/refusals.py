"""Gathering all that is unsupported in a model into one error."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from qkit._importing.operands import UnsupportedError
from qkit._native import Error
from qkit._ports import format_names

_HINT = "To fix symbolic sizes, use qkit.load(model, shapes={'x': [1, ...]}) or --shape x=1,..."


class Refusals:
    def __init__(self) -> None:
        # By reason. A dict is a set that keeps its order.
        self._names: defaultdict[str, dict[str, None]] = defaultdict(dict)

    def note(self, reason: str, name: str) -> None:
        self._names[reason][name] = None

    @contextmanager
    def blaming(self, kind: str, name: str, subject: str) -> Iterator[None]:
        """Notes what is unsupported and goes on, but stops at what is invalid."""
        try:
            yield
        except UnsupportedError as reason:
            self.note(f"{kind} with {reason}", name)
        except ValueError as cause:
            raise Error(f"{subject} is invalid: {cause}") from cause

    @contextmanager
    def raised_together(self) -> Iterator[None]:
        """Ends with the list, if there is one. It outranks an error, which may follow from it."""
        try:
            yield
        except Error:
            if not self._names:
                raise
        if self._names:
            lines = [f"  {reason}: {format_names(names)}" for reason, names in self._names.items()]
            if any("symbolic" in reason for reason in self._names):
                lines.append(_HINT)
            raise Error("\n".join(["qkit does not support these parts of the model:", *lines]))
