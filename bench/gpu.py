"""Timing PyTorch's stream as `voxdnn bench` times its own."""

import functools
import statistics

import torch


@functools.cache
def _larger_than_the_cache():
    return torch.ones(64 << 20, device="cuda")


def median_us(function):
    """By CUDA events. Flushing L2 first also keeps the GPU busy while the host queues the call."""
    function()
    times = []
    while len(times) < 3 or (len(times) < 9 and sum(times) < 40e3):
        start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        for _ in range(6):
            _larger_than_the_cache().sum()
        start.record()
        function()
        stop.record()
        stop.synchronize()
        times.append(start.elapsed_time(stop) * 1e3)
    return statistics.median(times)


def assert_close(ours, theirs, tolerance):
    """The largest difference is at most `tolerance` times the largest value."""
    error = ((ours - theirs).abs().max() / theirs.abs().max()).item()
    if not error <= tolerance:
        raise SystemExit(f"wrong result: error {error:.3g}, bound {tolerance:.3g}")
