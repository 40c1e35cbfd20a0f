"""Times voxdnn.signal.correlate on the GPU in f32, with both storage orders."""

import itertools
import math

import torch
from common import BYTES_PER_SECOND, markdown
from gpu import assert_close, median_us

from voxdnn import signal

CASES = [  # The array, the kernel's length along each filtered axis, and the mode.
    ((74, 37, 11, 137), {1: 4}, "valid"),
    ((74, 37, 11, 137), {1: 3, 2: 4}, "valid"),
    ((74, 37, 11, 137, 17), {1: 3, 2: 4, 3: 2}, "valid"),
    ((512, 512, 512), {0: 3, 1: 3, 2: 3}, "same"),
    ((512, 512, 512), {0: 7, 1: 7, 2: 7}, "same"),
    ((1 << 26,), {0: 101}, "same"),
    ((4096, 4096), {0: 31, 1: 31}, "same"),
]


def normal(shape, column_major):
    if not column_major:
        return torch.randn(shape, device="cuda")
    return torch.randn(shape[::-1], device="cuda").permute(*reversed(range(len(shape))))


def verify(y, x, kernel, mode):
    """Two opposite corners of the valid part, against shifted sums in f64."""
    if mode == "same":
        y = y[tuple(slice(k // 2, n - k // 2) for n, k in zip(y.shape, kernel.shape, strict=True))]
    for from_end in (False, True):
        starts = [max(size - 16, 0) * from_end for size in y.shape]
        part = y[tuple(slice(start, start + 16) for start in starts)]
        expected = torch.zeros_like(part, dtype=torch.float64)
        for tap in itertools.product(*map(range, kernel.shape)):
            axes = zip(starts, tap, part.shape, strict=True)
            window = x[tuple(slice(s + t, s + t + size) for s, t, size in axes)]
            expected += kernel[tap].double() * window.double()
        assert_close(part, expected, 2e-6)


def measure(shape, taps, mode):
    lengths = tuple(taps.get(axis, 1) for axis in range(len(shape)))
    times = []
    for column_major in (True, False):
        x, kernel = normal(shape, column_major), normal(lengths, column_major)
        y = signal.correlate(x, kernel, mode)
        verify(y, x, kernel, mode)
        times.append(median_us(lambda x=x, kernel=kernel: signal.correlate(x, kernel, mode)))
    floor = max((x.nbytes + y.nbytes) / BYTES_PER_SECOND, y.numel() * math.prod(lengths) / 33e12)
    sizes = ("x".join(map(str, sizes)) for sizes in (shape, lengths))
    return [*sizes, mode, *(f"{us:.1f}" for us in (*times, floor * 1e6))]


def main():
    header = ["array", "kernel", "mode", "column-major, µs", "row-major, µs", "floor, µs"]
    print(markdown(header, [measure(*case) for case in CASES]))


if __name__ == "__main__":
    main()
