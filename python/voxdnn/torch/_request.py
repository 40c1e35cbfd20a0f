"""The arguments of a call, and the two ways to run it: on our operator, and on PyTorch's."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import _geometry
from .._geometry import Geometry, Padding, PerAxis, Shape
from .._multiplier import Multiplier, name_of
from .._planning import Task, W, X, Y
from . import _steps
from ._autograd import convolve
from ._launch import Call

CONVOLUTIONS = torch.conv1d, torch.conv2d, torch.conv3d
TRANSPOSED_CONVOLUTIONS = torch.conv_transpose1d, torch.conv_transpose2d, torch.conv_transpose3d
LINEAR = 0
"""The rank of `linear`."""


class Request(NamedTuple):
    """The tensors that go with it are x, w, bias, residual, scale and frames."""

    rank: int
    strict_f32: bool
    multiplier: Multiplier | None
    stride: PerAxis = 1
    padding: Padding = 0
    dilation: PerAxis = 1
    groups: int = 1
    padding_mode: str | Sequence[str] = "zeros"
    output_padding: PerAxis | None = None  # Only a transposed convolution has it.
    activation: str | None = None
    slope: float = 0.01


def _geometry_of(request: Request, w: Shape) -> Geometry:
    if len(w) != request.rank + 2:
        raise ValueError(f"w: needs {request.rank + 2} axes, not {len(w)}")
    return _geometry.geometry_of(w, w, *request[3:8])


def _check_sizes(x: Shape, w: Shape, frames: Shape | None, geometry: Geometry) -> None:
    """Refuses what the library takes and PyTorch does not, or takes to mean something else."""
    sizes = [1] * (5 - len(x)) + list(x[2:])
    if frames is not None:
        geometry, sizes[0] = _steps.after_frames(geometry, frames[2]), sizes[0] + frames[2]
    if any(size == 0 for size in (x[1], *sizes, *w)):
        raise ValueError("input, weight: only the batch may be empty")
    for size, before, after, code in zip(sizes, *geometry[2:5], strict=True):
        mode, width = _geometry.PADDING_MODES[code], max(before, after)
        if (mode == "reflect" and width >= size) or (mode == "circular" and width > size):
            raise ValueError(f"padding: {width} is too wide for {mode} on an axis of {size}")


def _new_call(x: Shape, w: Shape, frames: Shape | None, *fields: Any) -> Call:
    request = Request(*fields)
    # A multiplier's first operand is the layer's input, whichever role that has in the library.
    swapped = X if request.rank == LINEAR else None if request.output_padding is None else W
    request = request._replace(rank=max(request.rank, 1))
    for name, shape in (("input", x), ("frames", frames)):
        if shape is not None and len(shape) != request.rank + 2:
            axes = request.rank + 1
            raise ValueError(f"{name}: needs {axes} or {axes + 1} axes, not {len(shape)}")
    geometry = _geometry_of(request, w)
    _check_sizes(x, w, frames, geometry)
    if request.output_padding is None:
        output, shape = Y, _geometry.forward_shape(x, w, geometry)
    else:
        output, (geometry, shape) = X, _geometry.transposed(x, w, geometry, request.output_padding)
    activation = _geometry.activation_code(request.activation)
    task = Task(output, geometry, activation, float(request.slope), name_of(request.multiplier))
    return Call(task, shape, None, request.strict_f32, swapped if task.multiplier else None)


_remembered_call = functools.lru_cache(maxsize=4096, typed=True)(_new_call)


def _run(request: Request, tensors: Sequence[Any], plain: bool) -> Tensor:
    shapes = tensors[0].shape, tensors[1].shape, None if tensors[5] is None else tensors[5].shape
    try:
        call = (_remembered_call if plain else _new_call)(*shapes, *request)
    except TypeError:  # Lists have no hash.
        call = _new_call(*shapes, *request)
    return convolve(call, tensors, plain)


def on_our_operator(request: Request, tensors: Sequence[Any], plain: bool) -> Tensor:
    x, w, bias, residual, scale, frames = tensors
    if request.rank == LINEAR:
        if x.dim() == 0 or w.dim() != 2:
            raise ValueError("input, weight: need at least one axis, and two")
        rows = x.unsqueeze(0).flatten(0, -2).unsqueeze(2)
        output = _run(request, (rows, w.unsqueeze(2), *tensors[2:]), plain)
        return output.reshape(*x.shape[:-1], w.shape[0])
    if x.dim() != request.rank + 1:
        return _run(request, tensors, plain)
    x, residual, frames = (t if t is None else t.unsqueeze(0) for t in (x, residual, frames))
    return _run(request, (x, w, bias, residual, scale, frames), plain).squeeze(0)


def _has_pairs(padding: Padding) -> bool:
    return isinstance(padding, (tuple, list)) and any(isinstance(p, (tuple, list)) for p in padding)


def on_pytorchs(request: Request, tensors: Sequence[Any]) -> Tensor:
    """What PyTorch's function has arguments for reaches it untouched."""
    x, w, bias, residual, scale, frames = tensors
    rank, _, _, stride, padding, dilation, groups, mode, extra, activation, slope = request
    if rank == LINEAR:
        return torch.nn.functional.linear(x, w, bias)
    geometry = None
    if mode != "zeros" or frames is not None or _has_pairs(padding):
        # Numbers need no filter, whose shape a tracer may not know.
        geometry = _geometry_of(request, w.shape if isinstance(padding, str) else (1,) * (rank + 2))
        padding = (0,) * rank
        if extra is None:
            x = _steps.padded(*_steps.joined(frames, x, geometry), rank)

    def sums(bias: Tensor | None, residual: Tensor | None) -> Tensor:
        if extra is None:
            function: Any = CONVOLUTIONS[rank - 1]
            y: Tensor = function(x, w, bias, stride, padding, dilation, groups)
        else:
            function = TRANSPOSED_CONVOLUTIONS[rank - 1]
            y = function(x, w, bias, stride, padding, extra, groups, dilation)
            y = y if geometry is None else _steps.padded(y, geometry, rank, -1)
        return y if residual is None else (y + residual).to(y.dtype)

    code = _geometry.activation_code(activation)
    return _steps.with_epilogue(sums, bias, residual, scale, code, slope)
