"""The casts that autocast makes for PyTorch's convolutions."""

import functools
import threading
import weakref
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor


class _Copies(dict[int, tuple[Tensor, tuple[Any, ...], Tensor]]):
    """By a parameter's id: itself, what its copy depends on, and the copy."""


_thread = threading.local()


@functools.cache
def _empty_parameter(device: torch.device) -> Tensor:
    return torch.empty(0, 0, device=device, dtype=torch.float32, requires_grad=True)


def _copies(device: torch.device) -> _Copies:
    """Those of this autocast block. Only PyTorch's operators can reach autocast's own cache, so
    ours hangs on an entry of it, and goes when that is cleared."""
    copies = _thread.copies() if hasattr(_thread, "copies") else None
    if copies is None:
        copies, saved = _Copies(), list[Any]()
        hooks = torch.autograd.graph.saved_tensors_hooks(saved.append, _empty_parameter)
        with torch.enable_grad(), hooks:
            torch.linalg.vecdot(_empty_parameter(device), _empty_parameter(device))
        saved[0].copies, _thread.copies = copies, weakref.ref(copies)
    return copies


def _shared_copy(weight: Tensor, dtype: torch.dtype) -> Tensor:
    """One copy serves all uses of a parameter in a block."""
    copies, state = _copies(weight.device), (dtype, weight._version, torch.is_grad_enabled())
    entry = copies.get(id(weight))
    if entry is None or entry[1] != state:
        entry = copies[id(weight)] = weight, state, weight.to(dtype=dtype)
    return entry[2]


def _cast(tensor: Any, dtype: torch.dtype) -> Any:
    if tensor is None or tensor.dtype in (dtype, torch.float64) or not tensor.is_floating_point():
        return tensor
    return tensor.to(dtype=dtype)


def cast(tensors: Sequence[Any], device_type: str, are_plain: bool) -> tuple[Any, ...]:
    """x, w, bias, residual, scale and frames. The epilogue reads f32 beside any 16-bit type."""
    x, w, bias, residual, scale, frames = tensors
    dtype = torch.get_autocast_dtype(device_type)
    if (
        are_plain
        and w.dtype is torch.float32
        and w.requires_grad
        and w.is_leaf
        and w.is_cuda == x.is_cuda
        and not (w._is_view() or torch.is_inference_mode_enabled())
        and torch.is_autocast_cache_enabled()
    ):
        w = _shared_copy(w, dtype)
    if bias is not None and bias.dtype is not torch.float32:
        bias = _cast(bias, dtype)
    if scale is not None and scale.dtype is not torch.float32:
        scale = _cast(scale, dtype)
    x, w = _cast(x, dtype), _cast(w, dtype)
    return x, w, bias, _cast(residual, dtype), scale, _cast(frames, dtype)
