"""Approximate multipliers: tables through which every product of a convolution can go."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from . import _binding

_EXACT, _MITCHELL, _MINIMALLY_BIASED = range(3)  # vox_multiplier_design


@dataclass(frozen=True)
class Multiplier:
    """A table of products in ApproxTrain's format, made by one of the class methods.

    Equal tables compare equal. Pickling keeps the table itself.
    """

    name: str
    """Its name in problem strings."""
    bits: int
    """The mantissa bits of each operand that it looks at, from 1 to 7."""

    @classmethod
    def exact(cls, bits: int = 7) -> "Multiplier":
        """The true product of the truncated operands, truncated."""
        return cls(*_binding.generate_multiplier(_EXACT, bits))

    @classmethod
    def mitchell(cls, bits: int = 7) -> "Multiplier":
        """Adds the operands' approximate logarithms."""
        return cls(*_binding.generate_multiplier(_MITCHELL, bits))

    @classmethod
    def minimally_biased(cls, bits: int = 7) -> "Multiplier":
        """Mitchell's, with a constant that offsets its error."""
        return cls(*_binding.generate_multiplier(_MINIMALLY_BIASED, bits))

    @classmethod
    def from_function(cls, product: Callable[[float, float], float], bits: int = 7) -> "Multiplier":
        """Tabulates `product` on operands in [1, 2). Its results must lie in [1, 4)."""
        return cls(*_binding.tabulate_multiplier(product, bits))

    @classmethod
    def from_bytes(cls, contents: bytes) -> "Multiplier":
        """From the contents of a table file."""
        return cls(*_binding.read_multiplier(contents))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Multiplier":
        """Reads ApproxTrain's table of 4^bits bytes, or its older one of 128x128 words."""
        return cls(*_binding.load_multiplier(os.fsencode(path)))

    def to_bytes(self) -> bytes:
        """ApproxTrain's 4^bits bytes."""
        return _binding.multiplier_bytes(self.name)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes them to a file. ApproxTrain wants its name to end in `_BITS.bin`."""
        Path(path).write_bytes(self.to_bytes())

    def __call__(self, a: float, b: float) -> float:
        """One product of two f32 values, as a convolution computes it."""
        return _binding.multiply(self.name, a, b)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_bytes, (self.to_bytes(),)


def name_of(multiplier: Multiplier | None) -> str | None:
    if multiplier is None:
        return None
    if not isinstance(multiplier, Multiplier):
        raise TypeError(f"multiplier: must be a voxdnn.Multiplier, not {type(multiplier).__name__}")
    return multiplier.name


def swapped(name: str) -> str:
    """The name of the table that gives for (a, b) what this one gives for (b, a)."""
    table = np.frombuffer(_binding.multiplier_bytes(name), np.uint8)
    return Multiplier.from_bytes(table.reshape(math.isqrt(table.size), -1).T.tobytes()).name
