"""Turning the native kernels on and off, and the helper operators by which they reach Python."""

import contextlib
import functools
import itertools
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from .. import _binding, _options
from . import _aten_conv, _aten_norm, _instance_norm, _recipes
from ._launch import allows_tf32
from ._routing import never_compiled_alone

_OLDEST_PYTORCH = "2.11"
_AUTHORS: dict[str, _recipes.Author] = {
    "aten::convolution": _aten_conv.convolution,
    "aten::convolution_backward": _aten_conv.convolution_backward,
    "aten::native_batch_norm": _aten_norm.native_batch_norm,
    "aten::native_batch_norm_backward": _aten_norm.native_batch_norm_backward,
    "aten::cudnn_batch_norm": _aten_norm.cudnn_batch_norm,
    "aten::cudnn_batch_norm_backward": _aten_norm.cudnn_batch_norm_backward,
    "aten::native_group_norm": _aten_norm.native_group_norm,
    "aten::native_group_norm_backward": _aten_norm.native_group_norm_backward,
    "voxdnn::instance_norm": _aten_norm.instance_norm,
    "voxdnn::instance_norm_backward": _aten_norm.instance_norm_backward,
}
_KEYS = ("CPU", "CUDA") if torch.version.cuda else ("CPU",)

_strict_f32 = False
_registrations: contextlib.ExitStack | None = None
_replaced: dict[tuple[str, str], Any] = {}
"""PyTorch's kernels, by operator and dispatch key."""
_states: dict[tuple[Any, ...], int] = {}
_state_numbers = itertools.count(1)


@never_compiled_alone
def _state() -> int:
    """Stands for all that a recipe depends on beside the call's arguments."""
    state = (
        _options.current(),
        not _strict_f32 and allows_tf32(),
        torch._C._get_cudnn_enabled(),
        torch._C._get_cudnn_deterministic(),
        torch._C._get_mkldnn_enabled(),
        torch.get_num_threads(),
    )
    return _states.get(state) or _states.setdefault(state, next(_state_numbers))


def _learn(name: str, *arguments: Any) -> None:
    with torch._C.DisableTorchFunction():
        _binding.reply_recipe(_recipes.write(name, _AUTHORS[name], arguments, _strict_f32))


def _run_pytorchs(name: str, key: str, *arguments: Any) -> Any:
    if name.startswith("voxdnn::"):  # Its caller has another way.
        return None, None, None
    keys = torch.DispatchKeySet(getattr(torch.DispatchKey, key))
    return _replaced[name, key].call_boxed(keys, *arguments)


def _replying(function: Callable[..., Any], results: int) -> Callable[..., Any]:
    """PyTorch's C interface would log an exception and drop it, so the C kernel is handed it."""

    @never_compiled_alone
    def kernel(*arguments: Any) -> Any:
        try:
            return function(*arguments)
        except BaseException as error:
            _binding.reply_error(error)
            return (None,) * results if results > 1 else None

    return kernel


@functools.cache
def _connect() -> torch.library.Library:
    if torch.__version__ < _OLDEST_PYTORCH:
        raise RuntimeError(
            f"voxdnn.torch.enable needs PyTorch {_OLDEST_PYTORCH} or newer, and this is "
            f"{torch.__version__}; voxdnn.torch.convert works from 2.9"
        )
    folder = Path(torch.__file__).with_name("lib")
    cuda = str(folder / "libtorch_cuda.so") if "CUDA" in _KEYS else None
    _binding.connect_torch(str(folder / "libtorch_cpu.so"), cuda, _state)
    library = torch.library.Library("voxdnn", "FRAGMENT")
    for name in _AUTHORS:
        schema = torch._C._get_schema(name, "")
        helper = "serve_" + name.partition("::")[2]
        arguments, _, results = str(schema).removeprefix(name).partition(" -> ")
        library.define(f"{helper}.learn{arguments} -> ()")
        library.define(f"{helper}.pytorch{arguments} -> {results}")
        for key in _KEYS:
            library.impl(f"{helper}.learn", _replying(functools.partial(_learn, name), 0), key)
            pytorchs = functools.partial(_run_pytorchs, name, key)
            library.impl(f"{helper}.pytorch", _replying(pytorchs, len(schema.returns)), key)
    return library


def _register(undo: contextlib.ExitStack) -> None:
    library = torch.library.Library("aten", "IMPL")
    undo.callback(library._destroy)
    for key in _KEYS:
        for name in _AUTHORS:
            if key == "CPU" and "cudnn" in name:
                continue
            if name.startswith("aten::"):
                _replaced[name, key] = torch.library.get_kernel(name, key)
            undo.callback(_binding.remove_kernel, _binding.add_kernel(name.partition("::")[2], key))
        for layer in ("Autograd", ""):  # Inference mode passes over the first.
            kernel = never_compiled_alone(_instance_norm.kernel(with_autograd=bool(layer)))
            library.impl("instance_norm", kernel, layer + key)
    # torch.jit.trace records not this operator but the one that PyTorch's kernel calls.
    library.impl(
        "convolution", functools.partial(_run_pytorchs, "aten::convolution", "CPU"), "Tracer"
    )


def _without_warnings(function: Callable[[], None]) -> None:
    """PyTorch's C++ warns of a replaced kernel. Python can catch that only from within one of
    PyTorch's own functions, and `apply_` is one that calls back."""

    def callback(element: float) -> float:
        function()
        return element

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.zeros(1, device="cpu").apply_(callback)


def _turn_on(strict_f32: bool) -> None:
    global _registrations, _strict_f32
    if _registrations is None:
        _connect()
        _binding.forget_calls()
        with contextlib.ExitStack() as undo:
            _without_warnings(functools.partial(_register, undo))
            _registrations = undo.pop_all()
    _strict_f32 = bool(strict_f32)


def disable() -> None:
    """Gives PyTorch its kernels back. `report` still tells what ran."""
    global _registrations
    if _registrations is not None:
        _registrations.close()
        _registrations = None


def enable(strict_f32: bool = False) -> contextlib.AbstractContextManager[object]:
    """Serves PyTorch's convolutions and normalisations, in all threads, until `disable`.

    In a `with` statement, the end of the block restores what held before. Call it while no other
    thread is running those operators.

    Args:
        strict_f32: Our kernels never use TF32, whatever PyTorch's switch for convolutions says.
    """
    restore = contextlib.ExitStack()
    restore.callback(
        disable if _registrations is None else functools.partial(_turn_on, _strict_f32)
    )
    _turn_on(strict_f32)
    return restore
