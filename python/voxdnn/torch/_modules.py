"""Modules whose convolution is ours, and the conversion of a model to them."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from ._functional import conv3d, conv_transpose3d

Model = TypeVar("Model", bound=nn.Module)


class Conv3d(nn.Conv3d):
    """torch.nn.Conv3d on `conv3d`. No padding mode makes a padded copy."""

    strict_f32 = False

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        padding: Any = self.padding
        if self.padding_mode != "zeros":
            pads = self._reversed_padding_repeated_twice
            padding = (pads[4], pads[5]), (pads[2], pads[3]), (pads[0], pads[1])
        return conv3d(
            input,
            weight,
            bias,
            self.stride,
            padding,
            self.dilation,
            self.groups,
            padding_mode=self.padding_mode,
            strict_f32=self.strict_f32,
        )


class ConvTranspose3d(nn.ConvTranspose3d):
    """torch.nn.ConvTranspose3d on `conv_transpose3d`."""

    strict_f32 = False

    def forward(self, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        if self.padding_mode != "zeros":
            raise ValueError("padding_mode: a transposed convolution takes only 'zeros'")
        this: Any = self  # PyTorch annotates these tuples as lists.
        output_padding = this._output_padding(
            input, output_size, self.stride, self.padding, self.kernel_size, 3, self.dilation
        )
        return conv_transpose3d(
            input,
            self.weight,
            self.bias,
            self.stride,
            self.padding,
            tuple(output_padding),
            self.groups,
            self.dilation,
            strict_f32=self.strict_f32,
        )


class _Redirect(torch.overrides.TorchFunctionMode):
    """Sends calls of PyTorch's own 3D convolution functions to ours."""

    def __init__(self, strict_f32: bool) -> None:
        super().__init__()
        self.strict_f32 = strict_f32

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.conv3d:
            return conv3d(*args, **(kwargs or {}), strict_f32=self.strict_f32)
        if func is torch.conv_transpose3d:
            return conv_transpose3d(*args, **(kwargs or {}), strict_f32=self.strict_f32)
        return func(*args, **(kwargs or {}))


def _calls_functions_itself(original: type) -> bool:
    """Whether a subclass names those functions, and so may not go through its parent."""
    own_classes = (c for c in original.__mro__ if not c.__module__.startswith("torch.nn."))
    codes = (getattr(member, "__code__", None) for c in own_classes for member in vars(c).values())
    return any(code and {"conv3d", "conv_transpose3d"} & set(code.co_names) for code in codes)


def _redirected(forward: Callable[..., Any]) -> Callable[..., Any]:
    def redirected_forward(self: Any, *args: Any, **kwargs: Any) -> Any:
        with _Redirect(self.strict_f32):
            return forward(self, *args, **kwargs)

    return redirected_forward


def _blank_module(original: type) -> Any:
    """Unpickles a module of a class that exists only once it has been derived."""
    return object.__new__(_converted_class(original))


@functools.cache
def _converted_class(original: type[Any]) -> type[Any]:
    """Our class goes between a subclass and PyTorch's, where `super().forward` finds it."""
    ours = Conv3d if issubclass(original, nn.Conv3d) else ConvTranspose3d
    if original is ours.__base__:
        return ours
    members: dict[str, Any] = {
        "__module__": __name__,
        "__reduce_ex__": lambda self, _: (_blank_module, (original,), self.__getstate__()),
    }
    if _calls_functions_itself(original):
        members["forward"] = _redirected(original.forward)
    if getattr(original, "cls_to_become", None):  # A lazy module changes class when first called.
        members["cls_to_become"] = _converted_class(original.cls_to_become)
    return type(original.__name__, (original, ours), members)


def _change_class(module: nn.Module) -> None:
    original = type(module)
    if parametrize.is_parametrized(module):
        # Its class holds the properties, and must stay directly above the class to go back to.
        parent = _converted_class(original.__bases__[0])
        module.__class__ = type(original.__name__, (parent,), dict(vars(original)))
    else:
        module.__class__ = _converted_class(original)


def convert(model: Model, *, strict_f32: bool = False) -> Model:
    """Makes every Conv3d and ConvTranspose3d in the model ours, subclasses included.

    The model is changed in place and returned. Only the modules' classes change, so parameters,
    `state_dict` keys, hooks and optimisers stay as they were.

    Args:
        strict_f32: Never use TF32, whatever PyTorch's switch for convolutions says.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"model: must be a torch.nn.Module, not {type(model).__name__}")
    for module in model.modules():
        if isinstance(module, (nn.Conv3d, nn.ConvTranspose3d)):
            if not isinstance(module, (Conv3d, ConvTranspose3d)):
                _change_class(module)
            vars(module)["strict_f32"] = strict_f32
    return model
