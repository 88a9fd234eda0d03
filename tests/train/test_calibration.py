import numpy as np
import pytest

from agelens.predictors.heads import Heads
from agelens.predictors.linear import Affine
from agelens_train.fitting.calibrate import calibrate

CUE = ("sharpness",)


def world(count, seed):
    """Errors that grow with age and with a cue, skewed upward, with labels in whole years."""
    random = np.random.default_rng(seed)
    years, cue = random.uniform(3, 80, count), random.uniform(0, 1, (count, 1))
    noise = random.standard_t(5, count)
    truth = years + (0.5 + 0.07 * years) * np.exp(cue[:, 0] - 0.5) * np.where(noise > 0, 1.3, 0.8) * noise
    return years, cue, truth.round().clip(0)


@pytest.mark.parametrize(("count", "band", "tolerance"), [(4000, 1, 0.025), (150, 1, 0.09), (4000, 5, 0.04)])
def test_probabilities_come_true_on_new_faces(count, band, tolerance):
    years, cue, truth = world(count, 0)
    calibration = calibrate(years, cue, truth // band * band, truth // band * band + band - 1, CUE)
    years, cue, truth = world(20_000, 1)
    ages = calibration.distribution(years, cue)
    low, high = ages.interval(0.9).T
    for part in (years < 20, years > 60, cue[:, 0] < 0.3, cue[:, 0] > 0.7):
        assert ((low <= truth) & (truth <= high))[part].mean() == pytest.approx(0.9, abs=tolerance)
        assert ages.within(5)[part].mean() == pytest.approx((abs(truth - years) <= 5)[part].mean(), abs=tolerance)
    near = abs(years - 18) < 3
    assert ages.at_least(np.array([18]))[near].mean() == pytest.approx((truth >= 18)[near].mean(), abs=2 * tolerance)


def test_labels_that_begin_at_1_leave_room_for_newborns():
    random = np.random.default_rng(0)
    truth = np.append(random.uniform(0, 2, 1000), random.uniform(2, 70, 3000)).astype(int)
    years, cue = truth.clip(1) * random.lognormal(0, 0.15, 4000), np.zeros((4000, 1))
    low = calibrate(years, cue, truth.clip(1), truth.clip(1), CUE).distribution(years, cue).interval(0.9)[:, 0]
    assert (low[truth == 0] == 0).mean() > 0.85


def test_teenagers_are_covered_where_they_are_few():
    random = np.random.default_rng(0)
    truth = np.append(random.integers(13, 18, 200), random.integers(20, 50, 5000))
    years, cue = truth * random.lognormal(0, 0.15, 5200), np.zeros((5200, 1))
    low, high = calibrate(years, cue, truth, truth, CUE).distribution(years, cue).interval(0.9).T
    assert ((low <= truth) & (truth <= high))[:200].mean() > 0.85


def test_an_uncertain_gender_blends_the_two_ages():
    woman, man = Affine(np.zeros(1), 30.0), Affine(np.zeros(1), 40.0)
    years = Heads(woman, woman, (woman, man)).years(np.zeros((101, 1)), np.linspace(0, 1, 101))
    assert years[[0, 50, 100]].tolist() == [30, 35, 40]
    assert 0 <= np.diff(years).min() <= np.diff(years).max() < 0.11
