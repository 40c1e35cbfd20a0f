from collections.abc import Callable
from typing import NewType

from ._geometry import Geometry
from ._options import Options
from ._planning import Normalisation, Operand
from .signal import _Array, _Filtering
from .torch._recipes import Recipe

Handle = NewType("Handle", object)
Problem = NewType("Problem", object)
Plan = NewType("Plan", object)
Kernel = NewType("Kernel", object)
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

def connect_torch(cpu: str, cuda: str | None, state: Callable[[], int], /) -> None:
    """The paths of PyTorch's libraries. It comes before any kernel is added."""

def add_kernel(operator: str, dispatch_key: str, /) -> Kernel: ...
def remove_kernel(kernel: Kernel, /) -> None: ...
def reply_recipe(recipe: Recipe, /) -> None:
    """Answers the kernel that this thread is in, as does the next."""

def reply_error(error: BaseException, /) -> None: ...
def count_option_blocks(change: int, /) -> None:
    """While none is open, a kernel need not ask for the options."""

def count_calls() -> tuple[list[tuple[Recipe, int, int, str | None]], int]:
    """Each recipe with our calls, PyTorch's and why it was given up; and the calls with none."""

def forget_calls() -> None: ...
