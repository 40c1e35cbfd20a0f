"""Listing, profiling and forcing algorithms."""

import os
import subprocess
import sys

import numpy as np
import pytest

import voxdnn

PROBLEM = "c=8,k=8,in=6x6x6,filter=3x3x3"


def chosen():
    return [algorithm for algorithm in voxdnn.algorithms(PROBLEM, "cpu") if algorithm.chosen]


def test_options_nest_and_end():
    default = chosen()
    assert "reproducible" in default[0].attributes
    with voxdnn.options(policy="naive"):
        with voxdnn.options(workspace_limit="1KiB"):
            assert [algorithm.name for algorithm in chosen()] == ["naive"]
        with voxdnn.options(forbid=["naive"]):
            assert chosen() == []
    assert chosen() == default


def test_options_reach_a_convolution():
    x = np.ones((1, 1, 4))
    with voxdnn.options(policy="naive", forbid="naive"), pytest.raises(RuntimeError, match="naive"):
        voxdnn.conv(x, x)
    with voxdnn.options(policy="fastest"), pytest.raises(ValueError, match="fastest"):
        voxdnn.conv(x, x)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("strategy", "guess"),
        ("require", "speed"),
        ("workspace_limit", "lots"),
        ("workspace_limit", -1),
    ],
)
def test_bad_options(name, value):
    with pytest.raises(ValueError, match=str(value)), voxdnn.options(**{name: value}):
        pass


def test_profile_ranks_verified_algorithms(device):
    timings = voxdnn.profile(PROBLEM, device)
    assert sum(timing.algorithm.chosen for timing in timings) == 1
    assert all(timing.passed and timing.error < 1e-5 for timing in timings)
    assert sorted(timings, key=lambda timing: timing.seconds) == timings


def test_a_described_gpu_gives_reasons():
    pack = {algorithm.name: algorithm for algorithm in voxdnn.algorithms(PROBLEM, "sm_90")}
    assert not pack["cudnn_graph"].available
    assert "real GPU" in pack["cudnn_graph"].reason
    assert voxdnn.info("sm_90")["architecture"] == "sm_90"


def test_only_the_profile_strategy_writes_the_store(tmp_path):
    def records_after(strategy):
        script = (
            "import numpy, voxdnn\n"
            f"with voxdnn.options(strategy={strategy!r}, profile_seconds=1):\n"
            "    assert voxdnn.conv(numpy.ones((1, 8, 9)), numpy.ones((8, 8, 3))).min() == 24"
        )
        environment = os.environ | {"VOXDNN_CACHE_DIR": str(tmp_path)}
        subprocess.run([sys.executable, "-c", script], env=environment, check=True)
        return {path: path.read_bytes() for path in tmp_path.glob("tuning*/*")}

    assert not records_after("cached")
    records = records_after("profile")
    assert records
    assert records_after("profile") == records
