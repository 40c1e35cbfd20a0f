"""Which of the calls that the backend can take it expects to make faster.

docs/pytorch.md has the CPU's figures, and docs/performance.md those of 2D layers on a GPU.
"""

import math

from torch import Tensor

from .._norm import BATCH, INSTANCE
from .._planning import Normalisation
from ._layout import suggests_channels_last

_FEW_ELEMENTS = 2**13
"""Up to here, handing a norm back to PyTorch costs more than its kernel could save."""
_MANY_POSITIONS = 2048


def in_convolution(x: Tensor, w: Tensor) -> bool:
    if x.dim() == 5:
        return True
    return x.is_cuda and x.element_size() == 2 and any(map(suggests_channels_last, (x, w)))


def in_norm(task: Normalisation, x: Tensor) -> bool:
    """PyTorch's kernels for the CPU are near the speed of memory but for these cases."""
    if x.is_cuda or x.numel() <= _FEW_ELEMENTS:
        return True
    is_wide, channels_last = x.element_size() > 2, suggests_channels_last(x)
    if task.kind == INSTANCE:  # Its backward pass follows only our forward pass.
        return is_wide or channels_last or task.backward
    if task.kind == BATCH:
        return is_wide and x.dim() > 2 and not (channels_last or task.backward or task.frozen)
    is_large = math.prod(x.shape[2:]) >= _MANY_POSITIONS
    return channels_last and is_large and (is_wide or task.backward)
