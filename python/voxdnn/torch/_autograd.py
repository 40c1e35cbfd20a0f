"""Autocast and derivatives, for the operator and for eager calls, which bypass the dispatcher.

Each of x, w and y is bilinear in the other two, so a derivative of any pass is two other passes.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._C import DispatchKey, DispatchKeySet
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad

from .. import _options
from .._geometry import is_channels_last
from .._planning import Task, W, Y
from . import _autocast, _steps
from ._launch import INPUT_ROLES, Call, compute
from ._layout import memory_format
from ._operator import are_plain, dispatch, kernel_for

_AUTOCAST_KEYS = DispatchKeySet(DispatchKey.AutocastCPU) | DispatchKeySet(DispatchKey.AutocastCUDA)


def _needs_gradient(tensors: Sequence[Tensor | None]) -> bool:
    if torch.is_grad_enabled():
        for tensor in tensors:
            if tensor is not None and tensor.requires_grad:
                return True
    return False


def _as_autocast_asks(call: Call, tensors: Sequence[Any], plain: bool) -> Sequence[Any]:
    device_type = "cuda" if tensors[0].is_cuda else "cpu"
    if (
        torch.is_autocast_enabled(device_type)
        and call.channels_last is None
        and call.task.multiplier is None
        and not tensors[0].is_meta
    ):
        return _autocast.cast(tensors, device_type, plain)
    return tensors


@kernel_for("AutocastCPU", "AutocastCUDA")
def _(call: Call, *tensors: Any) -> Tensor:
    cast = _as_autocast_asks(call, tensors, are_plain(tensors))
    with torch._C._ExcludeDispatchKeyGuard(_AUTOCAST_KEYS):
        return dispatch(call, *cast)


def convolve(call: Call, tensors: Sequence[Any], plain: bool) -> Tensor:
    """One pass. `plain` is what `are_plain` says of the tensors."""
    if not plain:
        return dispatch(call, *tensors)
    if torch._C._is_any_autocast_enabled():
        tensors = _as_autocast_asks(call, tensors, True)
    if not _needs_gradient(tensors):
        return compute(call, *tensors)
    if _has_steps(call, tensors):
        return _in_steps(call, *tensors)
    return _record(*tensors[:4], call, compute, False)


def _linear_pass(call: Call, a: Any, b: Any, bias: Any = None, residual: Any = None) -> Tensor:
    tensors = a, b, bias, residual, None, None
    return convolve(call, tensors, are_plain(tensors))


def _has_steps(call: Call, tensors: Sequence[Tensor | None]) -> bool:
    return call.task.activation != 0 or tensors[4] is not None or tensors[5] is not None


def _in_steps(call: Call, *tensors: Any) -> Tensor:
    """The same result from operations that each have a derivative."""
    x, w, bias, residual, scale, frames = tensors
    task = call.task
    x, geometry = _steps.joined(frames, x, task.geometry)
    linear = call._replace(task=task._replace(geometry=geometry, activation=0))
    sums = functools.partial(_linear_pass, linear, x, w)
    return _steps.with_epilogue(sums, bias, residual, scale, task.activation, task.slope)


@kernel_for("Autograd")
def _(call: Call, *tensors: Any) -> Tensor:
    # A compiled graph opens the level without telling Python.
    is_dual = any(t is not None and torch._unpack_dual(t, 0)[1] is not None for t in tensors)
    if not is_dual and not _needs_gradient(tensors):
        with torch._C._AutoDispatchBelowAutograd():
            return dispatch(call, *tensors)
    if _has_steps(call, tensors):
        return _in_steps(call, *tensors)
    modes = torch.is_grad_enabled(), torch._C._is_fwd_grad_enabled()

    def below(call: Call, *tensors: Any) -> Tensor:
        """A Function switches both modes off, but an outer transform still needs them."""
        with (
            torch._C._AutoDispatchBelowAutograd(),
            torch.set_grad_enabled(modes[0]),
            forward_ad._set_fwd_grad_enabled(modes[1]),
        ):
            return dispatch(call, *tensors, None, None)

    with enable_single_level_autograd_function():
        return _record(*tensors[:4], call, below, is_dual)


def _in_layout(gradient: Tensor, channels_last: bool) -> Tensor:
    """Gradients arrive broadcast, or in the next operation's layout, which would be slow."""
    strides = gradient.stride()
    if (
        (strides[1 if channels_last else -1] == 1 and min(strides) > 0)
        or torch._C._are_functorch_transforms_active()  # A batch of gradients has no formats.
        or torch._C._functorch.is_legacy_batchedtensor(gradient)
    ):
        return gradient
    return gradient.contiguous(memory_format=memory_format(len(strides), channels_last))


def _has_channels_last(shape: Sequence[int], strides: Sequence[int]) -> bool:
    return len(shape) > 3 and (is_channels_last(shape, strides) or strides[1] < strides[-1])


def _gradients(ctx: Any, gradient: Tensor) -> list[Tensor | None]:
    """Of a, b, the bias and the residual."""
    call: Call = ctx.call
    needed, output = ctx.needs_input_grad, call.task.output
    roles = INPUT_ROLES[output]
    known = dict(zip(roles, ctx.saved_tensors, strict=True))
    channels_last = _has_channels_last(call.shape, ctx.output_strides)
    known[output] = _in_layout(gradient, channels_last)
    results: list[Tensor | None] = [None, None, None, gradient if needed[3] else None]
    for index, role in enumerate(roles):
        if not needed[index]:
            continue
        shape, strides = ctx.forms[index]
        # As in PyTorch, but autograd would copy a filter's gradient that has not its format.
        layout = channels_last and (role != W or _has_channels_last(shape, strides))
        task = Task(role, call.task.geometry, multiplier=call.task.multiplier)
        own = Call(task, shape, layout, call.strict_f32, call.swapped)
        a, b = (known[source] for source in INPUT_ROLES[role])
        if role == W and needed[2] and output == Y and _can_fuse(call, a, b):
            results[2] = b.new_empty(shape[0], dtype=ctx.bias_dtype)
            results[index] = compute(own, a, b, results[2])
        else:
            results[index] = _linear_pass(own, a, b)
    if needed[2] and results[2] is None:
        results[2] = gradient.sum((0, *range(2, gradient.dim())), dtype=ctx.bias_dtype)
    return results


def _can_fuse(call: Call, x: Tensor, y: Tensor) -> bool:
    """Whether the filter gradient can write the bias gradient too, outside autograd's sight."""
    return call.task.multiplier is None and not _needs_gradient((x, y)) and are_plain((x, y))


class VoxdnnConvolution(torch.autograd.Function):
    """A node of one level's graph. Its backward pass keeps the forward pass's options."""

    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Tensor:
        a, b, bias, residual, call, run, is_dual = arguments
        output: Tensor = run(call, a, b, bias, residual)
        needs_a, needs_b = ctx.needs_input_grad[:2]
        if torch._C._autograd._top_saved_tensors_default_hooks(False):
            needs_a = needs_b = True  # A checkpoint may repeat the call on PyTorch's function.
        ctx.set_materialize_grads(is_dual)
        ctx.save_for_backward(a if needs_b else None, b if needs_a else None)
        if is_dual:
            ctx.save_for_forward(a, b)
        ctx.call, ctx.options, ctx.output_strides = call, _options.current(), output.stride()
        ctx.forms = (a.shape, a.stride()), (b.shape, b.stride())
        ctx.bias_dtype = None if bias is None else bias.dtype
        return output

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        if gradients[0] is None:
            return (None,) * len(ctx.needs_input_grad)
        with torch._C.DisableTorchFunction():  # A saved input may be of a subclass.
            return *_options.call_under(ctx.options, _gradients, ctx, *gradients), None, None, None

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Tensor:
        da, db, dbias, dresidual = tangents[:4]
        with forward_ad._set_fwd_grad_enabled(True):  # For the levels outside this one.
            a, b = (torch._unpack_dual(tensor, 0)[0] for tensor in ctx.saved_tensors)
            return _linear_pass(ctx.call, da, b, dbias, dresidual) + _linear_pass(ctx.call, a, db)


_record: Callable[..., Tensor] = super(torch.autograd.Function, VoxdnnConvolution).apply
"""`apply` without its detour through torch.func, which has been dealt with by then."""
