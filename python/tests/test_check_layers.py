"""scripts/check-layers passes a sound tree, and fails once any one rule is broken in it."""

import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts/check-layers"
# What each file includes. Paths start at dnn/src.
SOUND = {
    "base/error.c": ['"base/error.h"', '"base/text.h"', "<sys/stat.h>"],
    "base/error.h": ['"voxdnn/status.h"'],
    "base/sheet.h": [],
    "base/text.h": [],
    "planner/plan.h": ['"base/error.h"'],
    "ops/conv/conv.h": ['"planner/plan.h"'],
    "cpu/conv/direct.c": ['"ops/conv/conv.h"', '"cpu/runtime/threads.h"'],
    "cpu/runtime/threads.h": [],
    "cuda/conv/tiled/tiled.c": ['"cuda/conv/tiled/tiling.h"', '"cuda/frame/offer.h"'],
    "cuda/conv/tiled/tiling.h": [],
    "cuda/frame/offer.h": [],
    "library.c": ['"cpu/runtime/threads.h"', '"cuda/frame/offer.h"'],
    "../../tools/main.c": ['"sheet.h"', '"voxdnn/voxdnn.h"'],
}
BROKEN = [
    ("tensor/view.h", '"planner/plan.h"', "not in a lower layer"),
    ("tensor/view.h", "<planner/plan.h>", "not in a lower layer"),
    ("tensor/view.h", '"../planner/plan.h"', "not in a lower layer"),
    ("tensor/view.h", '"cuda/frame/generated.cuh"', "not in a lower layer"),
    ("cpu/backend.c", '"cuda/frame/offer.h"', "not in a lower layer"),
    ("cuda/backend.c", '"cpu/runtime/threads.h"', "not in a lower layer"),
    ("planner/run.c", '"ops/conv/conv.h"', "not in a lower layer"),
    ("common/run.c", '"base/error.h"', "common is not a layer"),
    ("measure/trial.c", '"ops/conv/conv.h"', "must know no operator"),
    ("cpu/runtime/device.h", '"ops/conv/conv.h"', "must know no operator"),
    ("cuda/runtime/kernel.c", '"ops/conv/conv.h"', "must know no operator"),
    ("cuda/conv/rolling/kernel.cu", '"cuda/conv/tiled/tiling.h"', "another family's"),
    ("base/text.c", '"base/error.h"', "a cycle of files"),
    ("cuda/frame/launch.c", '"cuda/conv/tiled/tiling.h"', "a cycle of folders"),
    ("../../tools/report.c", '"error.h"', "not public"),
    ("../../python/binding/plan.c", '"base/sheet.h"', "not public"),
    ("../../examples/lab.c", '"../dnn/src/planner/plan.h"', "not public"),
    ("../include/voxdnn/plan.h", '"planner/plan.h"', "not public"),
]


def check(root, tree):
    for name, headers in tree.items():
        file = (root / "dnn/src" / name).resolve()
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("".join(f"#include {header}\n" for header in headers))
    return subprocess.run([sys.executable, SCRIPT, root], capture_output=True, text=True)


def test_a_sound_tree_passes(tmp_path):
    result = check(tmp_path, SOUND)
    assert (result.returncode, result.stderr) == (0, "")


def test_an_empty_tree_fails(tmp_path):
    assert "has no sources" in check(tmp_path, {}).stderr


@pytest.mark.parametrize(("file", "header", "words"), BROKEN)
def test_a_broken_rule_fails(tmp_path, file, header, words):
    result = check(tmp_path, SOUND | {file: [header]})
    assert result.returncode == 1
    assert words in result.stderr
