"""The conversion of a model to our modules."""

import functools
import types
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from torch import nn
from torch.nn.utils import parametrize

from .._multiplier import Multiplier, name_of
from . import _modules
from ._functional import FUNCTIONS, redirect_to
from ._modules import Settings
from ._routing import never_compiled_alone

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
_ORIGINALS = {ours: original for original, ours in _COUNTERPARTS.items()}


def _calls_functions_itself(original: type) -> bool:
    """Whether a subclass names those functions, and so may not go through its parent."""
    own_classes = (c for c in original.__mro__ if not c.__module__.startswith("torch.nn."))
    codes = (getattr(member, "__code__", None) for c in own_classes for member in vars(c).values())
    names = {function.__name__ for function in FUNCTIONS}
    return any(code and names.intersection(code.co_names) for code in codes)


@never_compiled_alone
def _call_redirected(module: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not isinstance(module, Settings):  # A hook has kept this since before `revert`.
        return function(*args, **kwargs)
    return redirect_to(module.strict_f32, module.multiplier).run(function, *args, **kwargs)


def _redirected(forward: Any) -> Callable[..., Any]:
    call = _call_redirected

    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        return call(self, forward, self, *args, **kwargs)

    # TorchScript compiles the wrapped function's source among the wrapper's globals.
    names = getattr(forward, "__globals__", {})
    wrapper = types.FunctionType(method.__code__, names, closure=method.__closure__)
    return functools.update_wrapper(wrapper, forward)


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
    converted = type(original.__name__, (original, ours), members)
    _ORIGINALS[converted] = original
    return converted


def _change_class(module: nn.Module, counterpart: Callable[[Any], type[Any]]) -> None:
    old: Any = type(module)
    if parametrize.is_parametrized(module):
        # Its class holds the properties, and must stay directly above the class to go back to.
        module.__class__ = type(old.__name__, (counterpart(old.__bases__[0]),), dict(vars(old)))
    else:
        module.__class__ = counterpart(old)


def _convert_module(module: nn.Module) -> None:
    """A hook that has wrapped `forward` holds the old class's method, and may put it back."""
    old_forward = types.MethodType(type(module).forward, module)
    for name, value in vars(module).items():
        if name == "forward" or (isinstance(value, types.MethodType) and value == old_forward):
            wrapper = functools.partial(_call_redirected, module, value)
            vars(module)[name] = functools.update_wrapper(wrapper, value, updated=())
    _change_class(module, _converted_class)


def _revert_module(module: nn.Module) -> None:
    if parametrize.type_before_parametrizations(module) not in _ORIGINALS:
        return  # The user's own subclass of ours has no class to go back to.
    _change_class(module, _ORIGINALS.__getitem__)
    for name, value in list(vars(module).items()):
        if name in ("strict_f32", "multiplier"):
            del vars(module)[name]
        elif isinstance(value, functools.partial) and value.func is _call_redirected:
            vars(module)[name] = value.args[1]


def _modules_of(model: nn.Module) -> Iterator[nn.Module]:
    if not isinstance(model, nn.Module):
        raise TypeError(f"model: must be a torch.nn.Module, not {type(model).__name__}")
    return model.modules()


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
    name_of(multiplier)  # Refuses anything else before a module changes.
    classes = tuple(_FASTER if multiplier is None else _COUNTERPARTS)
    for module in _modules_of(model):
        if isinstance(module, classes):
            if not isinstance(module, Settings):
                _convert_module(module)
            vars(module).update(strict_f32=strict_f32, multiplier=multiplier)
        elif isinstance(module, Settings):
            _revert_module(module)
    return model


def revert(model: Model) -> Model:
    """Undoes `convert` in place, and returns the model."""
    for module in _modules_of(model):
        _revert_module(module)
    return model
