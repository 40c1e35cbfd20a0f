"""Convolution of NumPy, CuPy and PyTorch arrays."""

from collections.abc import Sequence
from typing import Any

from . import _geometry
from ._arrays import Host, View
from ._geometry import Padding, PerAxis, Shape
from ._multiplier import Multiplier, name_of
from ._planning import BIAS, FRAMES, RESIDUAL, ROLE_NAMES, SCALE, Task, W, X, Y


def _execute(host: Host, task: Task, x: View, w: View, shape: Shape, extras: dict[int, Any]) -> Any:
    if w.dtype != x.dtype:
        raise TypeError("w: must have the type of x")
    output = host.empty_like(x, shape)
    by_role = {X if task.output == Y else Y: x, W: w, task.output: host.view("output", output)}
    for role, array in extras.items():
        if array is not None:
            by_role[role] = host.view(ROLE_NAMES[role], array)
    host.run(task, by_role)
    return output


def conv(
    x: Any,
    w: Any,
    bias: Any = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    *,
    padding_mode: str | Sequence[str] = "zeros",
    scale: Any = None,
    residual: Any = None,
    activation: str | None = None,
    slope: float = 0.01,
    frames: Any = None,
    multiplier: Multiplier | None = None,
) -> Any:
    """`activation(correlation(x, w) * scale + bias + residual)`, rounded once.

    The result is an array of x's library, device, type and channel order. On a GPU the work is
    queued on that library's current stream.

    Args:
        x: [batch, channels, 1 to 3 spatial axes], with any strides.
        w: [output channels, channels / groups, the same spatial axes].
        bias: One value for each output channel, as is `scale`.
        padding: A number, a number or (before, after) for each axis, "same" or "valid".
        padding_mode: "zeros", "replicate", "reflect" or "circular", or one for each axis.
        residual: An array of the result's shape.
        activation: "relu", "leaky_relu" (with `slope`), "silu" or "gelu".
        frames: In 3D, the planes that precede x in depth. They take the place of as many planes
            of the padding before it.
        multiplier: Take every product from its table. float32 only.
    """
    host = Host(x)
    x, w = host.view("x", x), host.view("w", w)
    geometry = _geometry.geometry_of(
        x.shape, w.shape, stride, padding, dilation, groups, padding_mode
    )
    shape = _geometry.forward_shape(x.shape, w.shape, geometry)
    task = Task(Y, geometry, _geometry.activation_code(activation), slope, name_of(multiplier))
    extras = {BIAS: bias, SCALE: scale, RESIDUAL: residual, FRAMES: frames}
    return _execute(host, task, x, w, shape, extras)


def conv_transpose(
    x: Any,
    w: Any,
    bias: Any = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    output_padding: PerAxis = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    *,
    scale: Any = None,
    residual: Any = None,
    activation: str | None = None,
    slope: float = 0.01,
    multiplier: Multiplier | None = None,
) -> Any:
    """The transposed convolution, with the other arguments and the result of `conv`.

    Args:
        w: [channels, output channels / groups, spatial axes].
        output_padding: Positions added at the end of each axis of the result.
    """
    host = Host(x)
    x, w = host.view("x", x), host.view("w", w)
    geometry = _geometry.geometry_of(x.shape, w.shape, stride, padding, dilation, groups)
    geometry, shape = _geometry.transposed(x.shape, w.shape, geometry, output_padding)
    task = Task(X, geometry, _geometry.activation_code(activation), slope, name_of(multiplier))
    return _execute(host, task, x, w, shape, {BIAS: bias, SCALE: scale, RESIDUAL: residual})
