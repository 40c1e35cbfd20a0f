"""voxdnn.norm and voxdnn.torch.norm against PyTorch in f64."""

import numpy as np
import pytest
import torch
from routes import assert_alike
from torch.nn import functional

import voxdnn
import voxdnn.torch

KINDS = ("batch", "instance", "group", "channel", "rms")
ACTIVATIONS = {
    None: lambda y: y,
    "relu": functional.relu,
    "leaky_relu": lambda y: functional.leaky_relu(y, 0.2),
    "silu": functional.silu,
    "gelu": functional.gelu,
}
TOLERANCES = {
    torch.float64: 1e-12,
    torch.float32: 1e-5,
    torch.bfloat16: 2**-7,
    torch.float16: 2**-10,
}
each_kind = pytest.mark.parametrize("kind", KINDS)


def settings(kind, activation=None):
    return {"groups": 3 if kind == "group" else 1, "activation": activation, "slope": 0.2}


def ours(kind, activation, x, weight=None, bias=None, residual=None):
    return voxdnn.torch.norm(x, kind, weight, bias, residual=residual, **settings(kind, activation))


def pytorchs(kind, activation, x, weight=None, bias=None, residual=None):
    if kind in ("channel", "rms"):
        function = functional.layer_norm if kind == "channel" else functional.rms_norm
        y = function(x.movedim(1, -1), x.shape[1:2], eps=1e-5).movedim(-1, 1)
    elif kind == "batch":
        y = functional.batch_norm(x, None, None, training=True)
    else:
        y = functional.group_norm(x.contiguous(), 3 if kind == "group" else x.shape[1])
    shape = (-1, *[1] * (x.dim() - 2))
    y = y if weight is None else y * weight.view(shape)
    y = y if bias is None else y + bias.view(shape)
    return ACTIVATIONS[activation](y if residual is None else y + residual)


def operands(device, dtype, sizes=(3, 4, 5), channels_last=False):
    """x, weight, bias and residual."""
    x, residual = (torch.randn(2, 6, *sizes, device=device, dtype=dtype) for _ in range(2))
    x = x.movedim(1, -1).contiguous().movedim(-1, 1) if channels_last else x
    return [x, *(torch.randn(6, device=device, dtype=dtype) for _ in range(2)), residual]


def with_gradients(function, kind, activation, tensors, dy):
    tensors = [tensor.detach().requires_grad_() for tensor in tensors]
    y = function(kind, activation, *tensors)
    return [y, *torch.autograd.grad(y, tensors, dy.to(y.dtype))]


def assert_matches(kind, activation, tensors, tolerance, function=ours):
    dy = torch.randn_like(tensors[0])
    actual = with_gradients(function, kind, activation, tensors, dy)
    expected = with_gradients(pytorchs, kind, activation, [t.double() for t in tensors], dy)
    assert (actual[0].dtype, actual[0].stride()) == (tensors[0].dtype, tensors[0].stride())
    assert_alike(
        [t.double().contiguous() for t in actual], [t.contiguous() for t in expected], tolerance
    )


@each_kind
@pytest.mark.parametrize("dtype", TOLERANCES, ids=str)
@pytest.mark.parametrize("channels_last", [False, True])
def test_results_and_gradients(device, kind, dtype, channels_last):
    for activation in ACTIVATIONS:
        assert_matches(
            kind, activation, operands(device, dtype, (3, 4, 5), channels_last), TOLERANCES[dtype]
        )
    for count, sizes in enumerate([(37,), (5, 7), (2, 1, 9)], 1):
        assert_matches(
            kind, None, operands(device, dtype, sizes, channels_last)[:count], TOLERANCES[dtype]
        )


@each_kind
def test_a_mean_far_above_the_spread(device, kind):
    """The f32 mean that the backward pass reads is itself rounded, by up to 3e-5."""
    x, *others = operands(device, torch.float32, (12, 12, 12))
    assert_matches(kind, "silu", [x + 1000, *others], 3e-4)


@each_kind
def test_gradcheck(device, kind):
    tensors = [tensor.requires_grad_() for tensor in operands(device, torch.float64, (2, 3))]
    assert torch.autograd.gradcheck(lambda *t: ours(kind, "gelu", *t), tensors, fast_mode=True)


@each_kind
def test_arrays_with_any_strides(kind):
    x, weight, bias, residual = operands("cpu", torch.float64)
    expected = pytorchs(kind, "silu", x.flip(2)[..., ::2], weight, bias, residual[..., :1])
    x, residual = (
        x.numpy()[:, :, ::-1, :, ::2],
        np.broadcast_to(residual.numpy()[..., :1], expected.shape),
    )
    y = voxdnn.norm(x, kind, weight.numpy(), bias, residual=residual, **settings(kind, "silu"))
    np.testing.assert_allclose(y, expected, atol=1e-12)


def test_f32_parameters_beside_16_bits(device):
    x, _, _, residual = operands(device, torch.bfloat16)
    assert_matches("group", "relu", [x, *operands(device, torch.float32)[1:3], residual], 2**-7)


def test_compiled_whole_with_dynamic_sizes(device):
    compiled = torch.compile(ours, backend="aot_eager", fullgraph=True, dynamic=True)
    for sizes in ((3, 4, 5), (4, 7, 3)):
        assert_matches(
            "group", "silu", operands(device, torch.float32, sizes, True), 1e-5, compiled
        )


@pytest.mark.parametrize("function", [voxdnn.norm, voxdnn.torch.norm])
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"kind": "layer"}, "kind: 'layer' is none of"),
        ({"groups": 4}, "groups: 4 does not divide"),
        ({"kind": "rms", "groups": 2}, "groups: needs a group norm"),
        ({"eps": -1}, "eps"),
        ({"x": torch.ones(2, 6)}, "x: needs a batch"),
        ({"x": torch.ones(2, 6, 3, dtype=torch.int32)}, "x: must hold"),
        ({"weight": torch.ones(5)}, "scale: sizes"),
        ({"bias": torch.ones(6, 1)}, "bias: has 2 axes"),
        ({"bias": [1.0] * 6}, "bias: must be a"),
        ({"residual": torch.ones(2, 6, 3).half()}, "residual: dtype"),
        ({"activation": "tanh"}, "activation"),
    ],
)
def test_bad_input(function, changes, message):
    with pytest.raises((ValueError, TypeError), match=message):
        function(**{"x": torch.ones(2, 6, 3), "kind": "group", **changes})


def test_other_derivatives_are_refused():
    x = torch.randn(2, 6, 3, requires_grad=True)
    (dx,) = torch.autograd.grad(ours("rms", None, x).sum(), x, create_graph=True)
    with pytest.raises(RuntimeError, match="no autograd formula"):
        dx.sum().backward()
    with pytest.raises(NotImplementedError, match="forward-mode"):
        torch.func.jvp(lambda x: ours("rms", None, x), (x,), (x,))
