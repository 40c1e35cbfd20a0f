"""From the arguments of a convolution to the library's geometry and the output's shape.

The library judges the values. Here they are only put in order, in code that torch.compile traces.
"""

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

Shape = Sequence[int]
PerAxis = int | Sequence[int]
Padding = int | str | Sequence[int | Sequence[int]]

PADDING_MODES = ("zeros", "replicate", "reflect", "circular")
_ACTIVATIONS = (None, "relu", "leaky_relu", "silu", "gelu")


class Geometry(NamedTuple):
    """The fields of vox_problem for depth, height and width. 1D and 2D have leading unit axes."""

    stride: Sequence[int]
    dilation: Sequence[int]
    pad_before: Sequence[int]
    pad_after: Sequence[int]
    padding: Sequence[int]
    groups: int


def index_of(name: str, value: str | None, choices: Sequence[str | None]) -> int:
    if value not in choices:
        raise ValueError(f"{name}: {value!r} is none of {', '.join(map(repr, choices))}")
    return choices.index(value)


def activation_code(name: str | None) -> int:
    return index_of("activation", name, _ACTIVATIONS)


def padding_code(name: str) -> int:
    return index_of("padding_mode", name, PADDING_MODES)


def integer(name: str, value: Any) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name}: must be whole numbers, not {value!r}") from None
    if not 0 <= number < 2**31:
        raise ValueError(f"{name}: {number} is negative or too large")
    return number


def per_axis(name: str, value: Any, rank: int) -> list[Any]:
    values = list(value) if isinstance(value, (tuple, list)) else [value]
    if len(values) not in (1, rank):
        raise ValueError(f"{name}: needs one value or {rank}, not {len(values)}")
    return values * (rank // len(values))


def _integers(name: str, value: PerAxis, rank: int) -> tuple[int, ...]:
    return tuple(integer(name, item) for item in per_axis(name, value, rank))


def _spans(w: Shape, dilation: Sequence[int]) -> list[int]:
    """From each axis's first tap to its last."""
    return [(taps - 1) * step for taps, step in zip(w[2:], dilation[5 - len(w) :], strict=True)]


def _pad_pairs(padding: Padding, spans: list[int], stride: Sequence[int]) -> list[tuple[int, ...]]:
    if not isinstance(padding, str):
        return [_integers("padding", pair, 2) for pair in per_axis("padding", padding, len(spans))]
    if index_of("padding", padding, ("valid", "same")) == 0:
        return [(0, 0) for _ in spans]
    if any(step != 1 for step in stride):
        raise ValueError("padding: 'same' needs stride 1")
    return [(span // 2, span - span // 2) for span in spans]


def check_axes(x: Shape) -> None:
    if len(x) not in (3, 4, 5):
        raise ValueError(f"x: needs a batch, channels and 1 to 3 spatial axes, not {len(x)} axes")


def geometry_of(
    x: Shape,
    w: Shape,
    stride: PerAxis,
    padding: Padding,
    dilation: PerAxis,
    groups: int,
    padding_mode: str | Sequence[str] = "zeros",
) -> Geometry:
    check_axes(x)
    if len(w) != len(x):
        raise ValueError(f"w: needs {len(x)} axes as x has, not {len(w)}")
    rank, absent = len(x) - 2, 5 - len(x)
    strides = (1,) * absent + _integers("stride", stride, rank)
    dilations = (1,) * absent + _integers("dilation", dilation, rank)
    pairs = [(0, 0)] * absent + _pad_pairs(padding, _spans(w, dilations), strides)
    modes = ["zeros"] * absent + per_axis("padding_mode", padding_mode, rank)
    return Geometry(
        strides,
        dilations,
        tuple(pair[0] for pair in pairs),
        tuple(pair[1] for pair in pairs),
        tuple(padding_code(mode) for mode in modes),
        integer("groups", groups),
    )


def _axes(x: Shape, w: Shape, geometry: Geometry) -> list[tuple[int, int, int]]:
    """Each spatial axis's size, its stride, and its filter's span less its padding."""
    absent = 5 - len(x)
    return [
        (
            x[2 + axis],
            max(geometry.stride[absent + axis], 1),
            span - geometry.pad_before[absent + axis] - geometry.pad_after[absent + axis],
        )
        for axis, span in enumerate(_spans(w, geometry.dilation))
    ]


def forward_shape(x: Shape, w: Shape, geometry: Geometry) -> tuple[int, ...]:
    sizes = [(size - 1 - reach) // step + 1 for size, step, reach in _axes(x, w, geometry)]
    return (x[0], w[0], *[max(size, 0) for size in sizes])


def transposed(
    y: Shape, w: Shape, geometry: Geometry, output_padding: PerAxis
) -> tuple[Geometry, tuple[int, ...]]:
    """The geometry of the forward pass whose data gradient this is, and that pass's input shape."""
    absent = 5 - len(y)
    extras = _integers("output_padding", output_padding, len(y) - 2)
    shape, pad_after = [y[0], w[1] * geometry.groups], list(geometry.pad_after)
    for axis, (size, step, reach) in enumerate(_axes(y, w, geometry)):
        extra = extras[axis]
        if extra >= max(step, geometry.dilation[absent + axis]):
            raise ValueError("output_padding: must be less than the stride or the dilation")
        if extra >= step:  # The forward pass would otherwise have one more output than y.
            pad_after[absent + axis] -= extra
        shape.append((size - 1) * step + reach + 1 + extra)
        if shape[-1] < 1:
            raise ValueError("padding: leaves no output")
    return geometry._replace(pad_after=tuple(pad_after)), tuple(shape)


def is_channels_last(shape: Shape, strides: Sequence[int]) -> bool:
    """Whether the channels are adjacent in memory and the positions are not."""
    return strides[1] == 1 and any(size > 1 for size in shape[2:])


def has_channels_last(shape: Shape, strides: Sequence[int]) -> bool:
    """The same, where the order of a result depends on it."""
    return shape[1] > 1 and is_channels_last(shape, strides)


def dense_strides(shape: Shape, channels_last: bool) -> tuple[int, ...]:
    spatial = list(range(len(shape) - 1, 1, -1))
    strides, step = [0] * len(shape), 1
    for axis in [1, *spatial, 0] if channels_last else [*spatial, 1, 0]:
        strides[axis] = step
        step = step * max(shape[axis], 1)
    return tuple(strides)
