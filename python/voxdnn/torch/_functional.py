"""conv3d and conv_transpose3d, with the signatures of torch.nn.functional."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .._geometry import Padding, PerAxis
from .._multiplier import Multiplier
from . import _routing
from ._errors import OptionsError
from ._operator import are_plain
from ._request import (
    CONVOLUTIONS,
    LINEAR,
    TRANSPOSED_CONVOLUTIONS,
    Request,
    on_our_operator,
    on_pytorchs,
)


@_routing.never_compiled_alone
def run(request: Request, *tensors: Any) -> Tensor:
    """x, w, bias, residual, scale and frames."""
    is_exact = request.multiplier is None
    if _routing.is_overridden(tensors):
        redirect = redirect_to(request.strict_f32, request.multiplier)
        redirect.awaits_call = True
        result: Tensor = redirect.run(on_pytorchs, request, tensors)
        return result
    try:
        plain = are_plain(tensors)
        obstacle = None if plain else _routing.obstacle(tensors)
        if plain or not (obstacle or (is_exact and _routing.is_pytorchs_business(tensors))):
            return on_our_operator(request, tensors, plain)
    except OptionsError:
        raise
    except (ValueError, TypeError) as refusal:
        pytorchs = functools.partial(on_pytorchs, request, tensors)
        may_stand_in = is_exact and all(tensor is None for tensor in tensors[3:])
        return _routing.overrule(refusal, tensors[0], pytorchs, may_stand_in)
    if not is_exact:
        raise _routing.lost_multiplier(str(obstacle))
    return on_pytorchs(request, tensors)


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
    """torch.nn.functional.conv3d, but reproducible.

    The further arguments, and padding as (before, after), are those of `voxdnn.conv`. Where a
    gradient is needed, `scale`, `activation` and `frames` run as operations of their own.

    Args:
        strict_f32: Never use TF32, whatever PyTorch's switch for convolutions says.
        multiplier: Take every product, the gradients' too, from its table. f32 only, and autocast
            leaves the call alone.
    """
    geometry = stride, padding, dilation, groups, padding_mode, None
    request = Request(3, strict_f32, multiplier, *geometry, activation, slope)
    return run(request, input, weight, bias, residual, scale, frames)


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
    geometry = stride, padding, dilation, groups, "zeros", output_padding
    request = Request(3, strict_f32, multiplier, *geometry, activation, slope)
    return run(request, input, weight, bias, residual, scale, None)


def _stand_in(rank: int, *names: str, **defaults: Any) -> Callable[..., Tensor]:
    """For a function of PyTorch's whose further arguments have those names."""

    def function(input: Tensor, weight: Tensor, bias: Any = None, *more: Any, **named: Any) -> Any:
        fields = {**defaults, **dict(zip(names, more, strict=False)), **named}
        return run(Request(rank, **fields), input, weight, bias, None, None, None)

    return function


FUNCTIONS: dict[Any, Callable[..., Tensor]] = {torch.nn.functional.linear: _stand_in(LINEAR)}
for _rank in (1, 2, 3):
    FUNCTIONS[CONVOLUTIONS[_rank - 1]] = _stand_in(_rank, "stride", "padding", "dilation", "groups")
    FUNCTIONS[TRANSPOSED_CONVOLUTIONS[_rank - 1]] = _stand_in(
        _rank, "stride", "padding", "output_padding", "groups", "dilation", output_padding=0
    )
_FASTER_FUNCTIONS = {key: FUNCTIONS[key] for key in (torch.conv3d, torch.conv_transpose3d)}


def redirect_to(strict_f32: bool, multiplier: Multiplier | None) -> _routing.Redirect:
    functions = _FASTER_FUNCTIONS if multiplier is None else FUNCTIONS
    return _routing.Redirect(functions, strict_f32=strict_f32, multiplier=multiplier)
