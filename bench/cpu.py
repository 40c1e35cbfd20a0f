"""Times the CPU backend in f32, and prints Markdown tables.

layers      the heuristic's pick beside PyTorch's convolution (oneDNN), as JSON lines
table       tabulates such lines from standard input; repeats give their least time
compare     the layers' times over those of another build's command, taken in turns
filters     voxdnn.signal beside scipy.ndimage
multiplier  the table-driven path beside the reference

Layers are cut to CPU size: batch 1 (256 for patch lists), then the longest axis halved until the
layer takes at most 8 GFLOP and 64 MB. Each is timed on both sides before the next is begun.
"""

import argparse
import functools
import itertools
import json
import math
import os
import statistics
import sys
import timeit

import numpy as np
import torch
from common import HERE, PROGRAM, Layer, command, markdown, read_table
from scipy import ndimage

from voxdnn import signal

LAYOUTS = {"ncdhw": torch.contiguous_format, "ndhwc": torch.channels_last_3d}
PASSES = {"fwd": None, "bwd_data": [True, False, False], "bwd_filter": [False, True, False]}
MOST_FLOP, MOST_BYTES, MOST_PATCHES, LARGE_FLOP = 8e9, 64e6, 256, 2e9


def least_ms(function, repeat=4):
    return 1e3 * min(timeit.repeat(function, number=1, repeat=repeat))


def flop(layer):
    return 2 * math.prod(layer.y) * math.prod(layer.w[1:])


def cut(problem):
    keys = dict(pair.split("=") for pair in problem.split(","))
    n, _, *size = Layer(problem).x
    while True:
        keys |= {"n": MOST_PATCHES if n > MOST_PATCHES else 1, "in": "x".join(map(str, size))}
        problem = ",".join(f"{key}={value}" for key, value in keys.items())
        layer = Layer(problem)
        if flop(layer) <= MOST_FLOP and 4 * (math.prod(layer.x) + math.prod(layer.y)) <= MOST_BYTES:
            return problem
        size[size.index(max(size))] //= 2


def peer_ms(layer, layout, which):
    x, w = (torch.empty(s, memory_format=LAYOUTS[layout]).normal_() for s in (layer.x, layer.w))
    geometry = layer.stride, layer.pad, [1] * 3, False, [0] * 3, layer.groups

    def forward():
        return torch.ops.aten.convolution(x, w, None, *geometry)

    def backward():
        return torch.ops.aten.convolution_backward(y, x, w, None, *geometry, PASSES[which])

    y = forward()
    return least_ms(backward if PASSES[which] else forward)


def bench(problem, *options, threads=0, program=PROGRAM):
    os.environ["OMP_NUM_THREADS"] = str(threads or torch.get_num_threads())
    # Under OMP_PROC_BIND this thread is bound to one core, which the command would inherit.
    bound = os.sched_getaffinity(0)
    os.sched_setaffinity(0, os.sched_getaffinity(os.getppid()))
    (record,) = command("bench", "--device", "cpu", problem, *options, program=program)
    os.sched_setaffinity(0, bound)
    return record


def cases(args):
    for row in read_table(args.layers):
        if args.only not in row["layer"]:
            continue
        problem = cut(row["problem"])
        for which, layout in itertools.product(args.passes, LAYOUTS):
            yield row["layer"], which, layout, f"{problem},layout={layout},pass={which}"


def layers(args):
    for name, which, layout, problem in cases(args):
        layer = Layer(problem)
        record = bench(problem) | {"layer": name}
        if flop(layer) >= LARGE_FLOP:
            record["one_thread_us"] = bench(problem, threads=1)["us"]
        record["peer_us"] = 1e3 * peer_ms(layer, layout, which)
        print(json.dumps(record), flush=True)


def compare(args):
    ratios = {}
    for _, which, layout, problem in cases(args):
        turns = [bench(problem, program=one)["us"] for one in (PROGRAM, args.other) * 2]
        ratios.setdefault(f"{which} {layout}", []).append(min(turns[::2]) / min(turns[1::2]))
    rows = [
        [title, *(f"{statistic(column):.3f}" for column in ratios.values())]
        for title, statistic in (("Geometric mean", statistics.geometric_mean), ("Most", max))
    ]
    print(markdown(["Time over the other's", *ratios], rows))


def table(_):
    cells = {}
    for record in map(json.loads, sys.stdin):
        best = cells.setdefault((record["layer"], f"{record['pass']} {record['layout']}"), record)
        best |= {key: min(best[key], record[key]) for key in record if key.endswith("us")}
    names, columns = (dict.fromkeys(keys) for keys in zip(*cells, strict=True))

    def summary(title, statistic, key, over=None):
        row = [title]
        for column in columns:
            some = [cells[name, column] for name in names if key in cells[name, column]]
            figures = [cell[key] / (over or cell["us"]) for cell in some]
            row.append(f"{statistic(figures):.2f}" if figures else "")
        return row

    def describe(cell):
        return f"{cell['us'] / 1e3:.2f} ({cell['peer_us'] / cell['us']:.2f}x)"

    summaries = [
        summary("Speed-up, geometric mean", statistics.geometric_mean, "peer_us"),
        summary("Speed-up, least", min, "peer_us"),
        summary("Over one thread, geometric mean", statistics.geometric_mean, "one_thread_us"),
        summary("Over one thread, least", min, "one_thread_us"),
        summary("Most workspace, MiB", max, "workspace", 2**20),
    ]
    print(markdown(["", *columns], summaries))
    rows = ([name, *(describe(cells[name, column]) for column in columns)] for name in names)
    print(markdown(["ms (speed-up)", *columns], rows))


def filters(_):
    random, rows = np.random.default_rng(0), []
    for shape, taps in ((256,) * 3, 3), ((256,) * 3, 7), ((1 << 22,), 101), ((1024,) * 2, 31):
        x = random.standard_normal(shape, dtype=np.float32)
        kernel = random.standard_normal((taps,) * len(shape), dtype=np.float32)
        ours = functools.partial(signal.correlate, x, kernel, "same")
        expected = np.empty_like(x)
        peer = functools.partial(ndimage.correlate, x, kernel, expected, "constant")
        theirs, own = least_ms(peer, repeat=2), least_ms(ours)
        np.testing.assert_allclose(ours(), expected, rtol=0, atol=2e-6 * np.abs(expected).max())
        sizes = ("x".join(map(str, array.shape)) for array in (x, kernel))
        rows.append([*sizes, f"{own:.1f}", f"{theirs:.0f}", f"{theirs / own:.0f}x"])
    print(markdown(["Array", "Kernel", "Ours, ms", "SciPy, ms", "Speed-up"], rows))


def multiplier(_):
    rows = []
    for channels, side in (64, 28), (256, 7):
        layer = f"c={channels},k={channels},in={side}x{side},filter=3x3,pad=1"
        for which in PASSES:
            problem = f"{layer},layout=nhwc,pass={which},multiplier=mbm_7"
            own, naive = (bench(problem, "--algo", algo)["us"] for algo in ("auto", "naive"))
            rate = flop(Layer(layer)) / 2 / own / 1e3
            rows.append([f"`{layer}`", which, f"{rate:.1f}", f"{naive / own:.0f}x"])
    print(markdown(["Layer", "Pass", "GMAC/s", "Over `naive`"], rows))


def main():
    verbs = {verb.__name__: verb for verb in (layers, table, compare, filters, multiplier)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("verb", choices=verbs)
    parser.add_argument("layers", nargs="?", default=HERE / "layers.tsv")
    parser.add_argument("--passes", nargs="+", choices=PASSES, default=list(PASSES))
    parser.add_argument("--only", default="", help="only the layers whose name holds this")
    parser.add_argument("--other", default=PROGRAM, help="the command to compare with")
    args = parser.parse_args()
    verbs[args.verb](args)


if __name__ == "__main__":
    main()
