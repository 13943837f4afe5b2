"""qkit turns a float model into a small integer one and compiles it.

For example:

    model = qkit.quantize(qkit.load("resnet.onnx"), samples)
    outputs = qkit.Session(model).run(None, {"x": x})
"""

from qkit import numerics
from qkit._calibration import calibrate
from qkit._device_array import DeviceArray
from qkit._inference_session import InferenceSession
from qkit._model import Model, load
from qkit._native import Error
from qkit._pictures import pictures
from qkit._quality import Quality
from qkit._quantizer import equalize, quantize
from qkit._report import Report, compare
from qkit._session import Session, Tuning
from qkit._state import State
from qkit._statistics import Statistics
from qkit._tables import Table
from qkit._trace import trace

__all__ = [
    "DeviceArray",
    "Error",
    "InferenceSession",
    "Model",
    "Quality",
    "Report",
    "Session",
    "State",
    "Statistics",
    "Table",
    "Tuning",
    "__version__",
    "calibrate",
    "compare",
    "equalize",
    "load",
    "numerics",
    "pictures",
    "quantize",
    "trace",
]

__version__ = "0.1.0"

# Tracebacks should show the name that users can catch.
Error.__module__ = __name__
