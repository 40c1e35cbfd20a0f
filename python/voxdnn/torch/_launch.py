"""Running a plan on real tensors, with PyTorch's stream and allocator. No autograd here."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from .. import _binding, _planning
from .._geometry import Shape
from .._options import Options, attribute_bits
from .._planning import BF16, F16, F32, F64, ROLE_NAMES, WORKSPACE_ALIGNMENT, Task, W, X, Y

INPUT_ROLES = {Y: (X, W), X: (Y, W), W: (X, Y)}
"""The two operands that each output is computed from."""

_DTYPES = {torch.float16: F16, torch.bfloat16: BF16, torch.float32: F32, torch.float64: F64}
_REPRODUCIBLE = attribute_bits("reproducible")
_REDUCED_PRECISION = attribute_bits("reduced_precision")

_captured_plans: "set[_binding.Plan]" = set()
"""A CUDA graph can outlive its plans' stay in the cache, and needs their kernels."""


class Call(NamedTuple):
    """One pass, and the tensor that it makes."""

    task: Task
    shape: Shape
    channels_last: bool
    strict_f32: bool


def new_output(call: Call, like: Tensor) -> Tensor:
    layout = torch.channels_last_3d if call.channels_last else torch.contiguous_format
    return torch.empty(call.shape, dtype=like.dtype, device=like.device, memory_format=layout)


_Described = tuple[torch.device, torch.dtype, int, torch.Size, tuple[int, ...]]


@functools.lru_cache(maxsize=4096)
def _plan(
    task: Task, tensors: tuple[_Described | None, ...], options: Options, tf32: bool
) -> tuple["_binding.Plan", int, float]:
    device, dtype, *_ = next(filter(None, tensors))
    if device.type not in ("cpu", "cuda"):
        raise ValueError(f"x: is on {device}, which is neither the CPU nor a CUDA device")
    operands: list[_planning.Operand | None] = [None] * len(tensors)
    for role, tensor in enumerate(tensors):
        if tensor is None:
            continue
        if tensor[0] != device:
            raise ValueError(f"{ROLE_NAMES[role]}: is on {tensor[0]}, but x is on {device}")
        if tensor[1] not in _DTYPES or (role == W and tensor[1] != dtype):
            raise TypeError(f"{ROLE_NAMES[role]}: is {tensor[1]}; x and w need one type of float")
        operands[role] = (_DTYPES[tensor[1]], *tensor[2:])
    options = options._replace(
        require=options.require | _REPRODUCIBLE,
        allow=options.allow | (_REDUCED_PRECISION if tf32 else 0),
    )
    return _planning.plan(str(device), task, tuple(operands), options)


def launch(call: Call, tensors: Sequence[Tensor | None], output: Tensor, options: Options) -> None:
    """Runs the pass on tensors by role, the output among them."""
    described: list[_Described | None] = []
    addresses = []
    for tensor in tensors:
        if tensor is None:
            addresses.append(0)
            described.append(None)
        else:
            address = tensor.data_ptr()
            addresses.append(address)
            described.append(
                (tensor.device, tensor.dtype, address & 15, tensor.shape, tensor.stride())
            )
    on_gpu = output.is_cuda
    tf32 = (
        on_gpu
        and output.dtype is torch.float32
        and not call.strict_f32
        and torch._C._get_fp32_precision_getter("cuda", "conv") == "tf32"
    )
    plan, size, _ = _plan(call.task, tuple(described), options, tf32)
    stream = address = 0
    if on_gpu:
        stream = torch._C._cuda_getCurrentRawStream(output.get_device())
        if stream and torch._C._cuda_isCurrentStreamCapturing():
            _captured_plans.add(plan)
    if size:
        workspace = output.new_empty(size + WORKSPACE_ALIGNMENT, dtype=torch.uint8)
        address = _planning.aligned(workspace.data_ptr())
    _binding.run(plan, addresses, address, stream)


def compute(
    call: Call,
    options: Options,
    a: Tensor,
    b: Tensor,
    bias: Tensor | None,
    residual: Tensor | None = None,
    scale: Tensor | None = None,
    frames: Tensor | None = None,
) -> Tensor:
    """The pass's output, from the inputs of INPUT_ROLES."""
    output = new_output(call, a)
    role = call.task.output
    x, w, y = (a, b, output) if role == Y else (output, b, a) if role == X else (a, output, b)
    launch(call, (x, w, y, scale, bias, residual, frames), output, options)
    return output
