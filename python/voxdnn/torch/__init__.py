"""voxdnn's operators for PyTorch. `enable()` puts them under a whole program."""

from ._backend import disable, enable
from ._convert import convert, revert
from ._functional import conv3d, conv_transpose3d
from ._modules import Conv3d, ConvTranspose3d
from ._norm import norm
from ._report import report
from ._sharded import sharded_conv3d

__all__ = [
    "Conv3d",
    "ConvTranspose3d",
    "conv3d",
    "conv_transpose3d",
    "convert",
    "disable",
    "enable",
    "norm",
    "report",
    "revert",
    "sharded_conv3d",
]

if globals().get("_is_awaited"):  # See _voxdnn_autoload.
    enable()
