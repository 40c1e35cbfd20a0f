"""Normalisation of NumPy, CuPy and PyTorch arrays."""

from typing import Any

from . import _geometry
from ._arrays import Host
from ._geometry import Shape
from ._planning import BIAS, RESIDUAL, SCALE, Normalisation, X, Y

_KINDS = ("batch", "instance", "group", "channel", "rms")
BATCH, INSTANCE, GROUP, CHANNEL, RMS = range(5)  # vox_norm_kind


def task_of(
    x: Shape, kind: str, groups: int, eps: float, activation: str | None, slope: float
) -> Normalisation:
    """The library judges the values."""
    _geometry.check_axes(x)
    return Normalisation(
        _geometry.index_of("kind", kind, _KINDS),
        _geometry.integer("groups", groups),
        float(eps),
        _geometry.activation_code(activation),
        float(slope),
    )


def statistics_shape(task: Normalisation, x: Shape) -> tuple[int, ...]:
    if task.kind in (CHANNEL, RMS):
        return (x[0], 1, *x[2:])
    return (x[1],) if task.kind == BATCH else (x[0], task.groups if task.kind == GROUP else x[1])


def norm(
    x: Any,
    kind: str,
    weight: Any = None,
    bias: Any = None,
    *,
    groups: int = 1,
    eps: float = 1e-5,
    residual: Any = None,
    activation: str | None = None,
    slope: float = 0.01,
) -> Any:
    """`activation((x - mean) / sqrt(variance + eps) * weight + bias + residual)`, rounded once.

    The result is an array of x's library, device, type and channel order. On a GPU the work is
    queued on that library's current stream.

    Args:
        x: [batch, channels, 1 to 3 spatial axes], with any strides.
        kind: Which elements share a mean and a variance. "batch": a channel, in all samples.
            "instance": a channel of one sample. "group": one of `groups` groups of channels of one
            sample. "channel": the channels of one position. "rms": the same, with a mean of zero.
        weight: One value for each channel, as is `bias`.
        residual: An array of x's shape and type.
        activation: "relu", "leaky_relu" (with `slope`), "silu" or "gelu".
    """
    host = Host(x)
    x = host.view("x", x)
    task = task_of(x.shape, kind, groups, eps, activation, slope)
    output = host.empty_like(x, x.shape)
    by_role = {X: x, Y: host.view("output", output)}
    extras = (SCALE, "weight", weight), (BIAS, "bias", bias), (RESIDUAL, "residual", residual)
    by_role |= {role: host.view(name, array) for role, name, array in extras if array is not None}
    host.run(task, by_role)
    return output
