from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agelens.errors import OptionError
from agelens.predictors.age_check import HeldOutFaces
from agelens.predictors.decoders import Recentred
from agelens.predictors.heads import Heads
from agelens.predictors.linear import Affine
from agelens_train.fitting.calibrate import KNOTS, calibrate
from agelens_train.fitting.recentre import median_shifts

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


def test_many_idle_cues_do_not_narrow_the_interval():
    def with_idle_cues(count, seed):
        years, cue, truth = world(count, seed)
        return years, np.hstack([cue, np.random.default_rng([seed, 1]).normal(size=(count, 20))]), truth

    (years, cues, truth), covered = with_idle_cues(5000, 99), []
    for seed in range(6):
        *faces, ages = with_idle_cues(300, seed)
        low, high = calibrate(*faces, ages, ages, 21 * CUE).distribution(years, cues).interval(0.9).T
        covered.append(((low <= truth) & (truth <= high)).mean())
    assert np.mean(covered) > 0.88


def test_an_age_that_is_rare_in_the_data_is_still_covered():
    random = np.random.default_rng(0)
    truth = np.append(random.integers(13, 18, 200), random.integers(20, 50, 5000))
    years, cue = truth * random.lognormal(0, 0.15, 5200), np.zeros((5200, 1))
    low, high = calibrate(years, cue, truth, truth, CUE).distribution(years, cue).interval(0.9).T
    assert ((low <= truth) & (truth <= high))[:200].mean() > 0.85


@pytest.mark.parametrize("youngest", [0, 1])
def test_only_labels_that_begin_at_1_leave_the_interval_open_for_newborns(youngest):
    random = np.random.default_rng(0)
    truth = np.append(random.uniform(0, 2, 1000), random.uniform(2, 70, 3000)).astype(int)
    years, cue = truth.clip(1) * random.lognormal(0, 0.15, 4000), np.zeros((4000, 1))
    calibration = calibrate(years, cue, truth.clip(youngest), truth.clip(youngest), CUE)
    assert calibration.open_below == youngest
    assert (calibration.distribution(years, cue).interval(0.9)[truth == 0, 0] == 0).mean() > 0.85


def test_the_order_of_the_rows_changes_nothing():
    years, cue, truth = world(500, 0)
    truth[:100] = 1
    first, second = (
        calibrate(years[at], cue[at], truth[at].clip(1), truth[at].clip(1), CUE) for at in (np.s_[:], np.s_[::-1])
    )
    np.testing.assert_allclose(first.by_age, second.by_age, atol=1e-3)


def test_a_covering_never_narrows_the_interval():
    years, cue, truth = world(2000, 0)
    assert (calibrate(years, -cue, truth, truth, ("mask",)).by_cue > 0).all()


def with_held_out(count, seed):
    years, cue, truth = world(count, seed)
    calibration = calibrate(*world(1000, 0), world(1000, 0)[2], CUE)
    said = calibration.distribution(years, cue)
    return replace(calibration, held_out=HeldOutFaces(truth, years, said.below[:, 0], said.above[:, 0]))


@pytest.mark.parametrize(("age", "rate"), [(18, 0.05), (18, 0.2), (50, 0.1)])
def test_the_false_pass_rate_holds_on_new_faces(age, rate):
    years, cue, truth = world(100_000, 1)
    margins = with_held_out(600, 2).distribution(years, cue).margins(np.array([age]))[:, 0]
    marks = np.hstack([with_held_out(600, seed).pass_marks([age], rate) for seed in range(2, 42)])
    assert rate / 2 < (margins[(truth < age) & (truth >= age - 5), None] > marks).mean() < 1.15 * rate
    assert (margins[truth > 1.8 * age, None] > marks).mean() > 0.9


@given(st.integers(1, 3000))
def test_the_lowest_rate_that_a_refusal_names_is_accepted(count):
    faces = HeldOutFaces(*np.full((4, count), 15.0))
    with pytest.raises(OptionError, match=f"has {count} held-out") as refusal:
        faces.just_under(18, 0.99 / (count + 1))
    assert faces.just_under(18, float(str(refusal.value).split()[-1].rstrip(".")))[1] == 1


def test_an_uncertain_gender_blends_the_two_ages():
    woman, man = Affine(np.zeros(1), 30.0), Affine(np.zeros(1), 40.0)
    years = Heads(woman, woman, (woman, man)).years(np.zeros((101, 1)), np.linspace(0, 1, 101))
    assert years[[0, 50, 100]].tolist() == [30, 35, 40]
    assert 0 <= np.diff(years).min() <= np.diff(years).max() < 0.11


@pytest.mark.parametrize("seed", range(3))
def test_estimates_that_lean_toward_the_commonest_age_are_moved_back_in_order(seed):
    random = np.random.default_rng(seed)
    truth = random.normal(30, 13, 4000).clip(1, 90).round()
    years = 30 + 0.7 * (truth - 30) + random.normal(0, 2, len(truth))
    model = Recentred(Affine(np.ones(1), 0.0), KNOTS, median_shifts(years, truth))
    moved = model.predict(years[:, None])
    for part in ((truth >= 13) & (truth < 18), truth > 50):
        assert abs((moved - truth)[part].mean()) < 0.3 * abs((years - truth)[part].mean())
    assert (np.diff(model.predict(np.arange(120.0)[:, None])) > 0).all()


def test_a_few_of_the_oldest_faces_do_not_bend_the_recentring():
    years = np.append(np.random.default_rng(0).uniform(1, 70, 3000), [84, 88, 92])
    shifts = median_shifts(years, years.round() + 12 * (years > 80))
    assert np.abs(shifts).max() < 0.5
