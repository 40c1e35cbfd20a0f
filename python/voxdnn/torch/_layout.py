"""The memory format of PyTorch's own result. It depends on the backend, so PyTorch is asked."""

from typing import Any

import torch
from torch import Tensor
from torch._prims_common import suggest_memory_format

from .._geometry import Geometry, Shape, padding_code
from .._planning import Task, X

_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}
_CIRCULAR = padding_code("circular")
_MOST_ANSWERS = 4096
_answers: dict[Any, bool] = {}


def memory_format(axes: int, channels_last: bool | None) -> torch.memory_format:
    return _CHANNELS_LAST[axes] if channels_last else torch.contiguous_format


def suggests_channels_last(tensor: Tensor) -> bool:
    return bool(suggest_memory_format(tensor) != torch.contiguous_format)


def _like_padded(x: Tensor, geometry: Geometry) -> Tensor:
    """A stand-in for the padded copy that PyTorch makes for a mode, with that copy's format."""
    _, _, before, after, modes, _ = geometry
    spatial = [x.shape[axis] + before[axis] + after[axis] for axis in range(2 - x.dim(), 0)]
    shape = (*x.shape[:2], *spatial)
    if x.is_cuda or _CIRCULAR in modes:
        return x.new_empty(()).expand(shape)
    layout = suggest_memory_format(x)  # The CPU's memory costs nothing until it is touched.
    return torch.empty(shape, dtype=x.dtype, device=x.device, memory_format=layout)


def ask_pytorch(task: Task, shape: Shape, x: Tensor, w: Tensor) -> bool:
    """Whether its result is channels-last."""
    if x.dim() == 3 or not any(map(suggests_channels_last, (x, w))):
        return False
    stride, dilation, before, after, modes, groups = task.geometry
    absent, transposed = 5 - len(shape), task.output == X
    stride, dilation, padding = stride[absent:], dilation[absent:], before[absent:]
    extras = [0] * len(stride)
    if transposed:
        for i, (size, taps) in enumerate(zip(x.shape[2:], w.shape[2:], strict=True)):
            full = (size - 1) * stride[i] + (taps - 1) * dilation[i] + 1
            extras[i] = max(shape[2 + i] - full + 2 * padding[i], 0)
    elif any(modes):
        x, padding = _like_padded(x, task.geometry), extras
    elif before != after:
        padding = list(map(max, padding, after[absent:]))
    try:
        settings = stride, padding, dilation, transposed, extras, groups
        backend = torch._C._select_conv_backend(x, w, None, *settings)
    except RuntimeError as error:
        raise ValueError(str(error)) from None
    layout: torch.memory_format = torch._C._conv_determine_backend_memory_format(x, w, backend)
    return layout != torch.contiguous_format


def is_channels_last_in_pytorch(task: Task, shape: Shape, x: Tensor, w: Tensor) -> bool:
    """`ask_pytorch` for real tensors, remembered."""
    x_strides, w_strides = x.stride(), w.stride()
    if x_strides[1] > x_strides[-1] and w_strides[1] > w_strides[-1]:
        return False
    if x.is_cuda:
        switches: Any = torch._C._get_cudnn_enabled(), torch._C._get_cudnn_deterministic()
    else:
        switches = torch._C._get_mkldnn_enabled(), torch.get_num_threads()
    key = task, x.shape, x_strides, w.shape, w_strides, x.dtype, x.device, switches
    answer = _answers.get(key)
    if answer is None:
        if len(_answers) >= _MOST_ANSWERS:
            _answers.clear()
        answer = _answers[key] = ask_pytorch(task, shape, x, w)
    return answer
