"""What the native kernels do for a call. A recipe is written once for each distinct call, from all
of its arguments but their data, and binding/torch follows it from then on."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import _binding, _options, _planning
from .._devices import handle
from .._geometry import Shape, dense_strides
from .._options import attribute_bits
from .._planning import ROLES, Normalisation, Operand, Task
from ._errors import OptionsError
from ._launch import DTYPES, with_tf32

_ARGUMENTS, _RESULTS, _NONE = 11, 4, -1  # as in recipe.h
_NAIVE = attribute_bits("naive")


class Declined(Exception):
    """Why PyTorch's kernel runs."""


def require(condition: object, reason: str) -> None:
    if not condition:
        raise Declined(reason)


class Slot(NamedTuple):
    """An argument, or a tensor that the kernel makes."""

    number: int
    dtype: torch.dtype
    operand: Operand


class Row(NamedTuple):
    operator: str
    problem: str
    algorithm: str | None
    reason: str | None


class Recipe(NamedTuple):
    """The fields of vox_recipe, after its rows of the report."""

    rows: tuple[Row, ...]
    needs_state: bool
    tensors: tuple[tuple[int, Shape, Shape, int, int], ...] = ()
    steps: tuple[tuple["_binding.Plan", tuple[int, ...]], ...] = ()
    results: tuple[int, ...] = (_NONE,) * _RESULTS
    summed: int = _NONE
    updated: int = 0
    workspace: int = 0


class Writer:
    """Collects one call's recipe."""

    def __init__(self, arguments: Sequence[Any], strict_f32: bool) -> None:
        self.strict_f32 = strict_f32
        self.expects_gain = True
        self.needs_state = False
        """Whether the recipe depends on one of the switches in `_backend._state`."""
        self.summed = _NONE
        """The result that is the first argument's sum for each channel."""
        self.updated = 0
        self._arguments = arguments
        self._tensors: list[tuple[int, Shape, Shape, int, int]] = []
        self._passes: list[tuple[Task | Normalisation, list[Slot | None], bool]] = []

    def given(self, position: int, is_updated: bool = False) -> Slot | None:
        tensor = self._arguments[position]
        if tensor is None:
            return None
        require(tensor.device == self._arguments[0].device, "the tensors are on several devices")
        require(tensor.dtype in DTYPES, f"a tensor holds {tensor.dtype}")
        require(tensor.numel(), "a tensor is empty")
        require(1 <= tensor.dim() <= 5, f"a tensor has {tensor.dim()} axes")
        self.updated |= is_updated << position
        operand = DTYPES[tensor.dtype], tensor.data_ptr() % 16, tensor.shape, tensor.stride()
        return Slot(position, tensor.dtype, operand)

    def _add(
        self, dtype: torch.dtype, shape: Shape, strides: Shape, whole: int, offset: int
    ) -> Slot:
        code, shape, strides = DTYPES.get(dtype, 0), tuple(shape), tuple(strides)
        self._tensors.append((code, shape, strides, whole, offset))
        return Slot(_ARGUMENTS + len(self._tensors) - 1, dtype, (code, 0, shape, strides))

    def new(self, dtype: torch.dtype, shape: Shape, strides: Shape | None = None) -> Slot:
        """Of floats or bytes, and contiguous by default."""
        strides = strides or dense_strides((1, 1, *shape), channels_last=False)[2:]
        return self._add(dtype, shape, strides, _NONE, 0)

    def row(self, matrix: Slot, index: int) -> Slot:
        """It shares a new matrix's memory."""
        _, _, shape, strides = matrix.operand
        return self._add(matrix.dtype, shape[1:], strides[1:], matrix.number, index * strides[0])

    def run(
        self, task: Task | Normalisation, by_role: dict[int, Slot | None], tf32: bool = False
    ) -> None:
        self._passes.append((task, [by_role.get(role) for role in range(ROLES)], tf32))

    def finish(self, name: str, results: Sequence[Slot | None], problems: list[str]) -> Recipe:
        """Makes the plans. `problems` receives their strings first, as far as they are valid."""
        passes = [
            (task, tuple(slot and slot.operand for slot in slots), tf32)
            for task, slots, tf32 in self._passes
        ]
        problems += [_binding.format_problem(_planning.problem(*each[:2])) for each in passes]
        require(self.expects_gain or _options.current().policy, "PyTorch is expected to be as fast")
        plans = [_plan(str(self._arguments[0].device), *each) for each in passes]
        return Recipe(
            tuple(
                Row(name, text, _binding.policy_of(plan), None)
                for text, (plan, _) in zip(problems, plans, strict=True)
            ),
            self.needs_state,
            tuple(self._tensors),
            tuple(
                (plan, _numbers(slots))
                for (plan, _), (_, slots, _) in zip(plans, self._passes, strict=True)
            ),
            _numbers([*results, *[None] * (_RESULTS - len(results))]),
            self.summed,
            self.updated,
            max(workspace for _, workspace in plans),
        )


def _numbers(slots: Sequence[Slot | None]) -> tuple[int, ...]:
    return tuple(slot.number if slot else _NONE for slot in slots)


def _plan(
    device: str, task: Task | Normalisation, operands: tuple[Operand | None, ...], tf32: bool
) -> tuple["_binding.Plan", int]:
    """For a valid problem: the plan and its workspace."""
    options = with_tf32(_options.current(), tf32)
    forbidden = options._replace(forbid=options.forbid | (_NAIVE & ~options.allow))
    try:
        plan, workspace, _ = _planning.plan(device, task, operands, forbidden)
    except ValueError as error:
        raise OptionsError(f"voxdnn: {error}") from None
    except (RuntimeError, MemoryError) as error:
        pack = _binding.algorithms(handle(device), _planning.problem(task, operands), options)
        is_naive = any(is_chosen and bits & _NAIVE for _, _, _, is_chosen, bits, _, _ in pack)
        require(not is_naive, "the pick is naive")
        raise Declined(" ".join(str(error).split())) from None
    return plan, workspace


def _in_brief(argument: Any) -> str:
    if isinstance(argument, Tensor):
        return f"{str(argument.dtype).removeprefix('torch.')}{list(argument.shape)}"
    return str(argument)


Author = Callable[..., Sequence[Slot | None]]
"""Takes a writer and an operator's arguments, and returns the operator's results."""


def write(name: str, author: Author, arguments: Sequence[Any], strict_f32: bool) -> Recipe:
    """A call that is wrong in any way is left to PyTorch, whose error it then gets."""
    writer, problems = Writer(arguments, strict_f32), list[str]()
    try:
        return writer.finish(name, author(writer, *arguments), problems)
    except OptionsError:
        raise
    except (Declined, ValueError, RuntimeError) as reason:
        problems = problems or [", ".join(map(_in_brief, arguments))]
        return Recipe(
            tuple(Row(name, text, None, str(reason)) for text in problems), writer.needs_state
        )
