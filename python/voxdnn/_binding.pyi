from collections.abc import Callable
from typing import NewType

from ._geometry import Geometry
from ._options import Options
from ._planning import Normalisation, Operand
from .signal import _Array, _Filtering

Handle = NewType("Handle", object)
Problem = NewType("Problem", object)
Plan = NewType("Plan", object)
SignalPlan = NewType("SignalPlan", object)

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
def make_norm_problem(task: Normalisation, operands: tuple[Operand | None, ...], /) -> Problem: ...
def format_problem(problem: Problem, /) -> str:
    """Validates it first."""

def parse_problem(text: str, /) -> Problem: ...
def algorithms(
    handle: Handle, problem: Problem, options: Options, /
) -> list[tuple[str, str | None, str | None, int, int, int, float]]:
    """Name, policy, reason, whether chosen, attributes, workspace and estimated seconds."""

def make_plan(handle: Handle, problem: Problem, options: Options, /) -> tuple[Plan, int, float]:
    """The plan, its workspace in bytes and its estimated seconds."""

def policy_of(plan: Plan, /) -> str: ...
def run(plan: Plan, operands: list[int], workspace: int, stream: int, /) -> None: ...
def measure(handle: Handle, plan: Plan, /) -> tuple[float, float, bool]:
    """Seconds, error, and whether the error is within the bound."""

def read_dlpack(capsule: object, /) -> tuple[int, int, tuple[int, ...], tuple[int, ...] | None]:
    """Address, vox_dtype (0 for any other type), shape and strides."""

def generate_multiplier(design: int, bits: int, /) -> tuple[str, int]:
    """Its name and bits, as from the next three."""

def tabulate_multiplier(
    product: Callable[[float, float], float], bits: int, /
) -> tuple[str, int]: ...
def read_multiplier(contents: bytes, /) -> tuple[str, int]: ...
def load_multiplier(path: bytes, /) -> tuple[str, int]: ...
def multiplier_bytes(name: str, /) -> bytes: ...
def multiply(name: str, a: float, b: float, /) -> float: ...
def signal_shape(filtering: _Filtering, /) -> tuple[int, ...]: ...
def make_signal_plan(
    handle: Handle, filtering: _Filtering, y: _Array, options: Options, /
) -> tuple[SignalPlan, int]:
    """The plan and its workspace in bytes."""

def run_signal(plan: SignalPlan, workspace: int, stream: int, /, *arrays: int) -> None:
    """The arrays are x, y and the kernels."""
