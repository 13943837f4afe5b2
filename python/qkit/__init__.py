"""qkit turns a float model into a small integer one and compiles it.

For example:

    model = qkit.quantize(qkit.load("resnet.onnx"), samples)
    outputs = qkit.Session(model).run(None, {"x": x})
"""

from qkit._model import Model, load
from qkit._native import Error
from qkit._quantizer import calibrate, quantize
from qkit._session import Session
from qkit._statistics import Statistics

__all__ = [
    "Error",
    "Model",
    "Session",
    "Statistics",
    "__version__",
    "calibrate",
    "load",
    "quantize",
]

__version__ = "0.1.0"

# Tracebacks should show the name that users can catch.
Error.__module__ = __name__
