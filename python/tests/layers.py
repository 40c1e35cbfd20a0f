"""Seeded random layers, and PyTorch's answer for them."""

import random
from dataclasses import dataclass

import torch
from torch.nn import functional

import voxdnn.torch


@dataclass
class Layer:
    transposed: bool
    tensors: list  # x, w and the bias, in f64
    settings: dict

    def theirs(self, *tensors):
        name = f"conv{'_transpose' * self.transposed}{tensors[0].dim() - 2}d"
        return getattr(functional, name)(*tensors, **self.settings)

    def ours(self, *tensors):
        function = voxdnn.torch.conv_transpose3d if self.transposed else voxdnn.torch.conv3d
        return function(*tensors, **self.settings)

    def leaves(self, device="cpu", dtype=torch.float64):
        return [t.to(device, dtype, copy=True).requires_grad_() for t in self.tensors]


def random_layer(seed, rank=3, most_channels=3):
    """Odd seeds give transposed layers."""
    draw = random.Random(seed).randint
    torch.manual_seed(seed)
    transposed, groups = seed % 2 == 1, draw(1, 2)
    c, k = draw(1, most_channels), draw(1, most_channels)
    taps, stride, dilation = ([draw(1, most) for _ in range(rank)] for most in (3, 2, 2))
    spans = [(t - 1) * d for t, d in zip(taps, dilation, strict=True)]
    padding = [draw(0, span // 2) for span in spans]
    settings = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    if transposed:
        settings["output_padding"] = [
            draw(0, max(pair) - 1) for pair in zip(stride, dilation, strict=True)
        ]
    sizes = [draw(2, 3) + (0 if transposed else span) for span in spans]
    w = (groups * c, k, *taps) if transposed else (groups * k, c, *taps)
    shapes = [(draw(1, 2), groups * c, *sizes), w, (groups * k,)]
    tensors = [torch.randn(shape, dtype=torch.float64) for shape in shapes]
    if rank == 3 and draw(0, 1):
        tensors[:2] = [t.contiguous(memory_format=torch.channels_last_3d) for t in tensors[:2]]
    return Layer(transposed, tensors, settings)


def with_gradients(function, tensors):
    """The result, then each tensor's gradient for a cotangent that every type holds exactly."""
    result = function(*tensors)
    indices = torch.arange(result.numel(), device=result.device)
    cotangent = (indices * 7 % 13 - 6).view(result.shape).to(result) / 4
    return [result, *torch.autograd.grad(result, tensors, cotangent)]


def assert_near(actual, expected, tolerance=1e-12):
    """Each pair differs by at most `tolerance` times the largest expected value."""
    for ours, theirs in zip(actual, expected, strict=True):
        ours, theirs = (torch.as_tensor(t).detach().cpu().double() for t in (ours, theirs))
        bound = tolerance * theirs.abs().max().item() if theirs.numel() else 0
        torch.testing.assert_close(ours, theirs, rtol=0, atol=bound)
