"""voxdnn.Multiplier, and convolutions that take their products from one."""

import copy
import hashlib
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from layers import assert_near, with_gradients
from torch import nn
from torch.testing._internal.two_tensor import TwoTensor
from torch.utils.flop_counter import FlopCounterMode

import voxdnn.torch
from voxdnn import Multiplier

FIRST = Multiplier.from_function(lambda a, b: a)
"""Keeps the first operand's mantissa, so it shows the operands' order."""


class OwnConv2d(nn.Conv2d):
    def forward(self, x):
        return nn.functional.conv2d(x, self.weight, self.bias, 2, padding=(0, 1))


class OwnLinear(nn.Linear):
    def forward(self, x):
        return nn.functional.linear(x, self.weight, bias=self.bias)


def test_the_generated_tables_are_approxtrains():
    tables = (Multiplier.exact(), Multiplier.mitchell(), Multiplier.minimally_biased())
    sums = [hashlib.sha256(table.to_bytes()).hexdigest()[:16] for table in tables]
    assert sums == ["96a1b918f9dea7db", "ac623c7e6e5bb79b", "dc2c5c50eb820657"]
    assert [table(1.5, 1.5) for table in tables] == [2.25, 2, 2.109375]


def test_a_table_survives_a_file_and_another_process(tmp_path):
    table = Multiplier.from_function(lambda a, b: max(a, b), bits=3)
    table.save(tmp_path / "MAX_3.bin")
    assert (tmp_path / "MAX_3.bin").stat().st_size == 64
    assert Multiplier.load(tmp_path / "MAX_3.bin") == table == copy.deepcopy(table)
    program = "import pickle, sys; assert pickle.load(sys.stdin.buffer)(-2.5, 1.5) == -3"
    subprocess.run([sys.executable, "-c", program], input=pickle.dumps(table), check=True)


def test_bad_tables_are_refused(tmp_path):
    with pytest.raises(ValueError, match="100"):
        Multiplier.from_bytes(bytes(100))
    with pytest.raises(ValueError, match="bits"):
        Multiplier.mitchell(8)
    with pytest.raises(OSError, match="absent"):
        Multiplier.load(tmp_path / "absent")
    with pytest.raises(ValueError, match=r"\[1, 4\)"):
        Multiplier.from_function(lambda a, b: 4)
    with pytest.raises(ZeroDivisionError):
        Multiplier.from_function(lambda a, b: a / (b - 1))
    x = np.ones((1, 1, 2))
    with pytest.raises(TypeError, match=r"voxdnn\.Multiplier"):
        voxdnn.conv(x, x, multiplier="mitchell_7")
    with pytest.raises(ValueError, match="f32"):
        voxdnn.conv(x, x, multiplier=FIRST)


def test_each_product_comes_from_the_table():
    rng, table = np.random.default_rng(0), Multiplier.minimally_biased(5)
    x, w = rng.normal(size=(1, 2, 9)).astype("f4"), rng.normal(size=(1, 2, 3)).astype("f4")
    expected = [np.vectorize(table)(x[..., i : i + 3], w).sum() for i in range(7)]
    assert_near([voxdnn.conv(x, w, multiplier=table)[0, 0]], [np.array(expected)], 1e-6)


def test_operand_order_in_each_pass(device):
    x, w = (torch.full((1,) * 5, v, device=device, requires_grad=True) for v in (1.25, 1.5))
    y = voxdnn.torch.conv3d(x, w, multiplier=FIRST)
    y.backward(torch.full_like(y, 1.75))
    assert [t.item() for t in (y, x.grad, w.grad)] == [1.25, 1.75, 1.25]


@pytest.mark.parametrize("compile", [False, True], ids=["eager", "compiled"])
@pytest.mark.parametrize(
    ("make", "rank", "first_for_input"),
    [
        (lambda: nn.Linear(1, 1, False), 0, 1.5),
        (lambda: OwnLinear(1, 1, False), 0, 1.5),
        (lambda: nn.Conv1d(1, 1, 1, bias=False), 1, 1.75),
        (lambda: nn.Conv2d(1, 1, 1, bias=False), 2, 1.75),
        (lambda: nn.Conv3d(1, 1, 1, bias=False), 3, 1.75),
        (lambda: nn.ConvTranspose1d(1, 1, 1, bias=False), 1, 1.75),
        (lambda: nn.ConvTranspose2d(1, 1, 1, bias=False), 2, 1.75),
        (lambda: nn.ConvTranspose3d(1, 1, 1, bias=False), 3, 1.75),
    ],
)
def test_operand_order_in_each_layer(device, make, rank, first_for_input, compile):
    layer = voxdnn.torch.convert(make().to(device), multiplier=FIRST)
    nn.init.constant_(layer.weight, 1.5)
    x = torch.full((1,) * (rank + 2), 1.25, device=device, requires_grad=True)
    torch.compiler.reset()
    y = (torch.compile(lambda x: layer(x), backend="aot_eager") if compile else layer)(x)
    y.backward(torch.full_like(y, 1.75))
    assert [t.item() for t in (y, x.grad, layer.weight.grad)] == [1.25, first_for_input, 1.25]


def three_halves(module):
    nn.init.constant_(module.weight, 1.5)
    model = voxdnn.torch.convert(nn.Sequential(module), multiplier=Multiplier.mitchell())
    return model, torch.full((1,) * 5, 1.5)


each_kind = pytest.mark.parametrize(
    "make",
    [
        lambda: nn.Conv3d(1, 1, 1, bias=False),
        lambda: nn.ConvTranspose3d(1, 1, 1, bias=False),
        lambda: nn.Linear(1, 1, False),
        lambda: OwnLinear(1, 1, False),
    ],
)


@each_kind
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    "tool",
    [
        torch.jit.trace,
        lambda model, _: torch.jit.script(model),
        lambda model, _: torch.fx.symbolic_trace(model),
        lambda model, x: model(TwoTensor(x, x)),
    ],
    ids=["trace", "script", "symbolic_trace", "subclass"],
)
def test_no_tool_drops_the_table(make, tool):
    with pytest.raises(RuntimeError, match=r"multiplier: .* would multiply exactly"):
        tool(*three_halves(make()))


@each_kind
def test_tools_that_keep_the_table(make):
    model, x = three_halves(make())
    with FlopCounterMode(display=False) as counter:
        assert model(x).item() == 2
    assert counter.get_total_flops() == 2
    assert model(x.as_subclass(type("Subclass", (torch.Tensor,), {}))).item() == 2
    assert torch.export.export(model, (x,)).module()(x).item() == 2
    assert torch.func.vmap(model)(x[:0, None]).shape == (0, *x.shape)
    assert voxdnn.torch.convert(model)(x).item() == 2.25


@pytest.mark.parametrize(
    ("module", "shape"),
    [
        (nn.Linear(5, 3), (2, 4, 5)),
        (nn.Conv1d(2, 4, 3, stride=2, padding=1, groups=2), (2, 2, 9)),
        (nn.Conv2d(2, 3, (2, 3), padding="same", dilation=2), (2, 2, 6, 7)),
        (nn.Conv2d(2, 3, 3, padding=(1, 2), padding_mode="reflect"), (2, 6, 7)),
        (nn.ConvTranspose1d(2, 4, 3, 2, 1, output_padding=1, groups=2), (2, 5)),
        (nn.ConvTranspose2d(2, 3, (2, 3), stride=(2, 1), dilation=(1, 2)), (2, 2, 3, 4)),
        (OwnConv2d(2, 3, 3), (2, 2, 6, 7)),
        (OwnLinear(5, 3), (4, 5)),
        (nn.Conv3d(2, 3, 2), (1, 2, 3, 4, 5)),
        (nn.ConvTranspose3d(2, 3, 2, stride=2), (1, 2, 2, 3, 2)),
    ],
    ids=lambda value: type(value).__name__,
)
def test_convert(module, shape, device):
    """With weights of 3, the exact table is exact on these inputs, and Mitchell's is not."""
    nn.init.constant_(module.weight, 3)
    x = torch.randint(-3, 4, shape).float()

    def results(model, device):
        leaf = x.to(device, copy=True).requires_grad_()
        return with_gradients(lambda *_: model(leaf), [leaf, *model.to(device).parameters()])

    def converted(table):
        return voxdnn.torch.convert(copy.deepcopy(module), multiplier=table)

    expected = results(module, "cpu")
    assert_near(results(converted(Multiplier.exact()), device), expected, 1e-6)
    unpickled = pickle.loads(pickle.dumps(converted(Multiplier.mitchell())))
    for ours, theirs in zip(results(unpickled, device)[:3], expected, strict=False):
        assert (ours.cpu() - theirs).abs().max() > 0.1
