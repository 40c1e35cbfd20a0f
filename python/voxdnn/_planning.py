"""From described operands to a plan, remembered so that a repeated call is cheap."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from . import _binding
from ._devices import handle
from ._geometry import Geometry
from ._options import Options

# The values of vox_role and vox_dtype.
X, W, Y, SCALE, BIAS, RESIDUAL, FRAMES = range(7)
ROLE_NAMES = ("x", "w", "y", "scale", "bias", "residual", "frames")
MEAN, RSTD, RUNNING_MEAN, RUNNING_VARIANCE, DX, DPARAMETERS, DRESIDUAL = 1, 6, 7, 8, 7, 8, 9
ROLES = 10
F16, BF16, F32, F64 = range(1, 5)

WORKSPACE_ALIGNMENT = 256
_PASS_THAT_WRITES = {Y: 0, X: 1, W: 2}

Operand = tuple[int, int, Sequence[int], Sequence[int]]
"""A type, the address modulo 16, a shape and strides."""


class Task(NamedTuple):
    """A problem without its operands."""

    output: int  # X, W or Y
    geometry: Geometry
    activation: int = 0
    slope: float = 0.0
    multiplier: str | None = None  # by name


class Normalisation(NamedTuple):
    """The same for a normalisation."""

    kind: int
    groups: int = 1
    eps: float = 1e-5
    activation: int = 0
    slope: float = 0.0
    backward: bool = False
    frozen: bool = False
    momentum: float = 0.1


def alignment_of(address: int) -> int:
    """The largest power of two up to 16 that divides it."""
    offset = address % 16
    return offset & -offset or 16


def _in_five_axes(operand: Operand) -> Operand:
    dtype, offset, shape, strides = operand
    alignment = alignment_of(offset)
    if len(shape) == 1:
        return dtype, alignment, (1, shape[0], 1, 1, 1), (0, strides[0], 0, 0, 0)
    absent, step = 5 - len(shape), shape[2] * strides[2] if len(shape) > 2 else 0
    return (
        dtype,
        alignment,
        (*shape[:2], *[1] * absent, *shape[2:]),
        (*strides[:2], *[step] * absent, *strides[2:]),
    )


def problem(task: Task | Normalisation, operands: tuple[Operand | None, ...]) -> "_binding.Problem":
    rank = next(len(operand[2]) for operand in operands if operand)
    is_norm = isinstance(task, Normalisation)
    for role, (name, operand) in enumerate(zip(ROLE_NAMES, operands, strict=False)):
        needed = 1 if role in (SCALE, BIAS) else rank
        if operand and len(operand[2]) != needed and not (is_norm and role in (MEAN, RSTD)):
            raise ValueError(f"{name}: has {len(operand[2])} axes, and needs {needed}")
    tensors = tuple(_in_five_axes(operand) if operand else None for operand in operands)
    if isinstance(task, Normalisation):
        return _binding.make_norm_problem(task, tensors)
    return _binding.make_problem(_PASS_THAT_WRITES[task.output], *task[1:], tensors)


@functools.lru_cache(maxsize=4096)
def plan(
    device: str, task: Task | Normalisation, operands: tuple[Operand | None, ...], options: Options
) -> tuple["_binding.Plan", int, float]:
    """The plan, its workspace in bytes and its estimated seconds. The operands go by role."""
    return _binding.make_plan(handle(device), problem(task, operands), options)


@functools.lru_cache(maxsize=4096)
def check(task: Task | Normalisation, operands: tuple[Operand | None, ...]) -> None:
    """Raises what `plan` would for an invalid problem, and needs no memory or GPU."""
    _binding.algorithms(handle("cpu"), problem(task, operands), Options(policy="naive"))


def aligned(address: int) -> int:
    """Where a workspace starts in an allocation that has WORKSPACE_ALIGNMENT bytes to spare."""
    return address + -address % WORKSPACE_ALIGNMENT
