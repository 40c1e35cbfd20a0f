"""Arrays of any library, read through DLPack. Outputs and workspace come from that library too."""

import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from . import _binding
from ._geometry import Shape, dense_strides
from ._planning import BF16, F16, F32, F64, WORKSPACE_ALIGNMENT, aligned

_CPU, _CUDA, _CUDA_HOST, _CUDA_MANAGED = 1, 2, 3, 13  # DLDeviceType
_DEFAULT_STREAM = 1  # DLPack's number for it
_TYPE_NAMES = {F16: "float16", BF16: "bfloat16", F32: "float32", F64: "float64"}


class View(NamedTuple):
    address: int
    dtype: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in elements
    owner: object  # keeps the memory alive


def _is_instance(array: object, module: str, name: str) -> bool:
    return module in sys.modules and isinstance(array, getattr(sys.modules[module], name))


def _device_of(name: str, array: Any) -> str:
    if not hasattr(array, "__dlpack_device__"):
        raise TypeError(f"{name}: must be an array that has __dlpack__, not {type(array).__name__}")
    kind, index = array.__dlpack_device__()
    if kind in (_CPU, _CUDA_HOST):
        return "cpu"
    if kind in (_CUDA, _CUDA_MANAGED):
        return f"cuda:{index}"
    raise ValueError(f"{name}: is on neither the CPU nor a CUDA device")


def _exportable(name: str, array: Any) -> Any:
    """Copies only what DLPack cannot express or no load could read."""
    if isinstance(array, np.ma.MaskedArray):
        raise TypeError(f"{name}: is a masked array; fill it first")
    if isinstance(array, np.ndarray):
        return np.require(array, array.dtype.newbyteorder("="), ["ALIGNED"])
    if _is_instance(array, "torch", "Tensor"):
        if array.requires_grad and sys.modules["torch"].is_grad_enabled():
            raise ValueError(f"{name}: requires a gradient; detach it, or use voxdnn.torch")
        return array.detach().resolve_neg()
    return array


class Host:
    """The library, device and current stream of a call's first array. The library is PyTorch or
    CuPy for their arrays, and NumPy for all others."""

    def __init__(self, first: Any) -> None:
        self.device = _device_of("x", first)
        self.stream = 0
        self._first = first
        self._is_torch = _is_instance(first, "torch", "Tensor")
        if self.device == "cpu":
            return
        if self._is_torch:
            self.stream = sys.modules["torch"].cuda.current_stream(first.device).cuda_stream
        elif _is_instance(first, "cupy", "ndarray"):
            self.stream = sys.modules["cupy"].cuda.get_current_stream(first.device.id).ptr
        else:
            raise TypeError("x: on a GPU, must be a CuPy array or a PyTorch tensor")

    def _export(self, array: Any) -> View:
        stream = None if self.device == "cpu" else self.stream or _DEFAULT_STREAM
        try:
            capsule = array.__dlpack__(stream=stream, max_version=(1, 0))
        except TypeError:  # A producer from before DLPack 1.
            capsule = array.__dlpack__(stream=stream)
        address, dtype, shape, strides = _binding.read_dlpack(capsule)
        if strides is None:
            strides = dense_strides((1, 1, *shape), channels_last=False)[2:]
        return View(address, dtype, shape, strides, capsule)

    def view(self, name: str, array: Any) -> View:
        """An array of floats on this device, ready on this stream."""
        device = _device_of(name, array)
        if device != self.device:
            raise ValueError(f"{name}: is on {device}, but x is on {self.device}")
        try:
            view = self._export(_exportable(name, array))
        except BufferError as error:
            raise TypeError(f"{name}: {error}") from error
        if view.dtype not in _TYPE_NAMES:
            raise TypeError(f"{name}: must hold 16-, 32- or 64-bit floats, not {array.dtype}")
        return view

    def _empty(self, shape: Shape, type_name: str) -> Any:
        if self._is_torch:
            return self._first.new_empty(shape, dtype=getattr(sys.modules["torch"], type_name))
        if self.device == "cpu":
            return np.empty(shape, type_name)
        with self._first.device:
            return sys.modules["cupy"].empty(shape, type_name)

    def empty(self, shape: Shape, dtype: int, channels_last: bool = False) -> Any:
        if not channels_last:
            return self._empty(shape, _TYPE_NAMES[dtype])
        array = self._empty((shape[0], *shape[2:], shape[1]), _TYPE_NAMES[dtype])
        order = (0, len(shape) - 1, *range(1, len(shape) - 1))
        return array.permute(order) if self._is_torch else array.transpose(order)

    def workspace(self, size: int) -> tuple[int, object]:
        """An aligned address, and what keeps its memory alive."""
        view = self._export(self._empty((size + WORKSPACE_ALIGNMENT,), "uint8"))
        return aligned(view.address), view.owner

    def run(self, plan: "_binding.Plan", workspace: int, views: Sequence[View | None]) -> None:
        address, _owner = self.workspace(workspace) if workspace else (0, None)
        _binding.run(plan, [view.address if view else 0 for view in views], address, self.stream)
