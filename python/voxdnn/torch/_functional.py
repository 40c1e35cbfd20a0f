"""conv3d and conv_transpose3d, with the signatures of torch.nn.functional."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from .. import _geometry
from .._geometry import Padding, PerAxis, Shape, is_channels_last
from .._multiplier import Multiplier, name_of
from .._planning import Task, X, Y
from ._launch import Call
from ._operator import convolve, is_transformed, needs_gradient


def _output_is_channels_last(x: Shape, x_strides: Shape, w: Shape, w_strides: Shape) -> bool:
    """As the input is. Where one channel or one position leaves that open, as the filter is."""
    if is_channels_last(x, x_strides):
        return True
    return (x[1] == 1 or x_strides[1] == 1) and is_channels_last(w, w_strides)


def _new_call(x: Shape, x_strides: Shape, w: Shape, w_strides: Shape, *settings: Any) -> Call:
    *arguments, output_padding, activation, slope, strict_f32, multiplier = settings
    if len(x) != 5:
        raise ValueError(f"input: needs 4 or 5 axes, not {len(x)}")
    geometry = _geometry.geometry_of(x, w, *arguments)
    if output_padding is None:
        output, shape = Y, _geometry.forward_shape(x, w, geometry)
    else:
        output, (geometry, shape) = X, _geometry.transposed(x, w, geometry, output_padding)
    task = Task(output, geometry, _geometry.activation_code(activation), float(slope), multiplier)
    return Call(task, shape, _output_is_channels_last(x, x_strides, w, w_strides), strict_f32)


_remembered_call = functools.lru_cache(maxsize=4096, typed=True)(_new_call)


def _call_for(x: Tensor, w: Tensor, settings: tuple[Any, ...]) -> Call:
    if not torch.compiler.is_compiling():
        try:
            return _remembered_call(x.shape, x.stride(), w.shape, w.stride(), *settings)
        except TypeError:  # Lists and symbolic sizes have no hash.
            pass
    return _new_call(x.shape, x.stride(), w.shape, w.stride(), *settings)


def _cast(tensor: Any, dtype: torch.dtype) -> Any:
    """As autocast does."""
    if tensor is None or tensor.dtype == torch.float64 or not tensor.is_floating_point():
        return tensor
    return tensor.to(dtype)


def _cast_vector(vector: Tensor | None, dtype: torch.dtype) -> Tensor | None:
    """The epilogue reads f32 beside any 16-bit type."""
    return vector if vector is None or vector.dtype == torch.float32 else _cast(vector, dtype)


def _activate(values: Tensor, activation: int, slope: float) -> Tensor:
    if activation == _geometry.activation_code("leaky_relu"):
        return functional.leaky_relu(values, slope)
    for name in ("relu", "silu", "gelu"):
        if activation == _geometry.activation_code(name):
            values = getattr(functional, name)(values)
    return values


def _in_steps(
    call: Call,
    x: Tensor,
    w: Tensor,
    bias: Tensor | None,
    residual: Tensor | None,
    scale: Tensor | None,
    frames: Tensor | None,
) -> Tensor:
    """The same result from operations that each have a derivative."""
    geometry = call.task.geometry
    if frames is not None:
        depth, *others = geometry.pad_before
        if frames.shape[2] > depth:
            raise ValueError("frames: must be no more than the padding before the depth axis")
        geometry = geometry._replace(pad_before=(depth - frames.shape[2], *others))
        x = torch.cat((frames, x), 2)
    linear = call._replace(task=call.task._replace(geometry=geometry, activation=0))
    if scale is None:
        result = convolve(linear, None, x, w, bias, residual)
    else:
        result = convolve(linear, None, x, w) * scale.view(call.shape[1], 1, 1, 1)
        result = result if bias is None else result + bias.view(call.shape[1], 1, 1, 1)
        result = result if residual is None else result + residual
    return _activate(result, call.task.activation, call.task.slope).to(x.dtype)


def _apply(
    settings: tuple[Any, ...],
    x: Tensor,
    w: Tensor,
    bias: Tensor | None,
    residual: Tensor | None,
    scale: Tensor | None,
    frames: Tensor | None,
) -> Tensor:
    if x.dim() == 4:
        residual, frames = (t if t is None else t[None] for t in (residual, frames))
        return _apply(settings, x[None], w, bias, residual, scale, frames)[0]
    device_type = "cuda" if x.is_cuda else "cpu"
    has_multiplier = settings[-1] is not None
    if torch.is_autocast_enabled(device_type) and not has_multiplier:
        dtype = torch.get_autocast_dtype(device_type)
        x, w, residual, frames = (_cast(t, dtype) for t in (x, w, residual, frames))
        bias, scale = _cast_vector(bias, dtype), _cast_vector(scale, dtype)
    call = _call_for(x, w, settings)
    if (call.task.activation or scale is not None or frames is not None) and (
        needs_gradient(x, w, bias, residual, scale, frames) or is_transformed()
    ):
        return _in_steps(call, x, w, bias, residual, scale, frames)
    return convolve(call, None, x, w, bias, residual, scale, frames)


def conv3d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    *,
    padding_mode: str | Sequence[str] = "zeros",
    scale: Tensor | None = None,
    residual: Tensor | None = None,
    activation: str | None = None,
    slope: float = 0.01,
    frames: Tensor | None = None,
    strict_f32: bool = False,
    multiplier: Multiplier | None = None,
) -> Tensor:
    """torch.nn.functional.conv3d, reproducible and in the input's memory format.

    The further arguments, and padding as (before, after), are those of `voxdnn.conv`. Where a
    gradient is needed, `scale`, `activation` and `frames` run as operations of their own.

    Args:
        strict_f32: Never use TF32, whatever PyTorch's switch for convolutions says.
        multiplier: Take every product, the gradients' too, from its table. f32 only, and autocast
            leaves the call alone.
    """
    geometry = (stride, padding, dilation, groups, padding_mode, None)
    settings = (*geometry, activation, slope, strict_f32, name_of(multiplier))
    return _apply(settings, input, weight, bias, residual, scale, frames)


def conv_transpose3d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    output_padding: PerAxis = 0,
    groups: int = 1,
    dilation: PerAxis = 1,
    *,
    scale: Tensor | None = None,
    residual: Tensor | None = None,
    activation: str | None = None,
    slope: float = 0.01,
    strict_f32: bool = False,
    multiplier: Multiplier | None = None,
) -> Tensor:
    """torch.nn.functional.conv_transpose3d, with the further arguments of `conv3d`."""
    geometry = (stride, padding, dilation, groups, "zeros", output_padding)
    settings = (*geometry, activation, slope, strict_f32, name_of(multiplier))
    return _apply(settings, input, weight, bias, residual, scale, None)
