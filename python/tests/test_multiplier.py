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
