"""Normalisation beside PyTorch's, in microseconds, and on a GPU over the memory floor.

usage: norms.py [cpu|cuda]
"""

import math
import sys
import time

import gpu
import torch
from common import BYTES_PER_SECOND, command, markdown
from torch.nn import functional

LAYERS = {
    "cpu": (
        ("instance", 1, 32, (64, 64, 64)),
        ("instance", 2, 320, (8, 8, 8)),
        ("group", 1, 64, (32, 48, 48)),
        ("batch", 4, 64, (8, 56, 56)),
        ("batch", 8, 512, (2, 7, 7)),
        ("channel", 1, 96, (16, 48, 48)),
        ("rms", 1, 96, (4, 96, 96)),
    ),
    "cuda": (
        ("instance", 2, 32, (128, 128, 128)),
        ("instance", 2, 320, (8, 8, 8)),
        ("group", 1, 32, (128, 128, 128)),
        ("batch", 8, 64, (16, 56, 56)),
        ("batch", 8, 512, (2, 7, 7)),
        ("channel", 2, 384, (16, 32, 32)),
        ("rms", 1, 96, (4, 480, 832)),
    ),
}
FORMATS = {"ncdhw": torch.contiguous_format, "ndhwc": torch.channels_last_3d}


def theirs(kind, x, scale, bias):
    if kind == "instance":
        return functional.instance_norm(x, weight=scale, bias=bias)
    if kind == "group":
        return functional.group_norm(x, 8, scale, bias)
    if kind == "batch":
        return functional.batch_norm(x, None, None, scale, bias, training=True)
    if kind == "channel":
        return functional.layer_norm(x.movedim(1, -1), scale.shape, scale, bias).movedim(-1, 1)
    return functional.rms_norm(x.movedim(1, -1), scale.shape, scale).movedim(-1, 1)


def host_us(function):
    times = []
    for _ in range(9):
        start = time.perf_counter()
        function()
        times.append(1e6 * (time.perf_counter() - start))
    return sorted(times)[len(times) // 2]


def row(device, layout, kind, n, c, size):
    dtype, name = (torch.float32, "f32") if device == "cpu" else (torch.bfloat16, "bf16")
    median_us = host_us if device == "cpu" else gpu.median_us
    x = torch.randn(n, c, *size, device=device, dtype=dtype).to(memory_format=FORMATS[layout])
    leaves = [t.requires_grad_() for t in (x, x.new_ones(c), x.new_zeros(c))]
    y, gradient = theirs(kind, *leaves), torch.randn_like(x)
    peer = (
        median_us(lambda: theirs(kind, *leaves)),
        median_us(lambda: torch.autograd.grad(y, leaves, gradient, True, allow_unused=True)),
    )
    problem = f"norm={kind},n={n},c={c},in={'x'.join(map(str, size))}"
    problem += ",groups=8" * (kind == "group")
    settings = f"scale=yes,bias={'no' if kind == 'rms' else 'yes'},dtype={name},layout={layout}"
    sets = [word for which in ("fwd", "bwd") for word in ("--set", f"{settings},pass={which}")]
    ours = [line["us"] for line in command("bench", problem, *sets, "--device", device)]
    sweeps = (2, 3) if kind in ("channel", "rms") else (3, 5)
    floors = [1e6 * s * math.prod(x.shape) * x.element_size() / BYTES_PER_SECOND for s in sweeps]
    cells = (
        f"{us:.0f} ({other / us:.1f}x"
        + f", {us / floor:.2f} of the floor" * (device != "cpu")
        + ")"
        for us, other, floor in zip(ours, peer, floors, strict=True)
    )
    return [f"`{problem}`", layout.upper(), *cells]


def main():
    device = sys.argv[1] if len(sys.argv) > 1 else "cpu"
    rows = [row(device, layout, *layer) for layer in LAYERS[device] for layout in FORMATS]
    print(markdown(["Problem", "Layout", "Forward", "Backward"], rows))


if __name__ == "__main__":
    main()
