"""Arrays of any library, read through DLPack. Outputs and workspace come from that library too."""

import contextlib
import functools
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from . import _binding, _options
from ._geometry import Shape, dense_strides, has_channels_last
from ._planning import (
    BF16,
    F16,
    F32,
    F64,
    ROLES,
    WORKSPACE_ALIGNMENT,
    Normalisation,
    Task,
    aligned,
    plan,
)

_CPU, _CUDA, _CUDA_HOST, _CUDA_MANAGED = 1, 2, 3, 13  # DLDeviceType
_DEFAULT_STREAM = 1  # DLPack's number for it
_ITEM_BYTES = {F16: 2, BF16: 2, F32: 4, F64: 8}
_TYPE_NAMES = {F16: "float16", BF16: "bfloat16", F32: "float32", F64: "float64"}


class View(NamedTuple):
    address: int
    dtype: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in elements
    owner: object  # keeps the memory alive

    def _along(self, axis: int, first: int, size: int, step: int) -> "View":
        shape, strides = list(self.shape), list(self.strides)
        address = self.address + first * strides[axis] * _ITEM_BYTES[self.dtype]
        shape[axis], strides[axis] = size, strides[axis] * step
        return View(address, self.dtype, tuple(shape), tuple(strides), self.owner)

    def at(self, axis: int, index: int) -> "View":
        """One position along an axis, which stays."""
        return self._along(axis, index, 1, 1)

    def flipped(self, axis: int) -> "View":
        return self._along(axis, max(self.shape[axis] - 1, 0), self.shape[axis], -1)

    def permuted(self, order: Sequence[int]) -> "View":
        shape, strides = (tuple(of[axis] for axis in order) for of in (self.shape, self.strides))
        return self._replace(shape=shape, strides=strides)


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


def _on_its_gpu(array: Any) -> Any:
    """Makes that GPU current. PyTorch exports from no other, and CuPy orders the export after the
    current GPU's stream."""
    if _is_instance(array, "torch", "Tensor"):
        return sys.modules["torch"].cuda.device(array.device)
    return array.device if _is_instance(array, "cupy", "ndarray") else contextlib.nullcontext()


def as_floats(first: Any, *others: Any) -> list[Any]:
    """Arrays or nested lists, in their common floating type and the first one's library."""
    if _is_instance(first, "torch", "Tensor"):
        torch = sys.modules["torch"]
        # PyTorch would read a list as float32.
        given = (a if isinstance(a, torch.Tensor) else np.array(a) for a in (first, *others))
        tensors = [torch.as_tensor(array, device=first.device) for array in given]
        common = functools.reduce(torch.promote_types, (tensor.dtype for tensor in tensors))
        is_whole = not (common.is_floating_point or common.is_complex)
        return [tensor.to(torch.float64 if is_whole else common) for tensor in tensors]
    library = sys.modules["cupy"] if _is_instance(first, "cupy", "ndarray") else np
    arrays = [library.asanyarray(array) for array in (first, *others)]
    common = np.result_type(*(array.dtype for array in arrays))
    return [array.astype(float if common.kind in "biu" else common, copy=False) for array in arrays]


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
        with contextlib.nullcontext() if stream is None else _on_its_gpu(array):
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

    def empty(self, shape: Shape, dtype: int, order: Sequence[int]) -> Any:
        """An array whose axes lie in memory in that order, the outermost first."""
        array = self._empty([shape[axis] for axis in order], _TYPE_NAMES[dtype])
        if list(order) == sorted(order):
            return array
        places = [order.index(axis) for axis in range(len(order))]
        return array.permute(places) if self._is_torch else array.transpose(places)

    def empty_like(self, x: View, shape: Shape) -> Any:
        """An array of x's type and channel order."""
        spatial = range(2, len(shape))
        order = (0, *spatial, 1) if has_channels_last(x.shape, x.strides) else (0, 1, *spatial)
        return self.empty(shape, x.dtype, order)

    def workspace(self, size: int) -> tuple[int, object]:
        """An aligned address, and what keeps its memory alive."""
        if not size:
            return 0, None
        view = self._export(self._empty((size + WORKSPACE_ALIGNMENT,), "uint8"))
        return aligned(view.address), view.owner

    def run(self, task: Task | Normalisation, by_role: dict[int, View]) -> None:
        views = [by_role.get(role) for role in range(ROLES)]
        operands = tuple(v and (v.dtype, v.address % 16, v.shape, v.strides) for v in views)
        chosen, workspace, _ = plan(self.device, task, operands, _options.current())
        address, _owner = self.workspace(workspace)
        _binding.run(chosen, [view.address if view else 0 for view in views], address, self.stream)
