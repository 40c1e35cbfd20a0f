"""Recipes for ATen's convolution and its gradients. Positions are those of the schemas."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import _geometry
from .._geometry import Geometry, Shape, dense_strides
from .._planning import BIAS, Task, W, X, Y
from . import _gains
from ._launch import allows_tf32
from ._layout import ask_pytorch, suggests_channels_last
from ._recipes import Slot, Writer, require


class _Layer(NamedTuple):
    source: int  # the role of its input
    result: int  # and of its output
    geometry: Geometry
    shape: Shape  # of its output
    channels_last: bool
    tf32: bool


def _layer(writer: Writer, x: Tensor, w: Tensor, *settings: Any) -> _Layer:
    stride, padding, dilation, transposed, output_padding, groups = settings
    require(x is not None and w is not None, "a tensor is undefined")
    require(x.dim() in (4, 5), "the convolution is neither 2D nor 3D")
    writer.expects_gain = _gains.in_convolution(x, w)
    require(x.dtype == w.dtype, "the input and the filter differ in type")
    geometry = _geometry.geometry_of(x.shape, w.shape, stride, padding, dilation, groups)
    if transposed:
        geometry, shape = _geometry.transposed(x.shape, w.shape, geometry, output_padding)
    else:
        require(
            _geometry.per_axis("output_padding", output_padding, x.dim() - 2)
            == [0] * (x.dim() - 2),
            "it has output padding but is not transposed",
        )
        shape = _geometry.forward_shape(x.shape, w.shape, geometry)
    require(all(shape), "the output is empty")
    source, result = (Y, X) if transposed else (X, Y)
    may_round = x.is_cuda and x.dtype is torch.float32
    writer.needs_state = may_round or any(map(suggests_channels_last, (x, w)))
    channels_last = ask_pytorch(Task(result, geometry), shape, x, w)
    tf32 = may_round and not writer.strict_f32 and allows_tf32()
    return _Layer(source, result, geometry, shape, channels_last, tf32)


def _new(writer: Writer, layer: _Layer, dtype: torch.dtype, shape: Shape) -> Slot:
    return writer.new(dtype, shape, dense_strides(shape, layer.channels_last))


def convolution(
    writer: Writer, x: Tensor, w: Tensor, bias: Tensor | None, *settings: Any
) -> list[Slot]:
    source, filter_, addend = map(writer.given, range(3))
    layer = _layer(writer, x, w, *settings)
    require(bias is None or bias.dtype == x.dtype, "the input and the bias differ in type")
    y = _new(writer, layer, x.dtype, layer.shape)
    by_role = {layer.source: source, W: filter_, layer.result: y, BIAS: addend}
    writer.run(Task(layer.result, layer.geometry), by_role, layer.tf32)
    return [y]


def convolution_backward(
    writer: Writer, dy: Tensor, x: Tensor, w: Tensor, _bias_sizes: Any, *settings: Any
) -> list[Slot | None]:
    gradient, source, filter_ = map(writer.given, range(3))
    layer, wanted = _layer(writer, x, w, *settings[:-1]), settings[-1]
    require(
        dy is not None and (dy.shape, dy.dtype) == (layer.shape, x.dtype),
        "the gradient is not like the output",
    )
    require(wanted[0] or wanted[1], "only the bias needs a gradient")
    by_role = {layer.source: source, W: filter_, layer.result: gradient}
    dx = dw = dbias = None
    if wanted[0]:
        dx = _new(writer, layer, x.dtype, x.shape)
        writer.run(Task(layer.source, layer.geometry), by_role | {layer.source: dx}, layer.tf32)
    if wanted[2] and wanted[1] and layer.result == Y:
        dbias = writer.new(x.dtype, dy.shape[1:2])
    elif wanted[2]:
        writer.summed = 2
    if wanted[1]:
        dw = _new(writer, layer, x.dtype, w.shape)
        writer.run(Task(W, layer.geometry), by_role | {W: dw, BIAS: dbias}, layer.tf32)
    return [dx, dw, dbias]
