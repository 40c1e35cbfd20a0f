"""Filtering integers and complex numbers with kernels that take only floats.

A filtering is linear in each of its arrays. So each array is split into real parts, as the
coefficients of a polynomial: in i for complex numbers, and in a power of two for integers. The
filterings of all combinations of parts add up to the coefficients of the result.
"""

import functools
import itertools
import math
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import _options
from ._arrays import _is_instance, as_floats

RealFilter = Callable[..., Any]
"""From options, then x and the kernels as floats of one type and library, to a new array."""

_EXACT_BITS = 53  # A float64 holds every integer up to 2^53.


def _is_tensor(array: object) -> bool:
    return _is_instance(array, "torch", "Tensor")


def _is_masked(array: object) -> bool:
    if isinstance(array, (list, tuple)):
        is_flat = set(map(type, array)) <= {int, float, complex}
        return not is_flat and any(map(_is_masked, array))
    return isinstance(array, np.ma.MaskedArray) or (
        _is_instance(array, "torch.masked", "MaskedTensor")
    )


def _as_array(name: str, array: Any) -> Any:
    if type(array) is np.ndarray:
        return array
    if _is_masked(array):
        raise TypeError(f"{name}: is a masked array; fill it first")
    if _is_tensor(array) or _is_instance(array, "cupy", "ndarray"):
        return array
    result = np.asarray(array)
    # NumPy rounds a list that has integers of both int64's range and uint64's.
    if (
        result.dtype == float
        and result.max(initial=0) >= 2**63
        and all(isinstance(value, (int, np.integer)) for value in np.asarray(array, object).flat)
    ):
        raise OverflowError(f"{name}: holds integers past int64; pass an array of the type meant")
    return result


@functools.cache
def _numpy_type(dtype: Any) -> np.dtype[Any]:
    """PyTorch's types too. Those that NumPy lacks give one of their kind."""
    if isinstance(dtype, np.dtype):
        return dtype
    if dtype.is_floating_point or dtype.is_complex:
        return np.dtype(complex if dtype.is_complex else float)
    return np.dtype(str(dtype).removeprefix("torch."))


def _cast(array: Any, type_name: str) -> Any:
    if _is_tensor(array):
        return array.to(getattr(sys.modules["torch"], type_name))
    return array.astype(type_name, copy=False)


def _coefficients(
    real_filter: Callable[..., Any], polynomials: Sequence[Sequence[Any]]
) -> list[Any]:
    """Those of the result, the lowest first."""
    floats = iter(as_floats(*itertools.chain(*polynomials)))
    numbered = [[(power, next(floats)) for power in range(len(parts))] for parts in polynomials]
    sums: dict[int, Any] = {}
    for combination in itertools.product(*numbered):
        powers, parts = zip(*combination, strict=True)
        if sum(powers) in sums:
            sums[sum(powers)] += real_filter(*parts)
        else:
            sums[sum(powers)] = real_filter(*parts)
    return [sums[power] for power in range(len(sums))]


def _filter_complex(real_filter: RealFilter, arrays: Sequence[Any], conjugates: bool) -> Any:
    polynomials = [
        [a.real, -a.imag if conjugates and place else a.imag]
        if _numpy_type(a.dtype).kind == "c"
        else [a]
        for place, a in enumerate(arrays)
    ]
    parts = _coefficients(functools.partial(real_filter, _options.current()), polynomials)
    for power in reversed(range(2, len(parts))):
        parts[power - 2] -= parts[power]
    if _is_tensor(parts[0]):
        return sys.modules["torch"].complex(*parts[:2])
    result = parts[0].astype(np.result_type(parts[0].dtype, np.complex64))
    result.imag = parts[1]
    return result


def _extremes(floats: Any) -> tuple[int, int]:
    return (int(floats.min()), int(floats.max())) if math.prod(floats.shape) else (0, 0)


def _limb_width(bits: Sequence[int], terms: int) -> int:
    """The most bits in a part with which no sum is rounded, in whatever order it is taken."""
    for width in range(_EXACT_BITS, 0, -1):
        limbs = [math.ceil(count / width) for count in bits]
        products = terms * math.prod(limbs) // max(limbs)
        if products << sum(min(count, width) for count in bits) <= 2**_EXACT_BITS:
            return width
    raise OverflowError(f"kernels: {terms} terms are too many for an exact sum of integers")


def _limbs(array: Any, bits: int, width: int) -> list[Any]:
    """Digits in base 2^width, the lowest first. The highest has the sign."""
    is_signed, wrapped = _numpy_type(array.dtype).kind == "i", _cast(array, "int64")
    return [
        wrapped >> shift
        if is_signed and shift + width >= bits
        else wrapped >> shift & (1 << min(width, 64 - shift)) - 1
        for shift in range(0, bits, width)
    ]


def _filter_integers(real_filter: RealFilter, arrays: Sequence[Any]) -> Any:
    common = np.result_type(*(_numpy_type(array.dtype) for array in arrays))
    limits = np.iinfo(common if common.kind in "iu" else np.int64)  # uint64 with a signed type
    floats = [_cast(array, "float64") for array in arrays]
    bits = [min(max(1, *map(int.bit_length, _extremes(array))), 64) for array in floats]
    width = _limb_width(bits, math.prod(math.prod(array.shape) for array in arrays[1:]))
    polynomials = [
        [whole] if count <= width else _limbs(array, count, width)
        for array, whole, count in zip(arrays, floats, bits, strict=True)
    ]
    # Only a plain sum of products is exact. Transforms, which are not, are nonlocal.
    options = _options.current()
    options = options._replace(forbid=options.forbid | _options.attribute_bits("nonlocal"))
    *lower, rounded = _coefficients(functools.partial(real_filter, options), polynomials)
    # `wrapped` is exact modulo 2^64, and `rounded` is near enough to tell the multiple.
    wrapped = _cast(rounded, "int64")
    for digits in reversed(lower):
        wrapped <<= width
        wrapped += _cast(digits, "int64")
        rounded *= 2.0**width
        rounded += digits
    result = _cast(wrapped, limits.dtype.name)
    least, most = _extremes(rounded)
    if lower:
        fits = max(map(abs, _extremes(_cast(result, "float64") - rounded))) < 2 ** (limits.bits - 1)
    else:
        fits = limits.min <= least and most <= limits.max
    if fits:
        return result
    raise OverflowError(
        f"the result runs from {least:.17g} to {most:.17g}, which does not fit in "
        f"{limits.dtype.name}; convert x to a wider type"
    )


def filter_numbers(
    real_filter: RealFilter, x: Any, kernels: Sequence[Any], conjugates: bool
) -> Any:
    """What `real_filter` would give on any numbers, with the kernels conjugated if asked."""
    arrays = [_as_array("x", x), *(_as_array("kernel", kernel) for kernel in kernels)]
    kinds = {_numpy_type(array.dtype).kind for array in arrays}
    if "c" in kinds:
        return _filter_complex(real_filter, arrays, conjugates)
    if kinds <= set("biu") and kinds != {"b"}:
        return _filter_integers(real_filter, arrays)
    return real_filter(_options.current(), *as_floats(*arrays))
