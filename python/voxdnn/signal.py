"""Filtering NumPy, CuPy and PyTorch arrays along chosen axes, with SciPy's results."""

import functools
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

from . import _binding, _geometry, _options
from ._arrays import Host, View
from ._devices import handle
from ._geometry import index_of
from ._numbers import RealFilter, filter_numbers
from ._planning import alignment_of

__all__ = ["convolve", "convolve_separable", "correlate", "correlate_separable"]

Axes = int | Sequence[int] | None
_Array = tuple[int, tuple[int, ...], tuple[int, ...]]  # alignment, sizes and strides

_CORRELATE, _CONVOLVE = range(2)  # vox_mode
_MODES = ("full", "valid", "same", "same_late")  # vox_signal_extent


class _Filtering(NamedTuple):
    """The fields of vox_signal, without y."""

    dtype: int
    flip: int
    extent: int
    axes: tuple[int, ...]
    padding: int
    separable: bool
    x: _Array
    kernels: tuple[_Array, ...]


def _described(view: View) -> _Array:
    return alignment_of(view.address), view.shape, view.strides


@functools.lru_cache(maxsize=1024)
def _plan(
    device: str, filtering: _Filtering, y: _Array, options: _options.Options
) -> tuple["_binding.SignalPlan", int]:
    return _binding.make_signal_plan(handle(device), filtering, y, options)


def _run(
    host: Host,
    options: _options.Options,
    x: View,
    kernels: Sequence[View],
    axes: Sequence[int],
    flip: int,
    mode: str,
    padding_mode: str,
    separable: bool,
) -> Any:
    filtering = _Filtering(
        x.dtype,
        flip,
        index_of("mode", mode, _MODES),
        tuple(axes),
        _geometry.padding_code(padding_mode),
        separable,
        _described(x),
        tuple(map(_described, kernels)),
    )
    order = sorted(range(len(x.shape)), key=lambda axis: -abs(x.strides[axis]))
    output = host.empty(_binding.signal_shape(filtering), x.dtype, order)
    y = host.view("output", output)
    plan, size = _plan(host.device, filtering, _described(y), options)
    workspace, _owner = host.workspace(size)
    addresses = (view.address for view in (x, y, *kernels))
    _binding.run_signal(plan, workspace, host.stream, *addresses)
    return output


def _axis_numbers(axes: Axes, rank: int) -> list[int]:
    if axes is None:
        return list(range(rank))
    try:
        listed: Any = list(axes) if hasattr(axes, "__len__") else [axes]  # type: ignore[arg-type]
        numbers = [operator.index(axis) for axis in listed]
    except TypeError:
        raise TypeError(f"axes: must be whole numbers, not {axes!r}") from None
    if not numbers or not all(-rank <= axis < rank for axis in numbers):
        raise ValueError(f"axes: needs one or more of the {rank} axes of x, not {axes!r}")
    numbers = [axis % rank for axis in numbers]
    if len(set(numbers)) < len(numbers):
        raise ValueError(f"axes: {axes!r} lists an axis twice")
    return numbers


def _must_swap(x: View, kernel: View, axes: Sequence[int]) -> bool:
    """Whether x slides within the kernel, for the valid part."""
    if all(x.shape[axis] >= kernel.shape[axis] for axis in axes):
        return False
    if all(x.shape[axis] <= kernel.shape[axis] for axis in axes):
        return True
    raise ValueError(
        f"kernel: for the valid part, one of {x.shape} and {kernel.shape} must be at least as "
        "large as the other along every filtered axis"
    )


def _filter(
    mode: str,
    axes: Axes,
    padding_mode: str,
    flip: int,
    options: _options.Options,
    x: Any,
    kernel: Any,
) -> Any:
    host = Host(x)
    x, kernel = host.view("x", x), host.view("kernel", kernel)
    rank = len(x.shape)
    if len(kernel.shape) != rank:
        raise ValueError(f"kernel: needs {rank} axes as x has, not {len(kernel.shape)}")
    listed = _axis_numbers(axes, rank)
    if mode == "valid":
        # fftconvolve broadcasts along a listed axis of size 1.
        judged = [a for a in listed if axes is None or 1 not in (x.shape[a], kernel.shape[a])]
        if flip == _CORRELATE and any(x.shape[a] < kernel.shape[a] for a in listed):
            kernel, flip = functools.reduce(View.flipped, listed, kernel), _CONVOLVE
        if _must_swap(x, kernel, judged):
            x, kernel = kernel, x
        listed = judged
    elif mode != "full":
        for axis in set(range(rank)).difference(listed):
            if x.shape[axis] == 1 and kernel.shape[axis] > 1:  # SciPy keeps x's shape here too.
                kernel = kernel.at(axis, (kernel.shape[axis] - 1) // 2)
    sliding = [axis for axis in listed if kernel.shape[axis] != 1]
    kernel = kernel.permuted([*sliding, *(axis for axis in range(rank) if axis not in sliding)])
    return _run(host, options, x, [kernel], sliding, flip, mode, padding_mode, separable=False)


def _filter_separably(
    mode: str,
    axes: Axes,
    padding_mode: str,
    flip: int,
    options: _options.Options,
    x: Any,
    *kernels: Any,
) -> Any:
    host = Host(x)
    x = host.view("x", x)
    listed = _axis_numbers(axes, len(x.shape))
    if len(kernels) != len(listed) or not 1 <= len(kernels) <= 3:
        raise ValueError(
            f"kernels: needs one for each of 1 to 3 axes, but has {len(kernels)} for {len(listed)}"
        )
    views = [host.view("kernels", kernel) for kernel in kernels]
    return _run(host, options, x, views, listed, flip, mode, padding_mode, separable=True)


def _apply(form: RealFilter, x: Any, kernels: Sequence[Any], *settings: Any) -> Any:
    """The settings are the mode, the axes, the padding mode and the flip."""
    real_filter = functools.partial(form, *settings)
    return filter_numbers(real_filter, x, kernels, conjugates=settings[-1] == _CORRELATE)


def convolve(
    x: Any, kernel: Any, mode: str = "full", axes: Axes = None, *, padding_mode: str = "zeros"
) -> Any:
    """`scipy.signal.convolve`, with `axes` as `fftconvolve` takes them.

    The result has the library, device and memory order of `x`, and the arrays' common type.
    Integers are exact, and raise OverflowError if the result does not fit. Booleans alone are
    counted in float64.

    Args:
        x: Up to 8 axes, with any strides.
        kernel: As many axes. It may be longer than 1 along at most three of `axes`.
        mode: "full", "valid", "same", or "same_late": ArrayFire's "same", which starts one later
            where the kernel's length is even.
        axes: Those to filter; all by default. Along the others, the two arrays broadcast.
        padding_mode: What lies outside `x`: "zeros", "replicate", "reflect" or "circular".
    """
    return _apply(_filter, x, [kernel], mode, axes, padding_mode, _CONVOLVE)


def correlate(
    x: Any, kernel: Any, mode: str = "full", axes: Axes = None, *, padding_mode: str = "zeros"
) -> Any:
    """`scipy.signal.correlate`: `convolve` with the kernel reversed and conjugated."""
    return _apply(_filter, x, [kernel], mode, axes, padding_mode, _CORRELATE)


def convolve_separable(
    x: Any,
    kernels: Sequence[Any],
    mode: str = "full",
    axes: Axes = None,
    *,
    padding_mode: str = "zeros",
) -> Any:
    """`convolve` with the outer product of 1D `kernels`, one for each of `axes`, taken in turn."""
    return _apply(_filter_separably, x, kernels, mode, axes, padding_mode, _CONVOLVE)


def correlate_separable(
    x: Any,
    kernels: Sequence[Any],
    mode: str = "full",
    axes: Axes = None,
    *,
    padding_mode: str = "zeros",
) -> Any:
    """`convolve_separable` with each kernel reversed and conjugated."""
    return _apply(_filter_separably, x, kernels, mode, axes, padding_mode, _CORRELATE)
