from typing import NewType

from ._geometry import Geometry
from ._options import Options
from ._planning import Operand

Handle = NewType("Handle", object)
Problem = NewType("Problem", object)
Plan = NewType("Plan", object)

version: str

def open_handle(device: str | None, /) -> Handle: ...
def describe(handle: Handle, /) -> str: ...
def add_library_folder(folder: bytes, /) -> None: ...
def parse_attributes(names: str, /) -> int: ...
def attribute_name(bit: int, /) -> str: ...
def parse_bytes(text: str, /) -> int: ...
def make_problem(
    pass_: int,
    geometry: Geometry,
    activation: int,
    slope: float,
    multiplier: str | None,
    operands: tuple[Operand | None, ...],
    /,
) -> Problem: ...
def parse_problem(text: str, /) -> Problem: ...
def algorithms(
    handle: Handle, problem: Problem, options: Options, /
) -> list[tuple[str, str | None, str | None, int, int, int, float]]:
    """Name, policy, reason, whether chosen, attributes, workspace and estimated seconds."""

def make_plan(handle: Handle, problem: Problem, options: Options, /) -> tuple[Plan, int, float]:
    """The plan, its workspace in bytes and its estimated seconds."""

def run(plan: Plan, operands: list[int], workspace: int, stream: int, /) -> None: ...
def measure(handle: Handle, plan: Plan, /) -> tuple[float, float, bool]:
    """Seconds, error, and whether the error is within the bound."""

def read_dlpack(capsule: object, /) -> tuple[int, int, tuple[int, ...], tuple[int, ...] | None]:
    """Address, vox_dtype (0 for any other type), shape and strides."""
