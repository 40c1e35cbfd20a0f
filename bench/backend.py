"""Single layers on one CPU thread, with and without `voxdnn.torch.enable()`, as Markdown tables.

The first is the host's time on tiny tensors. The second has every norm forced onto our kernels,
and is what python/voxdnn/torch/_gains.py rests on.
"""

import time
from collections.abc import Callable

import torch
from torch import nn

import voxdnn.torch


def microseconds(step: Callable[[], object], calls: int) -> float:
    start = time.thread_time()
    for _ in range(calls):
        step()
    return (time.thread_time() - start) / calls * 1e6


def compare(layer: nn.Module, x: torch.Tensor, calls: int) -> list[tuple[float, float]]:
    """PyTorch's time and ours, without gradients and with them: the least of nine turns each."""
    sources, dy = [x.requires_grad_(), *layer.parameters()], torch.randn_like(layer(x))

    def infer() -> None:
        with torch.no_grad():
            layer(x)

    def turn(step: Callable[[], object]) -> tuple[float, float]:
        theirs = microseconds(step, calls)
        with voxdnn.torch.enable():
            step()
            return theirs, microseconds(step, calls)

    steps = infer, lambda: torch.autograd.grad(layer(x), sources, dy)
    turns = [[turn(step) for _ in range(9)] for step in steps]
    return [(min(t[0] for t in times), min(t[1] for t in times)) for times in turns]


def tiny_layers() -> None:
    print("| µs: PyTorch, then with `enable` | No gradients | With gradients |\n|---|---|---|")
    for name, layer in {
        "`Conv3d`": nn.Conv3d(8, 8, 3, padding=1),
        "`ConvTranspose3d`": nn.ConvTranspose3d(8, 8, 2, 2),
        "`BatchNorm3d`": nn.BatchNorm3d(8),
        "`InstanceNorm3d`, affine": nn.InstanceNorm3d(8, affine=True),
        "`InstanceNorm3d`": nn.InstanceNorm3d(8),
        "`GroupNorm`": nn.GroupNorm(2, 8),
        "`Conv2d`, left to PyTorch": nn.Conv2d(8, 8, 3, padding=1),
    }.items():
        x = torch.randn(1, 8, *[4] * (2 if "2d" in name else 3))
        cells = (f"{theirs:.0f}, {ours:.0f}" for theirs, ours in compare(layer, x, 100))
        print(f"| {name} | {' | '.join(cells)} |")


def large_norms() -> None:
    print("\n| PyTorch's time over ours: no gradients, with | Batch | Instance | Group |")
    print("|---|---|---|---|")
    layouts = {"NCDHW": torch.contiguous_format, "NDHWC": torch.channels_last_3d}
    for type_name, dtype in (("f32", torch.float32), ("bf16", torch.bfloat16)):
        for name, layout in layouts.items():
            x = torch.randn(2, 32, 32, 32, 32, dtype=dtype).to(memory_format=layout)
            layers = nn.BatchNorm3d(32), nn.InstanceNorm3d(32, affine=True), nn.GroupNorm(8, 32)
            with voxdnn.options(policy="auto"):
                times = [compare(layer.to(dtype), x, 1) for layer in layers]
            cells = (", ".join(f"{theirs / ours:.1f}" for theirs, ours in each) for each in times)
            print(f"| {type_name}, {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    torch.set_num_threads(1)
    tiny_layers()
    large_norms()
