"""Times the CPU backend's pick beside PyTorch's convolution (oneDNN) in f32, and prints a table.

Layers are cut to CPU size: batch 1 (256 for patch lists), then the longest axis halved until the
layer takes at most 8 GFLOP and 64 MB. Each layer is timed on both sides before the next is begun.
`voxdnn bench` verifies our result and gives the median of its runs; PyTorch's time is its least.
"""

import argparse
import csv
import json
import math
import os
import statistics
import subprocess
import sys
import timeit
from pathlib import Path
from typing import NamedTuple

import torch

ROOT = Path(__file__).resolve().parent.parent
LAYOUTS = {"ncdhw": torch.contiguous_format, "ndhwc": torch.channels_last_3d}
PASSES = {"fwd": None, "bwd_data": [True, False, False], "bwd_filter": [False, True, False]}
MOST_FLOP, MOST_BYTES, MOST_PATCHES = 8e9, 64e6, 256


class Layer(NamedTuple):
    n: int
    c: int
    k: int
    groups: int
    size: list[int]
    taps: list[int]
    stride: list[int]
    pad: list[int]

    @classmethod
    def parse(cls, problem):
        fields = {"stride": "1", "pad": "0", "groups": "1"}
        fields |= dict(field.split("=") for field in problem.split(","))
        counts = (int(fields[key]) for key in ("n", "c", "k", "groups"))
        axes = (fields[key].split("x") for key in ("in", "filter", "stride", "pad"))
        return cls(*counts, *(([*map(int, axis)] * 3)[:3] for axis in axes))

    def __str__(self):
        size, taps, stride, pad = ("x".join(map(str, axes)) for axes in self[4:])
        counts = f"n={self.n},c={self.c},k={self.k},groups={self.groups}"
        return f"{counts},in={size},filter={taps},stride={stride},pad={pad}"

    @property
    def outputs(self):
        axes = zip(self.size, self.pad, self.taps, self.stride, strict=True)
        return self.n * self.k * math.prod((i + 2 * p - f) // s + 1 for i, p, f, s in axes)

    @property
    def flop(self):
        return 2 * self.outputs * self.c // self.groups * math.prod(self.taps)

    @property
    def bytes(self):
        return 4 * (self.n * self.c * math.prod(self.size) + self.outputs)

    def cut(self):
        layer = self._replace(n=MOST_PATCHES if self.n > MOST_PATCHES else 1, size=[*self.size])
        while layer.flop > MOST_FLOP or layer.bytes > MOST_BYTES:
            layer.size[layer.size.index(max(layer.size))] //= 2
        return layer


def peer_ms(layer, layout, which):
    shapes = (layer.n, layer.c, *layer.size), (layer.k, layer.c // layer.groups, *layer.taps)
    x, w = (torch.empty(shape, memory_format=LAYOUTS[layout]).normal_() for shape in shapes)
    geometry = layer.stride, layer.pad, [1] * 3, False, [0] * 3, layer.groups

    def forward():
        return torch.ops.aten.convolution(x, w, None, *geometry)

    def backward():
        return torch.ops.aten.convolution_backward(y, x, w, None, *geometry, PASSES[which])

    y = forward()
    return 1e3 * min(timeit.repeat(backward if PASSES[which] else forward, number=1, repeat=4))


def our_run(command, layer, layout, which, threads):
    problem = f"{layer},layout={layout},pass={which}"
    output = subprocess.check_output(
        [command, "bench", "--device", "cpu", "--json", problem],
        env=os.environ | {"OMP_NUM_THREADS": str(threads)},
    )
    return json.loads(output)


def measure(args):
    with args.layers.open() as table:
        rows = [row for row in csv.DictReader(table, delimiter="\t") if args.only in row["layer"]]
    for row in rows:
        layer = Layer.parse(row["problem"]).cut()
        for which in args.passes:
            for layout in LAYOUTS:
                peer = peer_ms(layer, layout, which)
                ours, alone = (
                    our_run(args.command, layer, layout, which, threads)
                    for threads in (torch.get_num_threads(), 1)
                )
                times = {"ms": ours["us"] / 1e3, "one_thread_ms": alone["us"] / 1e3}
                yield ours | times | {"layer": row["layer"], "peer_ms": peer, "flop": layer.flop}


def print_table(records):
    """A row for each layer and a column for each pass and layout. Repeats give their least."""
    cells = {}
    for record in records:
        best = cells.setdefault((record["layer"], (record["pass"], record["layout"])), record)
        best |= {key: min(best[key], record[key]) for key in ("ms", "one_thread_ms", "peer_ms")}
    layers, columns = (dict.fromkeys(keys) for keys in zip(*cells, strict=True))

    def print_row(name, texts):
        print(f"| {name} | {' | '.join(texts)} |")

    def summarise(name, statistic, figure, kept=lambda _: True):
        chosen = ([cells[layer, column] for layer in layers] for column in columns)
        figures = ([figure(cell) for cell in column if kept(cell)] for column in chosen)
        print_row(name, (f"{statistic(some):.2f}" if some else "" for some in figures))

    def speed_up(cell):
        return cell["peer_ms"] / cell["ms"]

    def scaling(cell):
        return cell["one_thread_ms"] / cell["ms"]

    def is_large(cell):
        return cell["flop"] >= 2e9

    print_row("Layer: our ms (speed-up)", map(" ".join, columns))
    print_row("---", ["---:"] * len(columns))
    for layer in layers:
        row = (cells[layer, column] for column in columns)
        print_row(layer, (f"{cell['ms']:.2f} ({speed_up(cell):.2f}x)" for cell in row))
    summarise("Speed-up, geometric mean", statistics.geometric_mean, speed_up)
    summarise("Speed-up, least", min, speed_up)
    summarise("Over one thread from 2 GFLOP, mean", statistics.geometric_mean, scaling, is_large)
    summarise("Over one thread from 2 GFLOP, least", min, scaling, is_large)
    summarise("Most workspace, MiB", max, lambda cell: cell["workspace"] / 2**20)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("layers", nargs="?", type=Path, default=ROOT / "bench/layers.tsv")
    parser.add_argument("--command", default=ROOT / "build/voxdnn")
    parser.add_argument("--passes", nargs="+", choices=PASSES, default=list(PASSES))
    parser.add_argument("--only", default="", help="only the layers whose name holds this")
    parser.add_argument("--json", action="store_true", help="print a line for each measurement")
    parser.add_argument("--table", action="store_true", help="tabulate such lines, from stdin")
    args = parser.parse_args()
    records = map(json.loads, sys.stdin) if args.table else measure(args)
    if args.json:
        for record in records:
            print(json.dumps(record), flush=True)
    else:
        print_table(records)


if __name__ == "__main__":
    main()
