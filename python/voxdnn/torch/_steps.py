"""The fused parts of a call, as PyTorch operations of their own."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from .._geometry import PADDING_MODES, Geometry, activation_code


def after_frames(geometry: Geometry, planes: int) -> Geometry:
    """With the padding that so many frames leave."""
    depth, *others = geometry.pad_before
    if planes > depth:
        raise ValueError("frames: must be no more than the padding before the depth axis")
    return geometry._replace(pad_before=(depth - planes, *others))


def joined(frames: Tensor | None, x: Tensor, geometry: Geometry) -> tuple[Tensor, Geometry]:
    """The input after its frames, and the padding that is left."""
    if frames is None:
        return x, geometry
    return torch.cat((frames, x), -3), after_frames(geometry, frames.shape[-3])


def padded(x: Tensor, geometry: Geometry, rank: int, sign: int = 1) -> Tensor:
    """A sign of -1 crops."""
    for code in sorted(set(geometry.padding[-rank:])):
        amounts = [
            sign * side[axis] * (geometry.padding[axis] == code)
            for axis in (2, 1, 0)[:rank]
            for side in (geometry.pad_before, geometry.pad_after)
        ]
        x = functional.pad(x, amounts, PADDING_MODES[code] if code else "constant")
    return x


def with_epilogue(
    convolve: Callable[[Tensor | None, Tensor | None], Tensor],
    bias: Tensor | None,
    residual: Tensor | None,
    scale: Tensor | None,
    activation: int,
    slope: float,
) -> Tensor:
    """`convolve` adds the bias and the residual that it is given. Only 3D calls have a scale."""
    if scale is None:
        result = convolve(bias, residual)
    else:
        sums = convolve(None, None)
        channels = (sums.shape[-4], 1, 1, 1)
        result = sums * scale.view(channels)
        result = result if bias is None else result + bias.view(channels)
        result = result if residual is None else result + residual
    if activation == activation_code("leaky_relu"):
        result = functional.leaky_relu(result, slope)
    for name in ("relu", "silu", "gelu"):
        if activation == activation_code(name):
            result = getattr(functional, name)(result)
    return result if scale is None else result.to(sums.dtype)
