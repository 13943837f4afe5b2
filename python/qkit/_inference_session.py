"""The class `qkit.InferenceSession`."""

from collections.abc import Mapping, Sequence
from typing import Any

from qkit._io_binding import BoundValue, to_values
from qkit._model import ModelSource
from qkit._ort_options import Providers
from qkit._ports import TensorInfo
from qkit._session import Session


class InferenceSession(Session):
    """A `Session` with the arguments of ONNX Runtime's class, and with its rarer methods."""

    def __init__(
        self,
        path_or_bytes: ModelSource,
        sess_options: Any = None,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        disabled_optimizers: object = None,  # They are ONNX Runtime's own.
    ) -> None:
        super().__init__(
            path_or_bytes,
            sess_options=sess_options,
            providers=providers,
            provider_options=provider_options,
        )
        self._options = sess_options

    def get_session_options(self) -> Any:
        """Returns those that it was given, or None."""
        return self._options

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {name: {} for name in self.get_providers()}

    def get_overridable_initializers(self) -> list[TensorInfo]:
        """Returns the inputs that have a default, which a run may feed."""
        defaults = None if self._by_settings else self._arguments[0]._defaults
        return defaults.describe() if defaults else []

    def set_providers(
        self,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        other = InferenceSession(self._arguments[0], self._options, providers, provider_options)
        self.__dict__ = other.__dict__

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Any,
        run_options: Any = None,
    ) -> list[BoundValue]:
        arrays = self.run(output_names, input_dict_ort_values, run_options)
        return to_values(self, output_names, arrays)

    def disable_fallback(self) -> None:
        """A run that fails is never tried elsewhere."""

    def enable_fallback(self) -> None:
        """There is nothing to fall back on."""
