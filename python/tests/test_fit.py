"""bench/fit learns a made-up card, whose times are estimates under other constants."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import voxdnn

ROOT = Path(__file__).parents[2]
BUILD = Path(voxdnn.__file__).with_name("bin").joinpath("voxdnn").resolve().parent
CANDIDATES = ROOT / "test/fixtures/candidates.tsv"


@pytest.fixture
def model(monkeypatch):
    if not (BUILD / "libbench_costs.so").exists():
        pytest.skip("needs the build folder")
    monkeypatch.setenv("VOXDNN_COSTS", str(BUILD / "libbench_costs.so"))
    monkeypatch.setattr(sys, "path", [str(ROOT / "bench"), *sys.path])
    from fitting import model, timings

    return model.Model(*timings.read(CANDIDATES))


def constants_of(model):
    return np.concatenate([constants.values for constants in model.device.constants])


def test_a_fit_predicts_the_problems_left_out(model):
    start = constants_of(model)
    model.move(start * np.exp(np.random.default_rng(1).normal(0, 0.4, len(start))))
    model.measured = model.estimates()
    model.move(start)
    unseen = np.repeat(model.held_out, model.sizes)
    before = np.abs(model.estimates() - model.measured)[unseen].mean()
    model.fit()
    assert np.abs(model.estimates() - model.measured)[unseen].mean() < 0.8 * before


def test_problems_left_out_do_not_move_the_constants(model):
    start = constants_of(model)
    model.fit()
    fitted = constants_of(model)
    model.move(start)
    model.measured[np.repeat(model.held_out, model.sizes)] += 1
    model.fit()
    assert np.array_equal(constants_of(model), fitted)


def test_saved_constants_read_back_and_another_card_gets_its_own_row(model, tmp_path):
    for constants in model.device.constants:
        (tmp_path / constants.family).mkdir()
        constants.path = Path(shutil.copy(constants.path, tmp_path / constants.family))
        text, before = constants.path.read_text(), constants.values.copy()
        constants.save(90)
        assert constants.path.read_text() == text
        constants.values *= 2
        constants.save(80)
        assert "{90, 80}" in constants.path.read_text()
        assert np.array_equal(type(constants)(model.device, constants.path).values, before)


def test_timings_are_written_as_they_are_read(model, tmp_path):
    from fitting import timings

    timings.write(tmp_path / "once", *timings.read(CANDIDATES))
    card, problems = timings.read(tmp_path / "once")
    assert card["rates"]["sm"] == 90
    assert sum(len(times) for _, times in problems.values()) == len(model.measured)
