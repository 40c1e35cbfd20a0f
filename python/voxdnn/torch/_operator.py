"""The three passes as one differentiable operator.

Each of x, w and y is bilinear in the other two, so the gradient of any pass is two other passes.
Eager calls on plain tensors go straight to the library; everything else goes through the
dispatcher, as `torch.ops.voxdnn.convolution`.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from .. import _options
from .._geometry import Geometry, is_channels_last
from .._options import Options
from .._planning import Task, W, Y
from ._launch import INPUT_ROLES, Call, compute, new_output

_PLAIN_TYPES = (Tensor, torch.nn.Parameter)


def _call_of(*arguments: Any) -> Call:
    """From the operator's arguments that follow its tensors."""
    output, shape, channels_last, strict_f32, activation, slope, multiplier, *axes, groups = (
        arguments
    )
    stride, dilation, before, after, padding = map(tuple, axes)
    geometry = Geometry(stride, dilation, before, after, padding, groups)
    return Call(
        Task(output, geometry, activation, slope, multiplier), shape, channels_last, strict_f32
    )


@torch.library.custom_op(
    "voxdnn::convolution",
    mutates_args=(),
    schema="(Tensor a, Tensor b, Tensor? bias, Tensor? residual, Tensor? scale, Tensor? frames, "
    "int output, SymInt[] shape, bool channels_last, bool strict_f32, int activation, float slope, "
    "str? multiplier, int[] stride, int[] dilation, int[] pad_before, int[] pad_after, "
    "int[] padding, int groups) -> Tensor",
)
def _convolution(*arguments: Any) -> Tensor:
    return compute(_call_of(*arguments[6:]), _options.current(), *arguments[:6])


@_convolution.register_fake
def _(*arguments: Any) -> Tensor:
    return new_output(_call_of(*arguments[6:]), arguments[0])


def _dispatch(call: Call, *tensors: Tensor | None) -> Tensor:
    task = call.task
    result: Tensor = torch.ops.voxdnn.convolution.default(
        *tensors,
        task.output,
        call.shape,
        call.channels_last,
        call.strict_f32,
        task.activation,
        task.slope,
        task.multiplier,
        *task.geometry,
    )
    return result


def _is_plain(tensors: Sequence[Tensor | None]) -> bool:
    """Whether the tensors' memory holds their values and nothing is watching the dispatcher."""
    if torch.compiler.is_compiling() or torch._C._len_torch_dispatch_stack():
        return False
    for tensor in tensors:
        if tensor is not None and (
            type(tensor) not in _PLAIN_TYPES or tensor.is_meta or tensor.is_neg()
        ):
            return False
    return not torch._C._is_tracing()


def needs_gradient(*tensors: Tensor | None) -> bool:
    if torch.is_grad_enabled():
        for tensor in tensors:
            if tensor is not None and tensor.requires_grad:
                return True
    return False


def is_transformed() -> bool:
    """Whether torch.func or forward-mode differentiation may be at work."""
    return not torch.compiler.is_compiling() and (
        forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active()
    )


def convolve(
    call: Call,
    options: Options | None,
    a: Tensor,
    b: Tensor,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    scale: Tensor | None = None,
    frames: Tensor | None = None,
) -> Tensor:
    """One pass. `scale`, `frames` and an activation are for calls that need no derivative."""
    if is_transformed():
        return _apply_transformably(a, b, bias, residual, _Opaque(call))
    if not _is_plain((a, b, bias, residual, scale, frames)):
        return _dispatch(call, a, b, bias, residual, scale, frames)
    options = options or _options.current()
    if needs_gradient(a, b, bias, residual):
        return _apply_eagerly(a, b, bias, residual, call, options)
    return compute(call, options, a, b, bias, residual, scale, frames)


def _remember(ctx: Any, call: Call, a: Tensor, b: Tensor, bias: Tensor | None) -> None:
    """Keeps an input's values only if the other input's gradient needs them."""
    needs_a, needs_b = ctx.needs_input_grad[:2]
    ctx.save_for_backward(a if needs_b else None, b if needs_a else None)
    ctx.call = call
    ctx.forms = (a.shape, a.stride()), (b.shape, b.stride())
    ctx.bias_dtype = None if bias is None else bias.dtype
    ctx.options = None


def _in_layout(gradient: Tensor, channels_last: bool) -> Tensor:
    """Gradients arrive broadcast, or in the next operation's layout, which would be slow."""
    strides = gradient.stride()
    if strides[1 if channels_last else 4] == 1 and min(strides) > 0:
        return gradient
    layout = torch.channels_last_3d if channels_last else torch.contiguous_format
    return gradient.contiguous(memory_format=layout)


def _gradients(ctx: Any, gradient: Tensor) -> list[Tensor | None]:
    """Of a, b, the bias and the residual."""
    call: Call = ctx.call
    needed, output = ctx.needs_input_grad, call.task.output
    roles = INPUT_ROLES[output]
    known = dict(zip(roles, ctx.saved_tensors, strict=True))
    known[output] = _in_layout(gradient, call.channels_last)
    results: list[Tensor | None] = [None, None, None, gradient if needed[3] else None]
    for index, role in enumerate(roles):
        if not needed[index]:
            continue
        shape, strides = ctx.forms[index]
        task = Task(role, call.task.geometry, multiplier=call.task.multiplier)
        own = Call(task, shape, is_channels_last(shape, strides), call.strict_f32)
        a, b = (known[source] for source in INPUT_ROLES[role])
        if role == W and needed[2] and output == Y and _can_fuse(ctx, a, b):
            results[2] = b.new_empty(shape[0], dtype=ctx.bias_dtype)
            results[index] = compute(own, ctx.options, a, b, results[2])
        else:
            results[index] = convolve(own, ctx.options, a, b)
    if needed[2] and results[2] is None:
        results[2] = gradient.sum((0, 2, 3, 4), dtype=ctx.bias_dtype)
    return results


def _can_fuse(ctx: Any, x: Tensor, y: Tensor) -> bool:
    """Whether the filter gradient can write the bias gradient too, outside autograd's sight."""
    return (
        ctx.options is not None
        and ctx.call.task.multiplier is None
        and not needs_gradient(x, y)
        and not is_transformed()
        and _is_plain((x, y))
    )


def _setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    a, b, bias, _, scale, frames = inputs[:6]
    call = _call_of(*inputs[6:])
    if scale is not None or frames is not None or call.task.activation:
        raise ValueError("scale, frames and activation have gradients only in voxdnn.torch.conv3d")
    _remember(ctx, call, a, b, bias)


def _backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    return (*_gradients(ctx, gradient), *[None] * (len(ctx.needs_input_grad) - 4))


_convolution.register_autograd(_backward, setup_context=_setup_context)


class VoxdnnConvolution(torch.autograd.Function):
    """The operator without the dispatcher. Its backward pass keeps the forward pass's options."""

    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Tensor:
        a, b, bias, residual, call, options = arguments
        _remember(ctx, call, a, b, bias)
        ctx.options = options
        return compute(call, options, a, b, bias, residual)

    backward = staticmethod(_backward)


class _Opaque:
    """Keeps torch.func from looking for tensors inside a call."""

    def __init__(self, call: Call) -> None:
        self.call = call


class _Transformable(torch.autograd.Function):
    """The operator for torch.func and forward-mode differentiation."""

    @staticmethod
    def forward(*arguments: Any) -> Tensor:
        return _dispatch(arguments[4].call, *arguments[:4], None, None)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        a, b, bias, _, opaque = inputs
        _remember(ctx, opaque.call, a, b, bias)
        ctx.save_for_backward(a, b)
        ctx.save_for_forward(a, b)

    backward = staticmethod(_backward)

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Tensor:
        (a, b), (da, db, dbias, dresidual, _) = ctx.saved_tensors, tangents
        return convolve(ctx.call, None, da, b, dbias, dresidual) + convolve(ctx.call, None, a, db)

    @staticmethod
    def vmap(info: Any, in_dims: Sequence[int | None], *arguments: Any) -> tuple[Tensor, int]:
        call, tensors = arguments[4].call, list(zip(arguments[:4], in_dims, strict=False))
        results = [
            convolve(call, None, *[t if axis is None else t.select(axis, i) for t, axis in tensors])
            for i in range(info.batch_size)
        ]
        return torch.stack(results), 0


_apply_eagerly: Callable[..., Tensor] = VoxdnnConvolution.apply
_apply_transformably: Callable[..., Tensor] = _Transformable.apply
