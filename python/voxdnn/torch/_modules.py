"""PyTorch's modules with our convolution inside. They hold no state beyond `Settings`.

TorchScript compiles only the first branch of each method, which is PyTorch's method.
"""

import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

import torch
from torch import Tensor, nn

from .._multiplier import Multiplier
from ._functional import run
from ._request import LINEAR, Request
from ._routing import lost_multiplier, never_compiled_alone


class Settings:
    """The arguments of `conv3d` that `convert` sets on a module."""

    strict_f32 = False
    if TYPE_CHECKING:  # TorchScript would try to compile these types.
        multiplier: Multiplier | None
        _pytorchs: Callable[..., Tensor]
    multiplier = None

    def __prepare_scriptable__(self) -> "Settings":
        if self.multiplier is not None:
            raise lost_multiplier("TorchScript")
        return self


def _convolve(layer: Any, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    padding, mode = layer.padding, layer.padding_mode
    if mode != "zeros":
        pads = layer._reversed_padding_repeated_twice
        padding = tuple(zip(pads[-2::-2], pads[::-2], strict=True))
    geometry = layer.stride, padding, layer.dilation, layer.groups, mode
    request = Request(len(layer.kernel_size), layer.strict_f32, layer.multiplier, *geometry)
    return run(request, input, weight, bias, None, None, None)


def _convolve_transposed(layer: Any, input: Tensor, output_size: list[int] | None) -> Tensor:
    if not isinstance(layer, Settings):  # A hook has kept our method since before `revert`.
        return cast(Tensor, type(layer).forward(layer, input, output_size))
    module: Any = layer
    if module.padding_mode != "zeros":
        raise ValueError("padding_mode: a transposed convolution takes only 'zeros'")
    rank, stride, padding = len(module.kernel_size), module.stride, module.padding
    extra = module._output_padding(
        input, output_size, stride, padding, module.kernel_size, rank, module.dilation
    )
    geometry = stride, padding, module.dilation, module.groups, "zeros", tuple(extra)
    request = Request(rank, layer.strict_f32, layer.multiplier, *geometry)
    return run(request, input, module.weight, module.bias, None, None, None)


def _multiply(layer: nn.Linear, input: Tensor) -> Tensor:
    if not isinstance(layer, Settings):  # As above.
        return nn.Linear.forward(layer, input)
    request = Request(LINEAR, layer.strict_f32, layer.multiplier)
    return run(request, input, layer.weight, layer.bias, None, None, None)


class _Convolution(Settings):
    @never_compiled_alone
    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        if torch.jit.is_scripting():  # type: ignore[attr-defined]
            return self._pytorchs(input, weight, bias)
        return _convolve(self, input, weight, bias)


class _Transposed(Settings):
    @never_compiled_alone
    def forward(self, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        if torch.jit.is_scripting():  # type: ignore[attr-defined]
            return self._pytorchs(input, output_size)
        return _convolve_transposed(self, input, output_size)


def _renamed(method: Any) -> Any:
    """TorchScript files a method under its own name, which our override has taken."""
    twin = types.FunctionType(method.__code__, method.__globals__, "_pytorchs", method.__defaults__)
    twin.__annotations__ = method.__annotations__
    return twin


class Conv3d(_Convolution, nn.Conv3d):
    """torch.nn.Conv3d on `conv3d`. No padding mode makes a padded copy."""

    _pytorchs = _renamed(nn.Conv3d._conv_forward)


class ConvTranspose3d(_Transposed, nn.ConvTranspose3d):
    """torch.nn.ConvTranspose3d on `conv_transpose3d`."""

    _pytorchs = _renamed(nn.ConvTranspose3d.forward)


class Conv2d(_Convolution, nn.Conv2d):
    pass


class Conv1d(_Convolution, nn.Conv1d):
    pass


class ConvTranspose2d(_Transposed, nn.ConvTranspose2d):
    pass


class ConvTranspose1d(_Transposed, nn.ConvTranspose1d):
    pass


class Linear(Settings, nn.Linear):
    @never_compiled_alone
    def forward(self, input: Tensor) -> Tensor:
        return _multiply(self, input)
