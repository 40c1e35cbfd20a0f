"""What a gradient that has overflowed costs: each backward pass's time over its usual one.

usage: overflow.py [DTYPE]
"""

import statistics
import sys

import torch
from common import HERE, Layer, markdown, read_table
from gpu import median_us

import voxdnn.torch


def spoiled(gradient):
    """The gradient as steps that overflow leave it, by name."""
    one, channel, voxel = gradient.clone(), gradient.clone(), gradient.clone()
    middle = [size // 2 for size in gradient.shape[2:]]
    one[(0, 0, *middle)] = torch.inf
    channel[:, 0] = torch.nan
    voxel[(0, slice(None), *middle)] = torch.nan
    everything = torch.full_like(gradient, torch.nan)
    return {"all NaN": everything, "one Inf": one, "a channel": channel, "a voxel": voxel}


def slowdowns(layer, dtype, memory_format):
    """For the data gradient, the filter gradient and both."""
    x, w = (
        torch.randn(shape, device="cuda", dtype=dtype).contiguous(memory_format=memory_format)
        for shape in (layer.x, layer.w)
    )
    times = {}
    for wanted in (x, w):
        wanted.requires_grad_()
        y = voxdnn.torch.conv3d(
            x, w, None, layer.stride, layer.pad, 1, layer.groups, strict_f32=True
        )
        usual = torch.randn_like(y)
        for name, gradient in {"usual": usual, **spoiled(usual)}.items():
            times.setdefault(name, []).append(
                median_us(
                    lambda y=y, t=wanted, g=gradient: torch.autograd.grad(
                        y, t, g, retain_graph=True
                    )
                )
            )
        wanted.requires_grad_(False)
    usual = times.pop("usual")
    return {n: (t[0] / usual[0], t[1] / usual[1], sum(t) / sum(usual)) for n, t in times.items()}


def main():
    dtype = getattr(torch, sys.argv[1] if len(sys.argv) > 1 else "bfloat16")
    for memory_format in (torch.channels_last_3d, torch.contiguous_format):
        results = {
            row["layer"]: slowdowns(Layer(row["problem"]), dtype, memory_format)
            for row in read_table(HERE / "layers.tsv")
        }
        rows = [
            (layer, *("{:.1f} / {:.1f} / {:.1f}".format(*ratios) for ratios in result.values()))
            for layer, result in results.items()
        ]
        names = list(next(iter(results.values())))
        both = [[result[name][2] for result in results.values()] for name in names]
        rows.append(("geometric mean", *(f"{statistics.geometric_mean(b):.2f}" for b in both)))
        rows.append(("worst", *(f"{max(b):.2f}" for b in both)))
        print(f"{memory_format}: data gradient / filter gradient / both\n")
        print(markdown(["Layer", *names], rows), flush=True)


if __name__ == "__main__":
    main()
