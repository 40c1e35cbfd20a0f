"""The three passes as one operator, `torch.ops.voxdnn.convolution`.

Like a built-in one, it has a kernel for each layer of the dispatcher. So transforms nest, and work
on a graph that was captured before them. Those for autocast and derivatives are in _autograd.

A call's tensors are a, b, bias, residual, scale and frames.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._C import _has_storage
from torch._compile import _disable_dynamo
from torch.autograd import forward_ad
from torch.utils.flop_counter import register_flop_formula

from .._geometry import Geometry, Shape
from .._planning import Task, W, Y
from ._errors import OptionsError, error_of_both
from ._launch import INPUT_ROLES, Call, by_role, check, compute, new_output
from ._layout import ask_pytorch

_NAME = "voxdnn::convolution"
torch.library.define(
    _NAME,
    "(Tensor a, Tensor b, Tensor? bias, Tensor? residual, Tensor? scale, Tensor? frames, "
    "int output, SymInt[] shape, bool? channels_last, bool strict_f32, int activation, "
    "float slope, str? multiplier, int[] stride, int[] dilation, int[] pad_before, "
    "int[] pad_after, int[] padding, int groups, int? swapped=None) -> Tensor",
    tags=(torch.Tag.pt2_compliant_tag, torch.Tag.needs_exact_strides),
)
_OPERATOR: Callable[..., Tensor] = torch.ops.voxdnn.convolution.default


def dispatch(call: Call, *tensors: Tensor | None) -> Tensor:
    output, geometry, *epilogue_and_multiplier = call.task
    form = call.shape, call.channels_last, call.strict_f32
    return _OPERATOR(*tensors, output, *form, *epilogue_and_multiplier, *geometry, call.swapped)


def _call_of(*arguments: Any) -> Call:
    """From the operator's arguments that follow its tensors."""
    output, shape, channels_last, strict_f32 = arguments[:4]
    stride, dilation, before, after, padding = map(tuple, arguments[7:12])
    geometry = Geometry(stride, dilation, before, after, padding, arguments[12])
    task = Task(output, geometry, *arguments[4:7])
    return Call(task, shape, channels_last, strict_f32, *arguments[13:])


def kernel_for(*keys: str) -> Callable[[Callable[..., Tensor]], Callable[..., Tensor]]:
    """Registers a function of a call and its tensors."""

    def register(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
        def kernel(*arguments: Any) -> Tensor:
            return function(_call_of(*arguments[6:]), *arguments[:6])

        torch.library.impl(_NAME, keys, _disable_dynamo(kernel))
        return function

    return register


@kernel_for("CompositeExplicitAutograd")
def _(call: Call, *tensors: Any) -> Tensor:
    try:
        return compute(call, *tensors)
    except OptionsError:
        raise
    except (ValueError, TypeError) as error:
        raise error_of_both(type(error), RuntimeError, str(error)) from None


@torch.library.register_fake(_NAME)  # type: ignore[untyped-decorator]
def _(*arguments: Any) -> Tensor:
    task, shape, channels_last, *_ = _call_of(*arguments[6:])
    if channels_last is None:
        channels_last = ask_pytorch(task, shape, *arguments[:2])
    output = new_output(shape, channels_last, arguments[0])
    check(task, by_role(task.output, output, *arguments[:6]))
    return output


@register_flop_formula(torch.ops.voxdnn.convolution)
def _(a: Shape, b: Shape, *arguments: Any, out_shape: Shape) -> int:
    output = arguments[4]
    shapes = dict(zip((*INPUT_ROLES[output], output), (a, b, out_shape), strict=True))
    return 2 * math.prod(shapes[Y]) * math.prod(shapes[W][1:])


@torch.library.register_vmap(_NAME)  # type: ignore[untyped-decorator]
def _(info: Any, in_dims: Sequence[Any], *arguments: Any) -> tuple[Tensor, int]:
    def sample(tensor: Any, axis: int | None, index: int) -> Any:
        if axis is None:
            return tensor
        return tensor.select(axis, index) if info.batch_size else tensor.sum(axis)

    tensors = list(zip(arguments[:6], in_dims, strict=False))
    results = [
        _OPERATOR(*[sample(*pair, index) for pair in tensors], *arguments[6:])
        for index in range(max(info.batch_size, 1))  # An empty batch needs one for the shape.
    ]
    return torch.stack(results)[: info.batch_size], 0


PLAIN_TYPES = (Tensor, torch.nn.Parameter)


def has_own_dispatch(kind: Any) -> bool:
    return kind.__torch_dispatch__ is not Tensor.__torch_dispatch__


def are_plain(tensors: Sequence[Tensor | None]) -> bool:
    """Whether the tensors' memory holds their values and nothing is watching the dispatcher."""
    if (
        torch.compiler.is_compiling()
        or torch._C._len_torch_dispatch_stack()
        or torch._C._are_functorch_transforms_active()
        or forward_ad._current_level >= 0
        or torch._C._is_tracing()
    ):
        return False
    for tensor in tensors:
        if tensor is None:
            continue
        if type(tensor) not in PLAIN_TYPES:
            if not isinstance(tensor, Tensor):
                raise TypeError(
                    f"input, weight, bias: must be tensors, not {type(tensor).__name__}"
                )
            if has_own_dispatch(type(tensor)):
                return False
        if (
            tensor.is_neg()
            or tensor._is_zerotensor()
            or tensor.is_nested
            or not _has_storage(tensor)
        ):
            return False
    return True
