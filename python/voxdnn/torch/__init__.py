"""voxdnn's convolutions for PyTorch: `model = voxdnn.torch.convert(model)`."""

from ._convert import convert, revert
from ._functional import conv3d, conv_transpose3d
from ._modules import Conv3d, ConvTranspose3d
from ._norm import norm
from ._sharded import sharded_conv3d

__all__ = [
    "Conv3d",
    "ConvTranspose3d",
    "conv3d",
    "conv_transpose3d",
    "convert",
    "norm",
    "revert",
    "sharded_conv3d",
]
