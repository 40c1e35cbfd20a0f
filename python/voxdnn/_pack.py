"""Listing and profiling a problem's algorithms.

A problem is a string such as "c=32,k=32,in=64x64x64,filter=3x3x3,pad=1,dtype=bf16", which is also
what VOXDNN_LOG=1 prints. A device is "cpu", "cuda", "cuda:N" or a described GPU such as "sm_90";
None is the first GPU if there is one.
"""

from dataclasses import dataclass

from . import _binding, _options
from ._devices import handle


@dataclass(frozen=True)
class Algorithm:
    """An algorithm's answer for one problem, in its best variant."""

    name: str
    policy: str | None
    """Forces this variant, through `options`. None if the algorithm does not apply."""
    reason: str | None
    """Why it does not apply, or does not qualify under the current options."""
    chosen: bool
    attributes: frozenset[str]
    workspace: int
    estimated_seconds: float

    @property
    def available(self) -> bool:
        return self.policy is not None


@dataclass(frozen=True)
class Timing:
    algorithm: Algorithm
    seconds: float
    error: float
    """The largest difference from the f64 reference, over the largest output."""
    passed: bool


def _attribute_names(bits: int) -> frozenset[str]:
    each = (1 << place for place in range(bits.bit_length()))
    return frozenset(_binding.attribute_name(bit) for bit in each if bits & bit)


def algorithms(problem: str, device: str | None = None) -> list[Algorithm]:
    """The whole pack of the problem's pass, judged under the current options."""
    rows = _binding.algorithms(handle(device), _binding.parse_problem(problem), _options.current())
    return [
        Algorithm(name, policy, reason, bool(chosen), _attribute_names(bits), workspace, seconds)
        for name, policy, reason, chosen, bits, workspace, seconds in rows
    ]


def profile(problem: str, device: str | None = None) -> list[Timing]:
    """Verifies and times each qualifying algorithm on random data. The fastest right one is first.

    The reference is timed only if it is the pick. Nothing is remembered: for that, convolve under
    `options(strategy="profile")`.
    """
    parsed, timings = _binding.parse_problem(problem), []
    for algorithm in algorithms(problem, device):
        if algorithm.chosen or (algorithm.reason is None and "naive" not in algorithm.attributes):
            forced = _options.current()._replace(policy=algorithm.policy)
            plan, _, _ = _binding.make_plan(handle(device), parsed, forced)
            timings.append(Timing(algorithm, *_binding.measure(handle(device), plan)))
    return sorted(timings, key=lambda timing: (not timing.passed, timing.seconds))


def info(device: str | None = None) -> dict[str, str]:
    """The device, the libraries that it uses and the cache."""
    lines = (line.partition(": ") for line in _binding.describe(handle(device)).splitlines())
    return {key: value for key, _, value in lines}
