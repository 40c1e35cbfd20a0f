"""What the benchmarks share: tables of layers, the command's JSON, and Markdown."""

import csv
import json
import subprocess
from pathlib import Path

HERE = Path(__file__).resolve().parent
PROGRAM = HERE.parent / "build" / "voxdnn"
BYTES_PER_SECOND = 3.0e12  # A large copy on an H100 80GB HBM3.


def read_table(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def command(*arguments, program=PROGRAM):
    """The JSON lines of build/voxdnn, which verifies all that it times."""
    words = [program, *arguments, "--json"]
    output = subprocess.run(words, stdout=subprocess.PIPE, check=True).stdout
    return [json.loads(line) for line in output.splitlines()]


class Layer:
    """The sizes in a problem string that has even padding and no dilation."""

    def __init__(self, problem):
        keys = {"n": "1", "groups": "1", "stride": "1", "pad": "0"}
        keys |= dict(pair.split("=") for pair in problem.split(","))
        n, c, k, self.groups = (int(keys[key]) for key in ("n", "c", "k", "groups"))
        rank = keys["in"].count("x") + 1
        size, self.taps, self.stride, self.pad = (
            ([*map(int, keys[key].split("x"))] * rank)[:rank]
            for key in ("in", "filter", "stride", "pad")
        )
        axes = zip(size, self.pad, self.taps, self.stride, strict=True)
        out = [(length + 2 * pad - taps) // step + 1 for length, pad, taps, step in axes]
        self.x, self.w, self.y = (n, c, *size), (k, c // self.groups, *self.taps), (n, k, *out)


def markdown(header, rows):
    lines = (header, ["---"] * len(header), *rows)
    return "".join(f"| {' | '.join(map(str, cells))} |\n" for cells in lines)
