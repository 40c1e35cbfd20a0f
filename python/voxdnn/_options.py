"""The limits under which algorithms are chosen."""

import contextlib
import contextvars
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

from . import _binding
from ._geometry import index_of

Result = TypeVar("Result")

_STRATEGIES = ("default", "heuristic", "profile", "cached")


class Options(NamedTuple):
    """The fields of vox_options."""

    strategy: int = 0
    require: int = 0
    forbid: int = 0
    allow: int = 0
    workspace_limit: int = 2**64 - 1
    policy: str | None = None
    shared_batch: int = 0
    batch_invariant: bool = False
    profile_seconds: float = 0


_current = contextvars.ContextVar("voxdnn.options", default=Options())  # noqa: B039 (immutable)
current = _current.get


def call_under(chosen: Options, function: Callable[..., Result], *arguments: Any) -> Result:
    if chosen is current():
        return function(*arguments)
    token = _current.set(chosen)
    try:
        return function(*arguments)
    finally:
        _current.reset(token)


def attribute_bits(names: str | Iterable[str]) -> int:
    text = names if isinstance(names, str) else ",".join(names)
    return _binding.parse_attributes(text) if text else 0


@contextlib.contextmanager
def options(
    *,
    policy: str | None = None,
    strategy: str | None = None,
    require: str | Iterable[str] | None = None,
    forbid: str | Iterable[str] | None = None,
    allow: str | Iterable[str] | None = None,
    workspace_limit: int | str | None = None,
    shared_batch: int | None = None,
    batch_invariant: bool | None = None,
    profile_seconds: float | None = None,
) -> Iterator[None]:
    """Sets how this thread's calls within the block choose their algorithms.

    What is left as None keeps the value of the enclosing block.

    Args:
        policy: A list in VOXDNN_ALGO's form, such as "rolling,auto" or "-cudnn_graph".
        strategy: "heuristic", "profile" (time the candidates and remember the result) or
            "cached" (a remembered result, else the heuristic).
        require: Attributes that an algorithm must have, such as "reproducible".
        forbid: Attributes that it must not have.
        allow: Attributes whose default is lifted, such as "reduced_precision".
        workspace_limit: Bytes, or a text such as "64MiB".
        shared_batch: Choose as for this batch size, so that all batch sizes share one choice.
        batch_invariant: Equal samples give equal bits in any batch.
        profile_seconds: Profiling starts no candidate after this long.
    """
    changes: dict[str, Any] = {
        "policy": policy,
        "shared_batch": shared_batch,
        "batch_invariant": batch_invariant,
        "profile_seconds": profile_seconds,
    }
    if strategy is not None:
        changes["strategy"] = index_of("strategy", strategy, _STRATEGIES)
    if workspace_limit is not None:
        changes["workspace_limit"] = _binding.parse_bytes(str(workspace_limit))
    for mask, names in (("require", require), ("forbid", forbid), ("allow", allow)):
        if names is not None:
            changes[mask] = attribute_bits(names)
    given = {name: value for name, value in changes.items() if value is not None}
    token = _current.set(current()._replace(**given))
    _binding.count_option_blocks(1)
    try:
        yield
    finally:
        _binding.count_option_blocks(-1)
        _current.reset(token)
