"""Who runs a call. It must do whatever PyTorch's own function would, so that function runs wherever
our operator cannot stand for it, and has the last word on whatever we refuse."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch._C._dynamo.eval_frame import _FrameAction, _FrameExecStrategy, set_code_exec_strategy
from torch._subclasses.fake_tensor import FakeTensor
from torch._subclasses.functional_tensor import FunctionalTensor
from torch.overrides import TorchFunctionMode, _get_current_function_mode_stack

from ._errors import error_of_both
from ._launch import DEVICES, DTYPES
from ._operator import PLAIN_TYPES, has_own_dispatch

Function = TypeVar("Function", bound=Callable[..., Any])

_TRACED_TYPES = (*PLAIN_TYPES, FakeTensor, FunctionalTensor)


def never_compiled_alone(function: Function) -> Function:
    """torch.compile still traces it within a caller. But where that breaks the graph, it runs
    eagerly as PyTorch's layers do, and does not break again in each function that it calls."""
    set_code_exec_strategy(
        function.__code__, _FrameExecStrategy(_FrameAction.SKIP, _FrameAction.SKIP)
    )
    return function


def _has_subclass(values: Iterable[Any]) -> bool:
    """Whether one has a __torch_function__ that has yet to see the call."""
    for value in values:
        if (
            value is not None
            and type(value) not in PLAIN_TYPES
            and hasattr(value, "__torch_function__")
        ):
            disabled = torch._C._disabled_torch_function_impl
            if type(value).__torch_function__ is not disabled:
                return bool(torch._C._is_torch_function_enabled())
    return False


def is_overridden(tensors: Sequence[Any]) -> bool:
    """Whether a subclass or a mode may give PyTorch's function another meaning. PyTorch's own
    modes, such as a default device, give none."""
    if torch._C._is_torch_function_mode_enabled():
        for mode in _get_current_function_mode_stack():
            if not type(mode).__module__.startswith(("torch.", __name__)):
                return True
    return _has_subclass(tensors)


class Redirect(TorchFunctionMode):
    """Sends calls of PyTorch's functions to ours, once all other modes and subclasses have seen
    them and passed them on."""

    def __init__(self, functions: Mapping[Any, Callable[..., Tensor]], **settings: Any) -> None:
        super().__init__()
        self.functions, self.settings = functions, settings
        self.awaits_call = False  # One that is in the others' hands.

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func not in self.functions:
            return func(*args, **kwargs)
        self.awaits_call = _has_subclass((*args, *kwargs.values()))
        if self.awaits_call:
            return NotImplemented
        return self.functions[func](*args, **kwargs, **self.settings)

    def run(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        modes = _get_current_function_mode_stack()
        _set_modes([self, *[mode for mode in modes if not isinstance(mode, Redirect)]])
        try:
            result = function(*arguments, **keywords)
        finally:
            _set_modes(modes)
        if self.awaits_call and self.settings["multiplier"] is not None:
            raise lost_multiplier("this tracer, mode or tensor subclass")
        return result


def _set_modes(modes: Sequence[TorchFunctionMode]) -> None:
    for _ in range(torch._C._len_torch_function_stack()):
        torch._C._pop_torch_function_stack()
    for mode in modes:
        torch._C._push_on_torch_function_stack(mode)


def obstacle(tensors: Sequence[Any]) -> str | None:
    """What keeps the operator from a call whose tensors are not plain."""
    if torch.onnx.is_in_onnx_export():
        return "ONNX export"
    if not torch.compiler.is_compiling() and torch._C._is_tracing():
        return "TorchScript"
    for tensor in tensors:
        if tensor is None:
            continue
        kind = type(tensor)
        if not isinstance(tensor, Tensor) or (kind not in _TRACED_TYPES and has_own_dispatch(kind)):
            return f"a {kind.__name__}"
        if tensor.layout != torch.strided or tensor.is_nested:
            return "a tensor that is not strided"
        if tensor.dtype not in DTYPES or tensor.device.type not in DEVICES:
            return f"{tensor.dtype} on {tensor.device}"
    return None


def is_pytorchs_business(tensors: Sequence[Any]) -> bool:
    """Whether the operator would run, but with another outcome: dispatch modes know only PyTorch's
    operators, and its vmap has a shape of its own for an empty batch."""
    return not torch.compiler.is_compiling() and (
        torch._C._len_torch_dispatch_stack() > 0
        or any(t is not None and torch.func.debug_unwrap(t).numel() == 0 for t in tensors)
    )


def lost_multiplier(cause: str) -> Exception:
    message = f"multiplier: {cause} needs PyTorch's own function, which would multiply exactly"
    return error_of_both(ValueError, RuntimeError, message)


def overrule(
    refusal: Exception, x: Any, pytorchs: Callable[[], Tensor], may_stand_in: bool
) -> Tensor:
    """PyTorch's result for a call that we refused, or an error of its type and ours."""
    if isinstance(refusal, ValueError) and getattr(x, "is_meta", False):
        # There PyTorch lets shapes pass that a real call refuses.
        raise error_of_both(type(refusal), RuntimeError, str(refusal)) from None
    try:
        result = pytorchs()
    except torch.OutOfMemoryError:
        raise
    except (RuntimeError, ValueError, TypeError, IndexError) as error:
        message = str(refusal) if str(error) == str(refusal) else f"{refusal}. PyTorch: {error}"
        raise error_of_both(type(refusal), type(error), message) from None
    if may_stand_in:
        return result
    raise error_of_both(type(refusal), RuntimeError, str(refusal)) from None
