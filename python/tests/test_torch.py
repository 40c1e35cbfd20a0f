"""voxdnn.torch.conv3d and conv_transpose3d."""

import pytest
import torch
from layers import assert_near, random_layer, with_gradients
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode

import voxdnn
from voxdnn.torch import conv3d

TOLERANCES = {torch.float32: 2e-6, torch.float16: 2**-10, torch.bfloat16: 2**-7}


def leaves(*shapes, device="cpu", dtype=torch.float64):
    return [torch.randn(shape, device=device, dtype=dtype, requires_grad=True) for shape in shapes]


@pytest.mark.parametrize("seed", range(24))
def test_f64_matches_pytorch(device, seed):
    layer = random_layer(seed)
    expected = with_gradients(layer.theirs, layer.leaves())
    assert_near(with_gradients(layer.ours, layer.leaves(device)), expected)


@pytest.mark.parametrize("dtype", TOLERANCES, ids=str)
@pytest.mark.parametrize("seed", range(4))
def test_each_type_matches_pytorch(device, dtype, seed):
    layer = random_layer(seed, most_channels=24)
    layer.tensors = [t.to(dtype) for t in layer.tensors]
    with torch.backends.cudnn.flags(allow_tf32=False):
        actual = with_gradients(layer.ours, layer.leaves(device, dtype))
    assert {t.dtype for t in actual} == {dtype}
    assert_near(actual, with_gradients(layer.theirs, layer.leaves()), TOLERANCES[dtype])


@pytest.mark.parametrize("seed", range(6))
def test_derivatives(seed):
    layer = random_layer(seed)
    assert torch.autograd.gradcheck(
        layer.ours, layer.leaves(), fast_mode=True, check_forward_ad=True
    )
    assert torch.autograd.gradgradcheck(layer.ours, layer.leaves(), fast_mode=True)


def test_per_sample_gradients():
    x, w = leaves((3, 2, 4, 4, 4), (2, 2, 3, 3, 3))

    def gradients(function):
        loss = torch.func.grad(lambda w, sample: function(sample, w).square().sum())
        return [torch.func.vmap(loss, (None, 0))(w, x)]

    assert_near(gradients(conv3d), gradients(functional.conv3d))


@pytest.mark.parametrize("output", [0, 1, 2], ids=["x", "w", "y"])
def test_opcheck(device, output):
    shapes = [(2, 4, 5, 4, 4), (6, 2, 3, 1, 1), (2, 6, 3, 4, 4)]
    x, w, y = leaves(*shapes, device=device)
    a, b = [(y, w), (x, y), (x, w)][output]
    bias = None if output == 1 else leaves(shapes[output][1], device=device)[0]
    geometry = [2, 1, 1], [1] * 3, [1, 0, 0], [1, 0, 0], [0] * 3, 2
    arguments = (a, b, bias, None, None, None, output, shapes[output], True, False, 0, 0.0, None)
    results = torch.library.opcheck(torch.ops.voxdnn.convolution.default, (*arguments, *geometry))
    assert set(results.values()) == {"SUCCESS"}


def fused(x, w, bias, scale, residual, frames, activation="silu"):
    extras = {"scale": scale, "residual": residual, "frames": frames, "activation": activation}
    return conv3d(x, w, bias, padding=((2, 0), 1, 1), padding_mode="replicate", **extras)


def unfused(x, w, bias, scale, residual, frames, activation="silu"):
    padded = functional.pad(torch.cat((frames, x), 2), (1, 1, 1, 1, 1, 0), "replicate")
    sums = functional.conv3d(padded, w) * scale.view(-1, 1, 1, 1) + bias.view(-1, 1, 1, 1)
    return getattr(functional, activation)(sums + residual)


FUSED_SHAPES = (1, 2, 3, 4, 4), (3, 2, 3, 3, 3), 3, 3, (1, 3, 3, 4, 4), (1, 2, 1, 4, 4)


@pytest.mark.parametrize("activation", ["relu", "leaky_relu", "silu", "gelu"])
def test_epilogue_and_frames(device, activation):
    tensors = leaves(*FUSED_SHAPES, device=device)
    expected = with_gradients(lambda *t: unfused(*t, activation), tensors)
    assert_near(with_gradients(lambda *t: fused(*t, activation), tensors), expected)
    with torch.no_grad():
        assert_near([fused(*tensors, activation)], expected[:1])


def test_fused_arguments_compile():
    tensors = leaves(*FUSED_SHAPES)
    compiled = torch.compile(fused, fullgraph=True, backend="aot_eager")
    assert_near(with_gradients(compiled, tensors), with_gradients(unfused, tensors))
    with torch.no_grad():
        assert_near([compiled(*tensors)], [unfused(*tensors)])


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last_3d], ids=str)
@pytest.mark.parametrize("channels", [1, 3])
def test_memory_format_is_kept(device, layout, channels):
    tensors = leaves((2, channels, 4, 4, 4), (4, channels, 3, 3, 3), dtype=torch.float32)
    x, w = (t.detach().to(device, memory_format=layout).requires_grad_() for t in tensors)
    assert all(t.is_contiguous(memory_format=layout) for t in with_gradients(conv3d, [x, w]))


def test_unbatched_empty_and_broadcast():
    x, w, bias = leaves((2, 2, 4, 4, 4), (3, 2, 2, 2, 2), 3)
    for view in (lambda x: x[0], lambda x: x[:0], lambda x: x[:, :1].expand_as(x)):

        def results(function, view=view):
            y = function(view(x), w, bias, padding="same")
            return [y, *torch.autograd.grad(y.sum(), (x, w, bias))]

        assert_near(results(conv3d), results(functional.conv3d))


def test_autocast(device):
    tensors = leaves((2, 8, 4, 4, 4), (8, 8, 3, 3, 3), 8, device=device, dtype=torch.float32)
    with torch.autocast(device, torch.bfloat16):
        actual = with_gradients(conv3d, tensors)
    assert [t.dtype for t in actual] == [torch.bfloat16, *[torch.float32] * 3]
    assert_near(actual, with_gradients(functional.conv3d, tensors), 2**-6)


class Subclass(torch.Tensor):
    pass


@pytest.mark.parametrize("kind", [torch.Tensor, Subclass])
def test_backward_keeps_the_forward_options(kind):
    x, w = leaves((1, 8, 6, 6, 6), (8, 8, 3, 3, 3))
    y = conv3d(x.as_subclass(kind), w)
    with voxdnn.options(policy="misspelt"):
        y.sum().backward()
    assert_near([w.grad], torch.autograd.grad(functional.conv3d(x, w).sum(), w))


def test_nested_tangents():
    x, w = (t.detach() for t in leaves((1, 2, 3, 3, 3), (3, 2, 2, 2, 2)))

    def along_w(x):
        return torch.func.jvp(lambda w: conv3d(x, w), (w,), (w,))[1]

    assert_near([torch.func.jvp(along_w, (x,), (x,))[1]], [functional.conv3d(x, w)])


def test_fused_arguments_on_pytorchs_function():
    tensors = leaves(*FUSED_SHAPES)
    x, w = leaves((1, 2, 3, 3, 3), (2, 3, 3, 3, 3))

    def results():
        cropped = voxdnn.torch.conv_transpose3d(x, w, None, 2, ((0, 2), 1, 0), 1, activation="relu")
        return [cropped, *with_gradients(fused, tensors)]

    with FlopCounterMode(display=False) as counter:
        watched = results()
    assert torch.ops.aten.convolution in counter.get_flop_counts()["Global"]
    assert_near(watched, results())


def test_fused_arguments_have_tangents():
    tensors = tuple(t.detach() for t in leaves(*FUSED_SHAPES))
    assert_near(*(torch.func.jvp(function, tensors, tensors) for function in (fused, unfused)))


@pytest.mark.parametrize("where", ["cpu", "meta"])
@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"input": (1, 3, 4, 4, 4)}, "channels"),
        ({"input": (1, 2, 2, 4, 4)}, "filter"),
        ({"bias": (4,)}, "bias"),
        ({"residual": (1, 3, 1, 1, 1)}, "residual"),
        ({"groups": 2}, "groups"),
        ({"stride": 0}, "stride"),
        ({"padding": 4, "padding_mode": "reflect"}, "too wide"),
        ({"padding": 5, "padding_mode": "circular"}, "too wide"),
    ],
)
def test_refusals_are_of_both_types(where, changes, words):
    arguments = {"input": (1, 2, 4, 4, 4), "weight": (3, 2, 3, 3, 3)} | changes
    for name, value in arguments.items():
        arguments[name] = torch.zeros(value, device=where) if isinstance(value, tuple) else value
    with pytest.raises(ValueError, match=words) as caught:
        conv3d(**arguments)
    assert isinstance(caught.value, RuntimeError)


def test_bad_arguments():
    x, w = leaves((1, 2, 4, 4, 4), (3, 2, 3, 3, 3))
    with pytest.raises(TypeError, match="one type of float"):
        conv3d(x.float(), w)
    with pytest.raises(ValueError, match="input: needs 4 or 5 axes"):
        conv3d(x[0, 0], w)
    with pytest.raises(ValueError, match="channels"):
        conv3d(x[:, :1], w)
    with pytest.raises(ValueError, match="output_padding"):
        voxdnn.torch.conv_transpose3d(x, w.transpose(0, 1), output_padding=1)


@pytest.mark.gpu
def test_f32_follows_the_tf32_switch():
    x, w = leaves((2, 128, 8, 16, 16), (128, 128, 3, 3, 3), device="cuda", dtype=torch.float32)
    expected = [functional.conv3d(x.double(), w.double())]
    with torch.backends.cudnn.flags(allow_tf32=True):
        assert_near([conv3d(x, w)], expected, 2**-10)
        assert_near([conv3d(x, w, strict_f32=True)], expected, 1e-5)
    with torch.backends.cudnn.flags(allow_tf32=False):
        assert_near([conv3d(x, w)], expected, 1e-5)


@pytest.mark.gpu
@pytest.mark.parametrize("channels", [32, 128, 256])
def test_tf32_is_as_accurate_as_pytorchs(channels, record_property):
    shapes = (2, channels, 16, 32, 32), (channels, channels, 3, 3, 3)
    x, w = leaves(*shapes, device="cuda", dtype=torch.float32)
    expected = functional.conv3d(x.double(), w.double())
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=True):
        ours, theirs = ((f(x, w) - expected).std().item() for f in (conv3d, functional.conv3d))
    record_property("error over PyTorch's", ours / theirs)
    assert ours <= 1.05 * theirs


@pytest.mark.gpu
@pytest.mark.parametrize("policy", ["auto", "cudnn_graph,auto"])
def test_cuda_graph(policy):
    shapes = (2, 32, 8, 16, 16), (32, 32, 3, 3, 3)
    tensors = leaves(*shapes, device="cuda", dtype=torch.bfloat16)
    graph = torch.cuda.CUDAGraph()
    with voxdnn.options(policy=policy):
        with torch.cuda.graph(graph):
            captured = [t.detach() for t in with_gradients(conv3d, tensors)]
        tensors[0].detach().normal_()
        graph.replay()
        assert_near(captured, with_gradients(conv3d, tensors), 0)
