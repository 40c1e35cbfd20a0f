"""A kernel for `aten::instance_norm`.

PyTorch has none: it makes x contiguous, repeats the parameters and calls batch norm, and autograd
follows those steps. C cannot add a node to autograd's graph, so this one is in Python, over two
native operators. They return None where they decline.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ._operator import are_plain

torch.library.define(
    "voxdnn::instance_norm",
    "(Tensor x, Tensor? weight, Tensor? bias, float eps) -> (Tensor, Tensor, Tensor)",
)
torch.library.define(
    "voxdnn::instance_norm_backward",
    "(Tensor dy, Tensor x, Tensor mean, Tensor rstd, Tensor? weight, Tensor? bias, bool[3] wanted) "
    "-> (Tensor, Tensor, Tensor)",
)
_FORWARD = torch.ops.voxdnn.instance_norm.default
_BACKWARD = torch.ops.voxdnn.instance_norm_backward.default
for _operator in (_FORWARD, _BACKWARD):
    torch.library.impl(_operator.name(), "Autograd", torch.library.fallthrough_kernel)


def _in_pytorchs_steps(*arguments: Any) -> Tensor:
    y: Tensor = torch.ops.aten.instance_norm.default._op_dk(
        torch.DispatchKey.CompositeImplicitAutograd, *arguments
    )
    return y


def _pytorchs_gradients(
    dy: Tensor, inputs: list[Any], eps: float, wanted: list[bool]
) -> list[Tensor | None]:
    """They can be differentiated and transformed."""
    keeps_graph = torch.is_grad_enabled()
    with torch.enable_grad():
        # A view's gradient is its own alone, even if one input was computed from another.
        inputs = [tensor if tensor is None else tensor.view_as(tensor) for tensor in inputs]
        y = _in_pytorchs_steps(*inputs, None, None, True, 0.0, eps, False)
    sources = [tensor for tensor, is_wanted in zip(inputs, wanted, strict=True) if is_wanted]
    gradients = iter(torch.autograd.grad(y, sources, dy, create_graph=keeps_graph))
    return [next(gradients) if is_wanted else None for is_wanted in wanted]


class VoxdnnInstanceNorm(torch.autograd.Function):
    """Joins a result that has been computed to the graph."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Any, bias: Any, eps: float, results: tuple[Tensor, ...]
    ) -> Tensor:
        ctx.save_for_backward(x, *results[1:], weight, bias)
        ctx.eps = eps
        return results[0]

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        x, mean, rstd, weight, bias = ctx.saved_tensors
        wanted = list(ctx.needs_input_grad[:3])
        if not torch.is_grad_enabled() and are_plain((dy, x)) and _is_served():
            gradients = _BACKWARD._op(dy, x, mean, rstd, weight, bias, wanted)
            if any(gradient is not None for gradient in gradients):
                return *gradients, None, None
        return *_pytorchs_gradients(dy, [x, weight, bias], ctx.eps, wanted), None, None


_join: Callable[..., Tensor] = super(torch.autograd.Function, VoxdnnInstanceNorm).apply
"""`apply`, less its steps for `torch.func`."""


def _is_served() -> bool:
    """`disable` may have come between the passes."""
    return torch._C._dispatch_has_kernel_for_dispatch_key("voxdnn::instance_norm_backward", "CPU")


def _ours(with_autograd: bool, x: Tensor, weight: Any, bias: Any, eps: float) -> Tensor | None:
    inputs = x, weight, bias
    is_recorded = with_autograd and torch.is_grad_enabled() and torch._C._any_requires_grad(*inputs)
    if is_recorded and weight is None and bias is None and x.is_contiguous():
        return None  # PyTorch's steps are then only views, and its nodes cost less than ours.
    results: tuple[Tensor, ...] = _FORWARD._op(*inputs, eps)
    return _join(*inputs, eps, results) if is_recorded and results[0] is not None else results[0]


def kernel(with_autograd: bool) -> Callable[..., Tensor]:
    def instance_norm(x: Tensor, weight: Any, bias: Any, *others: Any) -> Tensor:
        mean, variance, uses_own_statistics, _, eps, _ = others
        y = None
        if (
            uses_own_statistics
            and mean is None
            and variance is None
            and are_plain((x, weight, bias))
        ):
            y = _ours(with_autograd, x, weight, bias, eps)
        return _in_pytorchs_steps(x, weight, bias, *others) if y is None else y

    return instance_norm
