"""The library's insides, through costs.c, and the constants in each family's fitted.c."""

import ctypes as c
import os
import re
import textwrap
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
FAMILIES = ROOT / "dnn/src/cuda/conv"
ROW = re.compile(r"    \{\.[^}]*\},\n")

library = c.CDLL(os.environ.get("VOXDNN_COSTS", ROOT / "build/libbench_costs.so"))
Term = c.CFUNCTYPE(None, c.c_char_p, c.c_void_p, c.c_double, c.c_double)
Timing = c.CFUNCTYPE(None, c.c_char_p, c.c_char_p, c.c_double)


class Info(c.Structure):
    """vox_device_info"""

    _fields_ = (
        *((name, c.c_int) for name in ("kind", "described", "index", "sm", "processors")),
        *((name, c.c_size_t) for name in ("shared_bytes", "cache_bytes")),
        *((name, c.c_double) for name in ("bytes_per_s", "flops_16", "flops_32", "flops_64")),
        ("name", c.c_char * 96),
    )


library.vox_last_error.restype = c.c_char_p
library.vox_handle_device.restype = c.POINTER(Info)
library.costs_constants.restype = c.POINTER(c.c_double)
library.costs_terms.restype = c.c_bool


def check(status):
    if status:
        raise RuntimeError(library.vox_last_error().decode())


class Constants:
    """A family's row for one device, in the order of its struct. The library computes with
    `values`, which start as the source's, so a refit can be tried before it is built."""

    def __init__(self, device, path):
        self.path, self.family = path, path.parent.name
        text = path.read_text()
        timed = [int(sm) for sm in re.search(r"timed\[\] = \{(.*?)\}", text)[1].split(",")]
        self.row = timed.index(min(timed, key=lambda sm: abs(sm - device.info.sm)))
        self.sm = timed[self.row]
        pairs = re.findall(r"\.(\w+) = ([^,}]+)", ROW.findall(text)[self.row])
        self.names = [name for name, _ in pairs]
        row = library.costs_constants(device.handle, self.family.encode(), len(pairs))
        if not row:
            raise SystemExit(f"the build does not have the {len(pairs)} constants of {path}")
        self.values = np.ctypeslib.as_array(row, (len(pairs),))
        self.values[:] = [float(value) for _, value in pairs]

    def save(self, sm):
        """Replaces the row of that architecture, or adds one."""
        pairs = (f".{n}={v:g}" for n, v in zip(self.names, self.values, strict=True))
        # Wrapped with room for the spaces round each "=".
        lines = textwrap.wrap("{" + ", ".join(pairs).replace("=", "_=_") + "},", 95)
        row = "    " + "\n     ".join(lines).replace("_=_", " = ") + "\n"
        text = self.path.read_text()
        rows = list(ROW.finditer(text))
        start, end = rows[self.row].span() if sm == self.sm else (rows[-1].end(),) * 2
        text = text[:start] + row + text[end:]
        if sm != self.sm:
            text = re.sub(r"(timed\[\] = \{.*?)\}", rf"\1, {sm}}}", text)
        self.path.write_text(text)


class Device:
    def __init__(self, name):
        self.handle = c.c_void_p()
        check(library.vox_handle_create(name.encode(), c.byref(self.handle)))
        self.info = library.vox_handle_device(self.handle).contents
        self.constants = [Constants(self, path) for path in sorted(FAMILIES.glob("*/fitted.c"))]

    def rates(self):
        return {name: getattr(self.info, name) for name, _ in Info._fields_[3:-1]}

    @classmethod
    def described(cls, rates):
        device = cls(f"sm_{rates['sm']}")
        for name, value in rates.items():
            setattr(device.info, name, value)
        return device

    def collect(self, problem, take_turn):
        """Each candidate's policy, leaves and microseconds, the pick first."""
        rows = []
        report = Timing(lambda p, leaves, s: rows.append((p.decode(), leaves.decode(), s * 1e6)))
        turn = c.CFUNCTYPE(None)(take_turn)
        check(library.costs_collect(self.handle, problem.encode(), turn, report))
        return rows

    def terms(self, problem, policy):
        """The wrappers' own seconds, and each leaf's family, problem and runs; or None."""
        own, leaves = [], []

        def term(leaf, child, runs, seconds):
            own.append(runs * seconds)
            if leaf is not None:
                leaves.append(
                    (leaf.decode(), c.string_at(child, library.costs_problem_size()), runs)
                )

        known = library.costs_terms(self.handle, problem.encode(), policy.encode(), Term(term))
        return (sum(own), leaves) if known else None

    def estimate(self, family, problems, choices):
        """`problems` is their bytes, end to end."""
        seconds = np.empty(len(choices))
        library.costs_estimate(
            self.handle, family.encode(), len(choices), problems, choices.ctypes, seconds.ctypes
        )
        return seconds
