"""Running a plan on real tensors, with PyTorch's stream and allocator. No autograd here."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import _binding, _options, _planning
from .._geometry import Shape
from .._multiplier import swapped
from .._options import Options, attribute_bits
from .._planning import (
    BF16,
    F16,
    F32,
    F64,
    ROLE_NAMES,
    WORKSPACE_ALIGNMENT,
    Normalisation,
    Task,
    W,
    X,
    Y,
)
from ._errors import OptionsError
from ._layout import is_channels_last_in_pytorch, memory_format

INPUT_ROLES = {Y: (X, W), X: (Y, W), W: (X, Y)}
"""The two operands that each output is computed from."""

DEVICES = ("cpu", "cuda", "meta")
DTYPES = {torch.float16: F16, torch.bfloat16: BF16, torch.float32: F32, torch.float64: F64}
_REPRODUCIBLE = attribute_bits("reproducible")
_REDUCED_PRECISION = attribute_bits("reduced_precision")

_captured_plans: "set[_binding.Plan]" = set()
"""A CUDA graph can outlive its plans' stay in the cache, and needs their kernels."""


class Call(NamedTuple):
    """One pass, and the tensor that it makes."""

    task: Task
    shape: Shape
    channels_last: bool | None
    """None in a layer's own call, which takes PyTorch's memory format and obeys autocast."""
    strict_f32: bool
    swapped: int | None = None
    """The output whose pass reads the multiplier's table with its operands exchanged."""


def new_output(shape: Shape, channels_last: bool, like: Tensor) -> Tensor:
    layout = memory_format(len(shape), channels_last)
    return torch.empty(*shape, dtype=like.dtype, device=like.device, memory_format=layout)


_Described = tuple[torch.device, torch.dtype, int, torch.Size, tuple[int, ...]]


def _operands(
    task: Task | Normalisation, tensors: Sequence[_Described | None]
) -> tuple[_planning.Operand | None, ...]:
    device, dtype, *_ = next(filter(None, tensors))
    if device.type not in DEVICES:
        raise ValueError(f"x: is on {device}, which is neither the CPU nor a CUDA device")
    operands: list[_planning.Operand | None] = [None] * len(tensors)
    for role, tensor in enumerate(tensors):
        if tensor is None:
            continue
        if tensor[0] != device:
            raise ValueError(f"{ROLE_NAMES[role]}: is on {tensor[0]}, but x is on {device}")
        if isinstance(task, Normalisation):
            if tensor[1] not in DTYPES:
                raise TypeError(f"{ROLE_NAMES[role]}: must hold floats, not {tensor[1]}")
        elif tensor[1] not in DTYPES or (role == W and tensor[1] != dtype):
            raise TypeError(f"{ROLE_NAMES[role]}: is {tensor[1]}; x and w need one type of float")
        operands[role] = (DTYPES[tensor[1]], *tensor[2:])
    return tuple(operands)


def with_tf32(options: Options, tf32: bool) -> Options:
    return options._replace(allow=options.allow | (_REDUCED_PRECISION if tf32 else 0))


@functools.lru_cache(maxsize=4096)
def _plan(
    task: Task | Normalisation,
    swap: bool,
    tensors: tuple[_Described | None, ...],
    options: Options,
    tf32: bool,
) -> tuple["_binding.Plan", int, float]:
    device = next(filter(None, tensors))[0]
    if swap and isinstance(task, Task) and task.multiplier:
        task = task._replace(multiplier=swapped(task.multiplier))
    options = with_tf32(options._replace(require=options.require | _REPRODUCIBLE), tf32)
    operands = _operands(task, tensors)
    try:
        return _planning.plan(str(device), task, operands, options)
    except ValueError as error:
        _planning.check(task, operands)
        raise OptionsError(str(error)) from None


def check(task: Task | Normalisation, tensors: Sequence[Tensor | None]) -> None:
    """Refuses what `launch` would, for tensors without memory. Symbolic sizes wait for the run."""
    described = [t if t is None else (t.device, t.dtype, 0, t.shape, t.stride()) for t in tensors]
    if all(type(n) is int for d in described if d for n in (*d[3], *d[4])):
        _planning.check(task, _operands(task, described))


def allows_tf32() -> bool:
    """PyTorch's switch for convolutions."""
    return torch._C._get_fp32_precision_getter("cuda", "conv") == "tf32"


def launch(
    task: Task | Normalisation,
    tensors: Sequence[Tensor | None],
    output: Tensor,
    strict_f32: bool = True,
    swap: bool = False,
) -> None:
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
    tf32 = on_gpu and output.dtype is torch.float32 and not strict_f32 and allows_tf32()
    plan, size, _ = _plan(task, swap, tuple(described), _options.current(), tf32)
    stream = address = 0
    if on_gpu:
        stream = torch._C._cuda_getCurrentRawStream(output.get_device())
        if stream and torch._C._cuda_isCurrentStreamCapturing():
            _captured_plans.add(plan)
    if size:
        workspace = output.new_empty(size + WORKSPACE_ALIGNMENT, dtype=torch.uint8)
        address = _planning.aligned(workspace.data_ptr())
    _binding.run(plan, addresses, address, stream)


def by_role(role: int, output: Tensor, a: Tensor, b: Tensor, *epilogue: Any) -> tuple[Any, ...]:
    bias, residual, scale, frames = epilogue
    x, w, y = (a, b, output) if role == Y else (output, b, a) if role == X else (a, output, b)
    return x, w, y, scale, bias, residual, frames


def compute(
    call: Call,
    a: Tensor,
    b: Tensor,
    bias: Tensor | None,
    residual: Tensor | None = None,
    scale: Tensor | None = None,
    frames: Tensor | None = None,
) -> Tensor:
    """The pass's output, from the inputs of INPUT_ROLES."""
    channels_last = call.channels_last
    if channels_last is None:
        channels_last = is_channels_last_in_pytorch(call.task, call.shape, a, b)
    output = new_output(call.shape, channels_last, a)
    tensors = by_role(call.task.output, output, a, b, bias, residual, scale, frames)
    if output.is_meta:
        check(call.task, tensors)
    else:
        launch(call.task, tensors, output, call.strict_f32, call.swapped == call.task.output)
    return output
