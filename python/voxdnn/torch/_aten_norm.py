"""Recipes for the normalisations and their gradients. Positions are those of the schemas."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._geometry import Shape, dense_strides
from .._norm import BATCH, GROUP, INSTANCE, statistics_shape
from .._planning import (
    BIAS,
    DPARAMETERS,
    DX,
    MEAN,
    RSTD,
    RUNNING_MEAN,
    RUNNING_VARIANCE,
    SCALE,
    Normalisation,
    X,
    Y,
)
from . import _gains
from ._layout import suggests_channels_last
from ._norm import statistics_type
from ._recipes import Slot, Writer, require

_Results = list[Slot | None]


def _parameter_type(x: Tensor, *parameters: Tensor | None, axes: int = 1) -> torch.dtype:
    """Their one type, which is x's if there are none."""
    require(x is not None and x.dim() >= 2, "the input has no channels")
    given = [tensor for tensor in parameters if tensor is not None]
    require(all(tensor.dim() <= axes for tensor in given), "a parameter has too many axes")
    types = {tensor.dtype for tensor in given} or {x.dtype}
    require(
        types in ({x.dtype}, {statistics_type(x)}),
        "the parameters' types do not go with the input's",
    )
    return types.pop()


def _suggested_strides(x: Tensor) -> Shape:
    return dense_strides(x.shape, suggests_channels_last(x))


def _forward(
    writer: Writer,
    task: Normalisation,
    x: Tensor,
    strides: Shape,
    saved: torch.dtype,
    running: Sequence[Slot | None] = (None, None),
) -> _Results:
    """For an operator whose arguments start with x, the weight and the bias."""
    y = writer.new(x.dtype, x.shape, strides)
    shape = (0,) if task.frozen else statistics_shape(task, x.shape)
    mean, rstd = writer.new(saved, shape), writer.new(saved, shape)
    by_role = {X: writer.given(0), SCALE: writer.given(1), BIAS: writer.given(2), Y: y}
    if task.frozen:
        by_role |= {MEAN: running[0], RSTD: running[1]}
    else:
        by_role |= {MEAN: mean, RSTD: rstd, RUNNING_MEAN: running[0], RUNNING_VARIANCE: running[1]}
    writer.expects_gain = _gains.in_norm(task, x)
    writer.run(task, by_role)
    return [y, mean, rstd]


def _backward(
    writer: Writer,
    task: Normalisation,
    dy: Tensor,
    x: Tensor,
    strides: Shape,
    positions: dict[int, int],
    parameters: Tensor | None,
    wanted: Sequence[bool],
) -> _Results:
    """The gradients of the weight and the bias get the type of `parameters`."""
    require(dy is not None and dy.dtype == x.dtype, "the gradient and the input differ in type")
    by_role = {role: writer.given(position) for role, position in positions.items()}
    by_role[DX] = writer.new(x.dtype, x.shape, strides)
    results = [by_role[DX] if wanted[0] else None, None, None]
    if wanted[1] or wanted[2]:
        if parameters is None:
            raise ValueError("the weight is missing")
        channels = x.shape[1]
        aligned = channels + -channels % 8  # Both rows start on 16 bytes.
        both = by_role[DPARAMETERS] = writer.new(parameters.dtype, (2, channels), (aligned, 1))
        results[1:] = (writer.row(both, row) if wanted[1 + row] else None for row in (0, 1))
    task = task._replace(backward=True)
    writer.expects_gain = _gains.in_norm(task, x)
    writer.run(task, by_role)
    return results


def _batch_norm(writer: Writer, x: Tensor, *arguments: Any) -> _Results:
    *parameters, training, momentum, eps = arguments
    dtype = _parameter_type(x, *parameters)
    task = Normalisation(BATCH, eps=eps, frozen=not training, momentum=momentum)
    running = [writer.given(position, is_updated=training) for position in (3, 4)]
    if x.is_cuda:
        strides = torch.empty_like(x, device="meta").stride()
        return _forward(writer, task, x, strides, statistics_type(x), running)
    return _forward(writer, task, x, _suggested_strides(x), dtype, running)


def native_batch_norm(writer: Writer, x: Tensor, *arguments: Any) -> _Results:
    require(arguments[4] or not x.is_cuda, "on a GPU it also inverts the running deviation")
    return _batch_norm(writer, x, *arguments)


def cudnn_batch_norm(
    writer: Writer, x: Tensor, weight: Tensor, bias: Tensor | None, *arguments: Any
) -> _Results:
    require(weight is not None and bias is not None, "cuDNN needs a weight and a bias")
    require(weight.dtype == statistics_type(x), "cuDNN needs another type of weight")
    return [*_batch_norm(writer, x, weight, bias, *arguments), writer.new(torch.uint8, (0,))]


def native_batch_norm_backward(
    writer: Writer, dy: Tensor, x: Tensor, weight: Tensor | None, *arguments: Any
) -> _Results:
    *statistics, training, eps, wanted = arguments
    _parameter_type(x, weight, *statistics[:2])
    task = Normalisation(BATCH, eps=eps, frozen=not training)
    positions = {Y: 0, X: 1, SCALE: 2} | ({MEAN: 5, RSTD: 6} if training else {MEAN: 3, RSTD: 4})
    return _backward(writer, task, dy, x, _suggested_strides(x), positions, weight, wanted)


def cudnn_batch_norm_backward(
    writer: Writer, x: Tensor, dy: Tensor, weight: Tensor, *arguments: Any
) -> _Results:
    _parameter_type(x, weight)
    task, positions = (
        Normalisation(BATCH, eps=arguments[4]),
        {X: 0, Y: 1, SCALE: 2, MEAN: 5, RSTD: 6},
    )
    return _backward(writer, task, dy, x, _suggested_strides(x), positions, weight, [True] * 3)


def _group_norm_form(
    x: Tensor, sizes: Sequence[int], *parameters: Tensor | None, axes: int = 1
) -> tuple[Shape, torch.dtype]:
    """The strides of x, which PyTorch's kernel takes for granted, and the statistics' type."""
    dtype = _parameter_type(x, *parameters, axes=axes)
    require(dtype == x.dtype or not x.is_cuda, "the parameters and the input differ in type")
    require([*x.shape[:2], math.prod(x.shape[2:])] == list(sizes), "the sizes are not the input's")
    strides = dense_strides(x.shape, not x.is_cuda and suggests_channels_last(x))
    axes_of_x = zip(x.shape, x.stride(), strides, strict=True)
    require(all(size == 1 or a == b for size, a, b in axes_of_x), "the input is not contiguous")
    return strides, dtype


def native_group_norm(
    writer: Writer, x: Tensor, weight: Tensor | None, bias: Tensor | None, *arguments: Any
) -> _Results:
    *sizes, groups, eps = arguments
    form = _group_norm_form(x, sizes, weight, bias)
    return _forward(writer, Normalisation(GROUP, groups, eps), x, *form)


def native_group_norm_backward(
    writer: Writer,
    dy: Tensor,
    x: Tensor,
    mean: Tensor,
    rstd: Tensor,
    weight: Tensor | None,
    *arguments: Any,
) -> _Results:
    *sizes, groups, wanted = arguments
    strides, _ = _group_norm_form(x, sizes, mean, rstd, weight, axes=2)
    positions = {Y: 0, X: 1, MEAN: 2, RSTD: 3, SCALE: 4}
    return _backward(
        writer, Normalisation(GROUP, groups), dy, x, strides, positions, weight, wanted
    )


def instance_norm(
    writer: Writer, x: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float
) -> _Results:
    """PyTorch's results are contiguous whatever x is."""
    _parameter_type(x, weight, bias)
    task = Normalisation(INSTANCE, eps=eps)
    return _forward(writer, task, x, dense_strides(x.shape, False), statistics_type(x))


def instance_norm_backward(
    writer: Writer,
    dy: Tensor,
    x: Tensor,
    _mean: Tensor,
    _rstd: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    wanted: Sequence[bool],
) -> _Results:
    positions, strides = {Y: 0, X: 1, MEAN: 2, RSTD: 3, SCALE: 4}, dense_strides(x.shape, False)
    parameters = bias if weight is None else weight
    return _backward(writer, Normalisation(INSTANCE), dy, x, strides, positions, parameters, wanted)
