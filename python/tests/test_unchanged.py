"""A model does on voxdnn whatever it does without. Nothing here depends on how it gets there."""

import functools
import io
import itertools
import pickle

import pytest
import torch
from routes import assert_alike, assert_reaches_voxdnn, assert_unchanged, error_of
from torch import func, nn
from torch._dynamo.utils import counters
from torch.autograd import forward_ad
from torch.autograd import functional as derivatives
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional
from torch.testing._internal.two_tensor import TwoTensor
from torch.utils import checkpoint
from torch.utils.flop_counter import FlopCounterMode

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
LAST = torch.channels_last_3d


class Standardised(nn.Conv3d):
    def forward(self, x):
        return functional.conv3d(x, self.weight - self.weight.mean(), self.bias, padding=1)


LAYERS = {
    "plain": lambda c=3: nn.Conv3d(c, 4, 3, padding=1),
    "transposed": lambda c=3: nn.ConvTranspose3d(c, 4, 2, stride=2),
    "reflect": lambda c=3: nn.Conv3d(c, 4, 3, padding=1, padding_mode="reflect"),
    "subclass": lambda c=3: Standardised(c, 4, 3),
}


@pytest.fixture(params=LAYERS)
def layer(request, device):
    return LAYERS[request.param]().to(device)


@pytest.fixture
def x(device):
    return torch.randn(2, 3, 2, 3, 4, device=device)


def step(model, x):
    y = model(x.requires_grad_())
    y.square().sum().backward()
    return y, x.grad, [parameter.grad for parameter in model.parameters()]


def loss_of(model):
    """As a function of the input and the weight."""
    return lambda x, w: func.functional_call(model, {"weight": w}, x).square().sum()


def tangent_of(function):
    return lambda x: func.jvp(function, (x,), (x,))[1]


def exported(model, x):
    return torch.export.export(model, (x,)).module()


def reloaded(module):
    file = io.BytesIO()
    torch.jit.save(module, file)
    return torch.jit.load(io.BytesIO(file.getvalue()))


def nested_tangent(model, x):
    w = model.weight.detach()
    return tangent_of(lambda x: tangent_of(lambda w: loss_of(model)(x, w))(w))(x)


def second_jacobian(outer, inner):
    def program(model, x):
        def loss(gains):
            return loss_of(model)(x * gains[0], model.weight.detach() * gains[1])

        return outer(inner(loss))(x.new_tensor([1.0, 2.0])).contiguous()

    return program


def tangent_of_gradient(model, x):
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(x.requires_grad_(), x.detach().cos())
        gradient = torch.autograd.grad(model(dual).square().sum(), model.weight)[0]
        return forward_ad.unpack_dual(gradient).tangent


def zero_gradient(model, x):
    model(x).sgn().sum().backward()
    return model.weight.grad


def second_derivative_of_l1(model, x):
    y = model(x.requires_grad_())
    (slope,) = torch.autograd.grad(functional.l1_loss(y, y.detach() + 1), x, create_graph=True)
    slope.square().sum().backward()
    return model.weight.grad


class Stop(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: x.clone())
    backward = staticmethod(lambda ctx, gradient: None)


def absent_gradient(model, x):
    Stop.apply(model(x)).sum().backward()
    return model.weight.grad


def profiled(model, x):
    with torch.profiler.profile(record_shapes=True, profile_memory=True, with_flops=True):
        return step(model, x)


def with_a_default_device(model, x):
    with torch.device("meta"):
        return step(model, x)


def compiled(function, backend="aot_eager"):
    return torch.compile(function, backend=backend, fullgraph=True)


ON_VOXDNN = {
    "step": step,
    "unbatched": lambda m, x: step(m, x[0]),
    "empty batch": lambda m, x: step(m, x[:0]),
    "negated view": lambda m, x: m(torch._neg_view(x)),
    "default device": with_a_default_device,
    "profiler": profiled,
    "zero gradient": zero_gradient,
    "absent gradient": absent_gradient,
    "second derivative of l1": second_derivative_of_l1,
    "compiled jvp": lambda m, x: compiled(tangent_of(m))(x),
    "compiled grad": lambda m, x: compiled(func.grad(loss_of(m)))(x, m.weight.detach()),
    "compiled vmap": lambda m, x: compiled(func.vmap(lambda x: m(x)))(x),
    "exported jvp": lambda m, x: tangent_of(exported(m, x))(x),
    "exported grad": lambda m, x: func.grad(lambda x, m: m(x).square().sum())(x, exported(m, x)),
    "nested jvp": nested_tangent,
    "jacfwd of jacfwd": second_jacobian(func.jacfwd, func.jacfwd),
    "jacfwd of jacrev": second_jacobian(func.jacfwd, func.jacrev),
    "jacrev of jacfwd": second_jacobian(func.jacrev, func.jacfwd),
    "tangent of a gradient": tangent_of_gradient,
    "vectorised jacobian": lambda m, x: derivatives.jacobian(
        lambda x: m(x).sum((0, 2, 3, 4)), x, vectorize=True
    ),
    "functionalize": lambda m, x: func.functionalize(m)(x),
}
ANYWHERE = {
    "vmap of nothing": lambda m, x: func.vmap(m)(x[:0, None]),
    "trace": lambda m, x: step(reloaded(torch.jit.trace(m, x[:1])), x),
    "script": lambda m, x: step(reloaded(torch.jit.script(nn.Sequential(m))), x),
    "symbolic_trace": lambda m, x: step(torch.fx.symbolic_trace(nn.Sequential(m)), x),
    "symbolic_trace of the layer": lambda m, x: torch.fx.symbolic_trace(m)(x),
    "make_fx": lambda m, x: make_fx(m)(x)(x + 1),
    "linearize": lambda m, x: func.linearize(m.requires_grad_(False), x)[1](x),
    "complex": lambda m, x: m.to(torch.complex64)(x * (1 + 2j)),
    "dispatch subclass": lambda m, x: m(TwoTensor(x, 2 * x)).b,
}


@pytest.mark.parametrize("name", ON_VOXDNN | ANYWHERE)
def test_program(route, layer, x, name):
    program = (ON_VOXDNN | ANYWHERE)[name]
    if name == "symbolic_trace of the layer" and isinstance(layer, nn.ConvTranspose3d):
        program = lambda m, x: torch.fx.symbolic_trace(m, {"output_size": None})(x, None)  # noqa: E731
    assert_unchanged(route, layer, program, x)
    with route(layer) as model:
        if name in ON_VOXDNN:
            assert_reaches_voxdnn(program, model, x)
        elif name != "complex":  # The tool must leave the model as it was.
            program(model, x)
            assert_reaches_voxdnn(model, x)


@pytest.mark.parametrize("dynamo", [False, True])
def test_onnx_export(route, dynamo, tmp_path):
    pytest.importorskip("onnxscript")
    from onnx.reference import ReferenceEvaluator

    def program(model, x):
        path = str(tmp_path / "model.onnx")
        torch.onnx.export(model.eval(), (x,), path, input_names=["x"], dynamo=dynamo)
        return torch.from_numpy(ReferenceEvaluator(path).run(None, {"x": x.numpy()})[0])

    model = nn.Sequential(LAYERS["reflect"](), LAYERS["subclass"](4), LAYERS["transposed"](4))
    assert_unchanged(route, model, program, torch.randn(1, 3, 2, 2, 2))


VIEWS = {
    "contiguous": lambda x: x,
    "channels-last": lambda x: x.to(memory_format=LAST),
    "permuted and unsqueezed": lambda x: x[0].movedim(0, 3).contiguous().movedim(3, 0)[None],
    "unbatched": lambda x: x.to(memory_format=LAST)[0],
    "cropped": lambda x: x.to(memory_format=LAST)[..., 1:],
    "one plane": lambda x: x.to(memory_format=LAST)[:, :, :1],
    "frames first": lambda x: x.transpose(1, 2).contiguous().transpose(1, 2),
    "broadcast": lambda x: x[:, :1].expand_as(x),
}
GEOMETRIES = {
    "plain": LAYERS["plain"],
    "transposed": LAYERS["transposed"],
    "pointwise": lambda c: nn.Conv3d(c, 4, 1),
    "depthwise": lambda c: nn.Conv3d(c, c, 3, padding=1, groups=c),
    "dilated": lambda c: nn.Conv3d(c, 4, 3, padding=2, dilation=2),
    "to one voxel": lambda c: nn.Conv3d(c, 4, (1, 4, 4), stride=5),
    "uneven": lambda c: nn.Conv3d(c, 4, 2, padding="same"),
    "replicate": lambda c: nn.Conv3d(c, 4, 3, padding=1, padding_mode="replicate"),
    "circular": lambda c: nn.Conv3d(c, 4, 3, padding=1, padding_mode="circular"),
}


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_strides(route, device, geometry, dtype):
    def program(model, x, view):
        x = VIEWS[view](x).requires_grad_()
        y = model(x)
        if geometry in ("uneven", "replicate", "circular"):  # The padding's gradient has its own.
            return y
        return y, torch.autograd.grad(y, x, torch.ones_like(y))

    for channels, layout in itertools.product((1, 3), (torch.contiguous_format, LAST)):
        model = GEOMETRIES[geometry](channels).to(device, dtype, memory_format=layout)
        x = torch.randn(2, channels, 3, 4, 5, device=device, dtype=dtype)
        for view in VIEWS:
            assert_unchanged(route, model, program, x, view)


def test_compiled_strides(route, layer, x):
    model = layer.to(memory_format=LAST)
    assert_unchanged(route, model, lambda m, x: step(compiled(m), x), x)


def test_flops_are_counted(route, layer, x):
    def program(model, x):
        with FlopCounterMode(display=False) as whole:
            step(model, x)
        y = model(x)
        with FlopCounterMode(display=False) as backward:
            y.sum().backward()
        return whole.get_total_flops(), backward.get_total_flops()

    assert_unchanged(route, layer, program, x)


def test_selective_checkpointing_saves_convolutions(route, layer, x):
    def program(model, x):
        contexts = functools.partial(
            checkpoint.create_selective_checkpoint_contexts, [torch.ops.aten.convolution.default]
        )
        settings = {"use_reentrant": False, "context_fn": contexts}
        y = checkpoint.checkpoint(lambda x: model(x).sin(), x, **settings)
        with FlopCounterMode(display=False) as counter:
            y.sum().backward()
        return counter.get_total_flops(), model.weight.grad

    assert_unchanged(route, layer, program, x)


@pytest.mark.parametrize("name", ["plain", "transposed"])
def test_a_checkpoint_whose_first_run_alone_is_watched(route, device, x, name):
    def program(model, x):
        with FlopCounterMode(display=False):
            y = checkpoint.checkpoint(model, x, use_reentrant=False)
        y.sum().backward()
        return model.weight.grad

    assert_unchanged(route, LAYERS[name]().to(device), program, x)


def test_compiled_autograd(route, device, x):
    def program(model, x):
        loss = model(x.requires_grad_()).square().sum()
        with torch._dynamo.compiled_autograd._enable(torch.compile(backend="eager")):
            loss.backward()
        return x.grad, model.weight.grad

    assert_unchanged(route, LAYERS["plain"]().to(device), program, x)


@pytest.mark.parametrize("name", ["plain", "transposed"])
def test_autocast_casts_a_weight_once_in_each_block(route, device, x, name):
    def program(model, x):
        saved, results = [], []
        hooks = torch.autograd.graph.saved_tensors_hooks(
            lambda t: saved.append(t) or t, lambda t: t
        )
        for _ in range(2):
            with torch.autocast(device, torch.bfloat16), hooks:
                results.append(sum(model(x.requires_grad_()).float() for _ in range(10)))
            model.weight.data.neg_()
        results[0].sum().backward()
        copies = {t.data_ptr() for t in saved if t.shape == model.weight.shape}
        return len(copies), results, model.weight.grad

    assert_unchanged(route, LAYERS[name]().to(device), program, x, tolerance=2**-5)


@pytest.mark.parametrize("how", ["exported", "compiled", "checkpointed", "inference"])
def test_autocast(route, layer, x, how):
    def program(model, x):
        forward = {
            "exported": lambda: exported(model, x),
            "compiled": lambda: compiled(model),
            "checkpointed": lambda: functools.partial(
                checkpoint.checkpoint, model, use_reentrant=False
            ),
            "inference": lambda: torch.inference_mode()(model),
        }[how]()
        with torch.autocast(x.device.type, torch.bfloat16):
            y = forward(x)
        return y, torch.autograd.grad(y.sum(), model.weight) if y.requires_grad else None

    assert_unchanged(route, layer, program, x, tolerance=2**-5)


def test_a_forward_that_a_hook_has_wrapped(route, layer, x):
    """As the hooks that offload weights do it."""
    expected = layer(x)
    layer.old_forward = layer.forward
    layer.forward = functools.partial(lambda inner, x: -inner(x), layer.forward)
    with route(layer) as model, torch.backends.cudnn.flags(allow_tf32=False):
        assert_alike(model(x), -expected, 2e-3)
        assert_reaches_voxdnn(model, x)
        model.forward = model.old_forward
        assert_reaches_voxdnn(model, x)


class Labelled(torch.Tensor):
    """Hands its label on to results, as MONAI's MetaTensor does its metadata."""

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        result = super().__torch_function__(function, types, args, kwargs)
        if isinstance(result, Labelled):
            result.label = getattr(args[0], "label", None)
        return result


def labelled(x):
    x = x.as_subclass(Labelled)
    x.label = "scan"
    return x


def test_a_subclass_keeps_its_class_and_attributes(route, layer, x):
    def program(model, x):
        y, *gradients = step(model, labelled(x).detach())
        return y, y.label, gradients[1]

    assert_unchanged(route, layer, program, x)
    with route(layer) as model:
        assert_reaches_voxdnn(model, labelled(x))


class Opaque(Labelled):
    """Breaks the graph at every use, as MetaTensor does."""

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        torch._dynamo.graph_break()
        return super().__torch_function__(function, types, args, kwargs)


@pytest.mark.parametrize("kind", [Labelled, Opaque])
def test_a_subclass_adds_no_graph_breaks(route, layer, x, kind):
    def count_breaks(model):
        torch.compiler.reset()
        counters.clear()
        assert type(torch.compile(model, backend="eager")(x.as_subclass(kind))) is kind
        return counters["graph_break"].total()

    model = nn.Sequential(nn.ReLU(), layer, nn.ReLU())
    expected = count_breaks(model)
    with route(model) as model:
        assert count_breaks(model) <= expected


def negated_if_convolution(function, args, kwargs):
    result = function(*args, **(kwargs or {}))
    return -result if function in (torch.conv3d, torch.conv_transpose3d) else result


class Negating(torch.Tensor):
    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        with torch._C.DisableTorchFunctionSubclass():
            return negated_if_convolution(function, args, kwargs)


class NegatingMode(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        return negated_if_convolution(function, args, kwargs)


@pytest.mark.parametrize("compile", [False, True], ids=["eager", "compiled"])
def test_overrides_of_pytorchs_function_are_obeyed(route, layer, x, compile):
    with torch.backends.cudnn.flags(allow_tf32=False):
        expected = layer(x.as_subclass(Negating)), -layer(x)
        with route(layer) as model:
            torch.compiler.reset()
            model = torch.compile(model, backend="eager") if compile else model
            of_subclass = model(x.as_subclass(Negating))
            with NegatingMode():
                under_mode = model(x)
            assert_alike((of_subclass, under_mode), expected)


def wrapping(mode, padding):
    return nn.Conv3d(3, 4, 1, padding=padding, padding_mode=mode)


def with_bias(model, size):
    model.bias = nn.Parameter(torch.zeros(size))
    return model


REFUSED = {
    "channels": (LAYERS["plain"], (2, 5, 4, 4, 4)),
    "transposed channels": (LAYERS["transposed"], (2, 5, 4, 4, 4)),
    "too few axes": (LAYERS["plain"], (3, 4, 4)),
    "too many axes": (LAYERS["transposed"], (1, 1, 3, 4, 4, 4)),
    "smaller than the filter": (lambda: nn.Conv3d(3, 4, 3), (1, 3, 2, 4, 4)),
    "empty axis": (lambda: nn.Conv3d(3, 4, 1, padding=1), (1, 3, 0, 4, 4)),
    "bias": (lambda: with_bias(LAYERS["plain"](), 5), (1, 3, 4, 4, 4)),
    "output padding": (lambda: nn.ConvTranspose3d(3, 4, 2, output_padding=1), (1, 3, 4, 4, 4)),
    "no output": (lambda: nn.ConvTranspose3d(3, 4, 1, padding=3), (1, 3, 4, 4, 4)),
    "wide reflect": (lambda: wrapping("reflect", (2, 0, 0)), (1, 3, 2, 4, 4)),
    "wide circular": (lambda: wrapping("circular", (0, 0, 5)), (1, 3, 2, 4, 4)),
}


@pytest.mark.parametrize("name", REFUSED)
def test_errors_have_pytorchs_type(route, device, name):
    make, shape = REFUSED[name]
    model, x = make().to(device), torch.zeros(shape, device=device)
    expected = error_of(model, x)
    with route(model) as model:
        error = error_of(model, x)
    assert isinstance(error, type(expected))
    assert str(expected) in str(error)
    assert type(pickle.loads(pickle.dumps(error))) is type(error)


def test_the_widest_padding(route, device, x):
    for model in (wrapping("reflect", (1, 2, 3)), wrapping("circular", (2, 3, 4))):
        assert_unchanged(route, model.to(device), lambda m, x: m(x), x)


def test_mismatched_types(route, layer, x):
    with route(layer) as model, pytest.raises(RuntimeError, match="type"):
        model(x.double())


def test_integers(route):
    model = LAYERS["plain"]().requires_grad_(False)
    for parameter in model.parameters():
        parameter.data = torch.randint(-9, 9, parameter.shape)
    assert_unchanged(route, model, lambda m, x: m(x), torch.randint(-9, 9, (1, 3, 4, 4, 4)))
