"""voxdnn.torch.convert."""

import copy
import functools
import pickle

import pytest
import torch
from layers import assert_near, with_gradients
from routes import assert_reaches_voxdnn
from torch import nn
from torch.nn import functional
from torch.nn.utils import parametrizations, parametrize

import voxdnn
from voxdnn.torch import convert


class Causal(nn.Conv3d):
    def forward(self, x):
        return super().forward(functional.pad(x, (0, 0, 0, 0, 2, 0)))


class Standardised(nn.Conv3d):
    def forward(self, x):
        return functional.conv3d(x, self.weight - self.weight.mean(), self.bias, padding=1)


class Upsample(nn.ConvTranspose3d):
    def forward(self, x):
        return super().forward(x, output_size=[2 * size for size in x.shape[2:]])


MODULES = {
    "plain": lambda: nn.Conv3d(2, 4, 3, stride=(1, 2, 2), padding=1, groups=2),
    "reflect": lambda: nn.Conv3d(2, 3, 3, padding=(1, 2, 0), padding_mode="reflect"),
    "replicate": lambda: nn.Conv3d(2, 3, (2, 3, 4), padding="same", padding_mode="replicate"),
    "circular": lambda: nn.Conv3d(2, 3, 3, padding=(0, 1, 2), padding_mode="circular"),
    "transposed": lambda: nn.ConvTranspose3d(2, 3, 2, stride=2, bias=False),
    "causal": lambda: Causal(2, 3, 3),
    "standardised": lambda: Standardised(2, 3, 3),
    "upsample": lambda: Upsample(2, 3, 3, stride=2, padding=1),
}


def volume(size=5):
    return torch.randn(2, 2, 4, size, size, dtype=torch.float64, requires_grad=True)


def results(model, x):
    return with_gradients(lambda x, *_: model(x), [x, *model.parameters()])


def assert_ours(model):
    assert_reaches_voxdnn(model, volume())


def assert_pytorchs(model):
    with voxdnn.options(policy="misspelt"):
        model(volume())


@pytest.mark.parametrize("name", MODULES)
def test_same_model_on_our_convolution(name):
    original, x = nn.Sequential(MODULES[name]()).double(), volume()
    model = copy.deepcopy(original)
    parameters, calls = list(model.parameters()), []
    hook = model[0].register_forward_hook(lambda *_: calls.append(1))
    assert convert(convert(model)) is model
    assert all(a is b for a, b in zip(parameters, model.parameters(), strict=True))
    assert list(model.state_dict()) == list(original.state_dict())
    assert isinstance(model[0], type(original[0]))
    assert_near(results(model, x), results(original, x))
    assert calls == [1]
    hook.remove()
    for twin in (model, copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert_ours(twin)
        assert_near([twin(x)], [original(x)])


@pytest.mark.parametrize("multiplier", [None, voxdnn.Multiplier.exact()], ids=["exact", "table"])
@pytest.mark.parametrize("name", MODULES)
def test_revert(name, multiplier):
    model = nn.Sequential(MODULES[name](), nn.Flatten(3), nn.Conv2d(3, 1, 1), nn.Linear(2, 2))
    before = [(type(module), list(vars(module))) for module in model]
    assert voxdnn.torch.revert(convert(model, strict_f32=True, multiplier=multiplier)) is model
    assert [(type(module), list(vars(module))) for module in model] == before
    assert b"voxdnn" not in pickle.dumps(model)
    assert_pytorchs(model[0].double())


def test_revert_of_lazy_and_parametrised_modules():
    lazy, normed = nn.LazyConv3d(2, 1), parametrizations.weight_norm(nn.Conv3d(2, 3, 1))
    model = voxdnn.torch.revert(convert(nn.Sequential(lazy, normed).double()))
    assert_pytorchs(model)
    assert type(lazy) is type(parametrize.remove_parametrizations(normed, "weight")) is nn.Conv3d


@pytest.mark.parametrize("name", ["plain", "transposed", "standardised"])
def test_revert_beneath_hooks(name):
    model = MODULES[name]().double()
    model.forward = functools.partial(model.forward)
    assert_ours(copy.deepcopy(convert(model)))
    assert_pytorchs(voxdnn.torch.revert(model))
    model = convert(MODULES[name]().double())
    model.forward = functools.partial(model.forward)
    assert_pytorchs(voxdnn.torch.revert(model))


def test_parametrised_module():
    original, x = parametrizations.weight_norm(nn.Conv3d(2, 3, 3).double()), volume()
    model = convert(copy.deepcopy(original))
    assert_near(results(model, x), results(original, x))
    assert_ours(model)
    assert_ours(parametrize.remove_parametrizations(model, "weight"))
    assert not isinstance(original, voxdnn.torch.Conv3d)


def test_lazy_module():
    model = convert(nn.LazyConv3d(3, 3, dtype=torch.float64))
    assert model(volume()).shape == (2, 3, 2, 3, 3)
    assert_ours(model)


def test_meta_device_gives_shapes():
    model = convert(nn.Conv3d(2, 3, 3, device="meta"))
    assert model(torch.empty(1, 2, 5, 6, 7, device="meta")).shape == (1, 3, 3, 4, 5)


def test_export_refuses_what_a_call_would():
    with pytest.raises(ValueError, match="filter"):
        torch.export.export(convert(nn.Conv3d(2, 3, 3)), (torch.zeros(1, 2, 2, 4, 4),))


@pytest.mark.parametrize("name", ["plain", "reflect", "transposed", "causal", "standardised"])
def test_one_graph_for_all_sizes(name):
    torch.compiler.reset()
    model = convert(nn.Sequential(MODULES[name]()).double())
    compiled = torch.compile(model, fullgraph=True, dynamic=True, backend="aot_eager")
    with torch._dynamo.config.patch(error_on_recompile=True):
        for x in (volume(7), volume(9)):
            assert_near(results(compiled, x), results(model, x))


def test_inductor(device):
    model = convert(nn.Conv3d(2, 4, 3, bias=False)).to(device, torch.float64)
    x = volume().to(device, memory_format=torch.channels_last_3d)
    assert_near(results(torch.compile(model, fullgraph=True), x), results(model, x))


def test_inductors_tangent(device):
    model = convert(nn.Conv3d(1, 1, 1, bias=False, device=device))
    nn.init.constant_(model.weight, 3)
    x = torch.ones(1, 1, 2, 2, 2, device=device)
    assert (torch.compile(lambda x: torch.func.jvp(model, (x,), (x,))[1])(x) == 3).all()


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("name", ["plain", "reflect", "transposed", "standardised"])
def test_export(name, strict):
    model, x = convert(MODULES[name]().double()), volume().detach()
    program = torch.export.export(model, (x,), strict=strict)
    assert "voxdnn.convolution" in str(program.graph)
    assert_near([program.module()(x)], [model(x)])


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda: nn.Linear(3, 4), (2, 5, 3)),
        (lambda: nn.Conv1d(2, 3, 3, stride=2, padding=1), (2, 9)),
        (lambda: nn.Conv2d(2, 3, (2, 3), padding="same", padding_mode="reflect"), (2, 2, 5, 6)),
        (lambda: nn.ConvTranspose3d(2, 3, 2), (1, 2, 3, 3, 3)),
    ],
)
def test_a_multiplier_serves_all_three_passes(device, make, shape):
    """Mitchell's multiplier is exact on powers of two, and makes 1.5 x 1.5 into 2."""
    original = make().to(device)
    original.bias = None
    model = convert(copy.deepcopy(original), multiplier=voxdnn.Multiplier.mitchell(7))
    for value, ratio in ((2.0, 1), (1.5, 2 / 2.25)):
        passes = []
        for module in (model, original):
            x = torch.full(shape, value, device=device, requires_grad=True)
            nn.init.constant_(module.weight, value)
            y = module(x)
            cotangent = torch.full_like(y, value)
            passes.append([y, *torch.autograd.grad(y, (x, module.weight), cotangent)])
        assert_near(passes[0], [ratio * tensor for tensor in passes[1]], 1e-6)
