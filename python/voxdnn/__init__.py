"""Fast, reproducible 1D to 3D convolution and normalisation on NumPy, CuPy and PyTorch arrays.

`voxdnn.torch` has the operators with autograd, and `convert` for whole models. `voxdnn.signal`
filters arrays along chosen axes.
"""

import importlib
from types import ModuleType

from . import signal
from ._binding import version as __version__
from ._conv import conv, conv_transpose
from ._multiplier import Multiplier
from ._norm import norm
from ._options import options
from ._pack import Algorithm, Timing, algorithms, info, profile

__all__ = [
    "Algorithm",
    "Multiplier",
    "Timing",
    "__version__",
    "algorithms",
    "conv",
    "conv_transpose",
    "info",
    "norm",
    "options",
    "profile",
    "signal",
]


def __getattr__(name: str) -> ModuleType:
    """Imports `voxdnn.torch` on first use, so that the package itself needs no PyTorch."""
    if name == "torch":
        return importlib.import_module(".torch", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
