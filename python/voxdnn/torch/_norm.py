"""`norm`, on the operators `voxdnn::norm` and `voxdnn::norm_backward`.

An operator returns an empty tensor in place of one that the call has no use for.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._geometry import dense_strides, has_channels_last
from .._norm import RMS, statistics_shape, task_of
from .._planning import Normalisation
from ._launch import check, launch

_INPUTS = "Tensor x, Tensor? weight, Tensor? bias, Tensor? residual"
_SETTINGS = "int kind, int groups, float eps, int activation, float slope"
_Pass = tuple[Normalisation, tuple[Tensor | None, ...], tuple[Tensor, ...]]
"""A task, its tensors by role, and the new ones among them."""


def statistics_type(x: Tensor) -> torch.dtype:
    return torch.float64 if x.dtype is torch.float64 else torch.float32


def _empty_like(x: Tensor) -> Tensor:
    return x.new_empty_strided(
        x.shape, dense_strides(x.shape, has_channels_last(x.shape, x.stride()))
    )


def _forward(x: Tensor, weight: Any, bias: Any, residual: Any, *settings: Any) -> _Pass:
    task, y = Normalisation(*settings), _empty_like(x)
    rstd = x.new_empty(statistics_shape(task, x.shape), dtype=statistics_type(x))
    mean = rstd.new_empty(0 if task.kind == RMS else rstd.shape)
    return (
        task,
        (x, None if task.kind == RMS else mean, y, weight, bias, residual, rstd),
        (y, mean, rstd),
    )


def _backward(
    dy: Tensor,
    mean: Tensor,
    rstd: Tensor,
    x: Tensor,
    weight: Any,
    bias: Any,
    residual: Any,
    *settings: Any,
) -> _Pass:
    task = Normalisation(*settings)._replace(backward=True)
    dx = _empty_like(x)
    dparameters = None if weight is None and bias is None else rstd.new_empty(2, x.shape[1])
    # Without an activation, the residual's gradient is y's.
    residual = residual if task.activation else None
    dresidual = None if residual is None else _empty_like(residual)
    outputs = dx, dparameters, dresidual
    tensors = (x, None if task.kind == RMS else mean, dy, weight, bias, residual, rstd, *outputs)
    return task, tensors, tuple(x.new_empty(0) if t is None else t for t in outputs)


def _define(name: str, arguments: str, prepare: Callable[..., _Pass]) -> Any:
    def real(*arguments: Any) -> tuple[Tensor, ...]:
        task, tensors, outputs = prepare(*arguments)
        launch(task, tensors, outputs[0])
        return outputs

    def fake(*arguments: Any) -> tuple[Tensor, ...]:
        task, tensors, outputs = prepare(*arguments)
        check(task, tensors)
        return outputs

    operator = torch.library.custom_op(
        f"voxdnn::{name}",
        real,
        mutates_args=(),
        schema=f"({arguments}, {_SETTINGS}) -> (Tensor, Tensor, Tensor)",
        tags=(torch.Tag.needs_exact_strides,),
    )
    operator.register_fake(fake)
    return operator


_FORWARD = _define("norm", _INPUTS, _forward)
_BACKWARD = _define("norm_backward", f"Tensor dy, Tensor mean, Tensor rstd, {_INPUTS}", _backward)


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    x, weight, bias, residual = inputs[:4]
    ctx.task = Normalisation(*inputs[4:])
    ctx.mark_non_differentiable(*output[1:])
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(*output[1:], x, weight, bias, residual if ctx.task.activation else None)


def _gradients(ctx: Any, dy: Tensor | None, *_: Any) -> tuple[Tensor | None, ...]:
    if dy is None:
        return (None,) * 9
    dx, dparameters, dresidual = _BACKWARD(dy, *ctx.saved_tensors, *ctx.task[:5])
    needed = ctx.needs_input_grad
    dweight, dbias = (dparameters[row].clone() if needed[1 + row] else None for row in (0, 1))
    dresidual = (dresidual if ctx.task.activation else dy) if needed[3] else None
    return dx, dweight, dbias, dresidual, *(None,) * 5


_FORWARD.register_autograd(_gradients, setup_context=_save)


def norm(
    x: Tensor,
    kind: str,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    groups: int = 1,
    eps: float = 1e-5,
    residual: Tensor | None = None,
    activation: str | None = None,
    slope: float = 0.01,
) -> Tensor:
    """`voxdnn.norm`, with first-order gradients in reverse mode.

    The backward pass keeps x and the statistics, and the residual if there is an activation.
    """
    for name, tensor in (("x", x), ("weight", weight), ("bias", bias), ("residual", residual)):
        if not isinstance(tensor, Tensor) and (tensor is not None or name == "x"):
            raise TypeError(f"{name}: must be a tensor, not {type(tensor).__name__}")
    if torch.autograd.forward_ad._current_level >= 0:  # The operator would drop the tangents.
        raise NotImplementedError("voxdnn.torch.norm has no forward-mode derivative")
    task = task_of(x.shape, kind, groups, eps, activation, slope)
    y: Tensor = _FORWARD(x, weight, bias, residual, *task[:5])[0]
    return y
