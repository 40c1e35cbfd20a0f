"""Times one chunk of Wan 2.1's last decoder stage in bf16: one call against PyTorch's sequence.

The layer has causal padding, two cached frames, a bias and a residual.
"""

import torch
from common import markdown
from gpu import assert_close, median_us
from torch.nn import functional

import voxdnn.torch

CHANNELS, PLANE = 96, (480, 832)


def compare(layout):
    def normal(*shape):
        tensor = torch.empty(shape, device="cuda", dtype=torch.bfloat16, memory_format=layout)
        return tensor.normal_()

    x, frames, residual = (normal(1, CHANNELS, depth, *PLANE) for depth in (4, 2, 4))
    w = normal(CHANNELS, CHANNELS, 3, 3, 3) / 50
    bias = torch.randn(CHANNELS, device="cuda", dtype=torch.bfloat16)

    def as_published():
        padded = functional.pad(torch.cat((frames, x), 2), (1, 1, 1, 1))
        return functional.conv3d(padded, w, bias) + residual

    def with_no_padded_copy():
        return functional.conv3d(torch.cat((frames, x), 2), w, bias, padding=(0, 1, 1)) + residual

    def fused():
        padding = ((2, 0), 1, 1)
        return voxdnn.torch.conv3d(x, w, bias, padding=padding, frames=frames, residual=residual)

    assert_close(fused(), with_no_padded_copy(), 2**-6)
    *theirs, ours = map(median_us, (as_published, with_no_padded_copy, fused))
    return [f"{ours:.0f}", *(f"{us:.0f} ({us / ours:.2f}x)" for us in theirs)]


def main():
    torch.backends.cudnn.benchmark = True
    layouts = {"NDHWC": torch.channels_last_3d, "NCDHW": torch.contiguous_format}
    header = ["wan21.up3, µs", "ours", "cat, pad, conv3d, add", "cat, conv3d, add"]
    print(markdown(header, [[name, *compare(layout)] for name, layout in layouts.items()]))


if __name__ == "__main__":
    main()
