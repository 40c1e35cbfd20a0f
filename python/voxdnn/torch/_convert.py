"""The conversion of a model to our modules."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import nn
from torch.nn.utils import parametrize

from .._multiplier import Multiplier
from . import _modules, _ranks
from ._modules import Settings

Model = TypeVar("Model", bound=nn.Module)

_FASTER: dict[type, type] = {
    nn.Conv3d: _modules.Conv3d,
    nn.ConvTranspose3d: _modules.ConvTranspose3d,
}
_COUNTERPARTS = _FASTER | {
    nn.Conv1d: _modules.Conv1d,
    nn.Conv2d: _modules.Conv2d,
    nn.ConvTranspose1d: _modules.ConvTranspose1d,
    nn.ConvTranspose2d: _modules.ConvTranspose2d,
    nn.Linear: _modules.Linear,
}
_FASTER_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    torch.conv3d: _ranks.convolution,
    torch.conv_transpose3d: _ranks.transposed_convolution,
}
_FUNCTIONS = _FASTER_FUNCTIONS | {
    torch.conv1d: _ranks.convolution,
    torch.conv2d: _ranks.convolution,
    torch.conv_transpose1d: _ranks.transposed_convolution,
    torch.conv_transpose2d: _ranks.transposed_convolution,
    nn.functional.linear: _ranks.linear,
}


class _Redirect(torch.overrides.TorchFunctionMode):
    """Sends calls of PyTorch's own functions to ours."""

    def __init__(self, module: Settings) -> None:
        super().__init__()
        self.functions = _FASTER_FUNCTIONS if module.multiplier is None else _FUNCTIONS
        self.settings: dict[str, Any] = {
            "strict_f32": module.strict_f32,
            "multiplier": module.multiplier,
        }

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in self.functions:
            func = functools.partial(self.functions[func], **self.settings)
        return func(*args, **(kwargs or {}))


def _calls_functions_itself(original: type) -> bool:
    """Whether a subclass names those functions, and so may not go through its parent."""
    own_classes = (c for c in original.__mro__ if not c.__module__.startswith("torch.nn."))
    codes = (getattr(member, "__code__", None) for c in own_classes for member in vars(c).values())
    names = {function.__name__ for function in _FUNCTIONS}
    return any(code and names.intersection(code.co_names) for code in codes)


def _redirected(forward: Callable[..., Any]) -> Callable[..., Any]:
    def redirected_forward(self: Any, *args: Any, **kwargs: Any) -> Any:
        with _Redirect(self):
            return forward(self, *args, **kwargs)

    return redirected_forward


def _blank_module(original: type) -> Any:
    """Unpickles a module of a class that exists only once it has been derived."""
    return object.__new__(_converted_class(original))


@functools.cache
def _converted_class(original: type[Any]) -> type[Any]:
    """Our class goes between a subclass and PyTorch's, where `super().forward` finds it."""
    ours = next(_COUNTERPARTS[parent] for parent in original.__mro__ if parent in _COUNTERPARTS)
    if original in _COUNTERPARTS:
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
    original: Any = type(module)
    if parametrize.is_parametrized(module):
        # Its class holds the properties, and must stay directly above the class to go back to.
        parent = _converted_class(original.__bases__[0])
        module.__class__ = type(original.__name__, (parent,), dict(vars(original)))
    else:
        module.__class__ = _converted_class(original)


def convert(
    model: Model, *, strict_f32: bool = False, multiplier: Multiplier | None = None
) -> Model:
    """Makes every Conv3d and ConvTranspose3d in the model ours, subclasses included.

    The model is changed in place and returned. Only the modules' classes change, so parameters,
    `state_dict` keys, hooks and optimisers stay as they were.

    Args:
        strict_f32: Never use TF32, whatever PyTorch's switch for convolutions says.
        multiplier: Take every product from its table. 1D and 2D convolutions and Linear are then
            converted too.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"model: must be a torch.nn.Module, not {type(model).__name__}")
    classes = tuple(_FASTER if multiplier is None else _COUNTERPARTS)
    for module in model.modules():
        if isinstance(module, classes) and not isinstance(module, Settings):
            _change_class(module)
        if isinstance(module, Settings):
            module.strict_f32, module.multiplier = strict_f32, multiplier
    return model
