"""Measurements that need only the command. Each prints a Markdown table.

Arguments after the study's name go to `voxdnn`, as in `--only nnunet` or `--device cpu`.
"""

import argparse
import itertools
import math
import os
import random
import statistics
import tempfile
from pathlib import Path

from common import BYTES_PER_SECOND, HERE, Layer, command, markdown, read_table

LAYERS = HERE / "layers.tsv"
PASSES = ("fwd", "bwd_data", "bwd_filter")


def epilogue(options):
    """Bias, residual and SiLU, against the plain time plus that of reading the residual."""
    lines = []
    for layout in ("ndhwc", "ncdhw"):
        plain = f"dtype=bf16,layout={layout}"
        fused = f"{plain},bias=yes,residual=yes,activation=silu"
        rows = command("bench", LAYERS, "--set", plain, "--set", fused, *options)
        ratios = {}
        for before, after in zip(rows, rows[len(rows) // 2 :], strict=False):
            residual_us = 2e6 * math.prod(Layer(before["problem"]).y) / BYTES_PER_SECOND
            ratios[before["layer"]] = after["us"] / (before["us"] + residual_us)
        lines.append([layout.upper(), *spread(ratios, 1.05)])
    return ["Fused over plain and residual", "mean", "within 5%", "worst"], lines


def heuristic(options):
    """The pick's time over that of the best algorithm, on the layers and on others like them."""
    lines = []
    for table in (LAYERS, HERE / "neighbours.tsv"):
        sets = ("--set", "dtype=bf16,layout=ndhwc", "--set", "dtype=bf16,layout=ncdhw")
        ratios = {}
        for number, row in enumerate(command("profile", table, *sets, *options)):
            times = {a["policy"]: a["us"] for a in row["algos"] if a["qualifies"] and "us" in a}
            ratios[f"{row['layer']} ({number})"] = times[row["chosen"]] / min(times.values())
        lines.append([table.name, *spread(ratios, 1.1)])
    return ["Pick over best", "mean", "within 10%", "worst"], lines


def sizes(options):
    """How often a layer compiles anything at 20 other batch and spatial sizes, after its own.

    It times nothing, so it also works with `--device sm_90`.
    """
    draw, compiled = random.Random(0), {}
    for row in read_table(LAYERS):
        layer, counts, resized = Layer(row["problem"]), [], ""
        with tempfile.TemporaryDirectory() as cache:
            os.environ["VOXDNN_CACHE_DIR"] = cache
            for _ in range(21):
                command(
                    "warm", row["problem"], "--set", f"{resized}dtype=bf16,layout=ndhwc", *options
                )
                counts.append(len(list(Path(cache).rglob("*"))))
                axes = zip(layer.x[2:], layer.taps, strict=True)
                size = "x".join(
                    str(max(round(n * draw.uniform(0.7, 1.3)), taps)) for n, taps in axes
                )
                resized = f"n={max(round(layer.x[0] * draw.uniform(0.5, 2)), 1)},in={size},"
        for family in (row["family"], "all"):
            compiled.setdefault(family, []).extend(b > a for a, b in itertools.pairwise(counts))
    lines = [[family, f"{statistics.mean(each):.0%}"] for family, each in sorted(compiled.items())]
    return ["family", "new sizes that compile"], lines


def spread(ratios, bound):
    worst = sorted(ratios, key=ratios.get, reverse=True)[:5]
    return [
        f"{statistics.geometric_mean(ratios.values()):.2f}",
        f"{sum(ratio <= bound for ratio in ratios.values())} of {len(ratios)}",
        ", ".join(f"{name} {ratios[name]:.2f}" for name in worst),
    ]


def multipliers(options):
    """TMAC/s on two ResNet layers in ApproxTrain's layout: NHWC with HWIO filters."""
    cases = [(c, side, name) for c, side in ((64, 56), (256, 14)) for name in ("mbm", "mitchell")]
    problems = [
        f"n=32,c={c},k={c},in={side}x{side},filter=3x3,pad=1,layout=nhwc,multiplier={name}_7,"
        f"w_strides=1x{c}x{9 * c * c}x{3 * c * c}x{c * c},pass={which}"
        for c, side, name in cases
        for which in PASSES
    ]
    rows = iter(command("bench", *problems, *options))
    lines = [
        [f"{c} channels, 32x{side}x{side}", f"{name}_7"]
        + [f"{32 * 9 * (c * side) ** 2 / next(rows)['us'] / 1e6:.3g}" for _ in PASSES]
        for c, side, name in cases
    ]
    return ["3x3 layer", "table", *(f"{which}, TMAC/s" for which in PASSES)], lines


def slowdowns(options):
    """Gradients on which users saw other libraries slow down, each beside its yardstick."""
    many = "c=2,k=729,in=33x33x33,filter=2x2x2"
    dense = "n=2,c=64,k=64,in=16x32x32,filter=3x3x3,pad=1"
    problems = [
        f"{many},pass=bwd_filter",
        f"{many},pass=fwd",
        "c=1,k=64,in=128x128x64,filter=3x3x3,stride=2,pad=1,dtype=bf16,pass=bwd_filter",
        *(f"{dense},groups={groups},pass={which}" for which in PASSES[1:] for groups in (64, 1)),
    ]
    rows = zip(problems, command("bench", *problems, *options), strict=True)
    return ["problem", "µs"], [[f"`{problem}`", f"{row['us']:.1f}"] for problem, row in rows]


def main():
    studies = {f.__name__: f for f in (epilogue, heuristic, sizes, multipliers, slowdowns)}
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="\n".join(f"{name}: {study.__doc__}" for name, study in studies.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("study", choices=studies)
    arguments, options = parser.parse_known_args()
    print(markdown(*studies[arguments.study](options)))


if __name__ == "__main__":
    main()
