"""One age and one gender from several estimates of a person, be they of photos or of a video's frames."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from agelens.answer import Assessment, ages_and_genders
from agelens.arrays import Floats, Records
from agelens.predictors.calibration import AgeDistribution, Calibration
from agelens.results import Options

_WEIGHT_A_FLAG = 0.5  # the calibration has no cue for a face in profile, or cut off
_ONE_SIGMA = (0.1587, 0.8413)


@dataclass(frozen=True)
class Estimate:
    years: float
    below: float  # the scales of its error
    above: float
    male: float
    flags: int

    @classmethod
    def of(cls, face: Assessment) -> Estimate:
        return cls(face.ages.years.item(), face.ages.below.item(), face.ages.above.item(), face.male.item(),
                   len(face.flags[0]))  # fmt: skip


def weakness(flags: Sequence[str], quality: Records) -> tuple[float, ...]:
    """Sorts pictures of a face from best to worst. It ignores their estimates, so that choosing by it adds no bias."""
    return len(flags), quality["enlargement"].item(), -quality["sharpness"].item()


def combined(estimates: Sequence[Estimate], shape: Calibration, correlation: float, options: Options) -> dict[str, Any]:
    """The fields `age` and `gender`. `correlation` is that of the estimates' errors; at 1, nothing narrows."""
    years = np.array([each.years for each in estimates])
    scales = np.array([(each.below, each.above) for each in estimates])
    weights = _weights(years, scales, shape) * _WEIGHT_A_FLAG ** np.array([each.flags for each in estimates])
    weights /= weights.sum()
    mean, scale = weights @ years, weights @ scales
    variance = correlation * scale**2 + (1 - correlation) * (weights**2 @ scales**2)  # of a weighted mean
    discord = _discord(years - mean, scales, shape, correlation)

    def distribution(below: float, above: float) -> AgeDistribution:
        return AgeDistribution(shape, np.array([[mean]]), np.array([[below]]), np.array([[above]]))

    # Pass marks were set on single photos. A smaller scale below the estimate would make passing easier, and so would
    # a larger one above it, so a verdict is given neither.
    cautious = distribution(np.sqrt(scale[0] ** 2 + discord[0]), scale[1])
    male = np.array([weights @ [each.male for each in estimates]])
    return ages_and_genders(distribution(*np.sqrt(variance + discord)), male, options, cautious)[0]


def _weights(years: Floats, scales: Floats, shape: Calibration) -> Floats:
    """Inverse variances, beside what is usual at each age: errors grow with age, and would favour young estimates."""
    usual = shape.distribution(years, np.zeros((len(years), len(shape.cues))))
    weights: Floats = ((usual.below + usual.above)[:, 0] / scales.sum(axis=1)) ** 2
    return weights


def _discord(gaps: Floats, scales: Floats, shape: Calibration, correlation: float) -> Floats:
    """The variance below the mean and above it, in squared scales, beyond what one person's pictures would show.

    Every estimate counts alike here: a photo of someone else must not be hidden by its low weight.
    """
    sigma = np.ptp(np.interp(_ONE_SIGMA, shape.shares, shape.errors)) / 2
    seen = 2 * np.mean(np.column_stack([gaps.clip(max=0), gaps.clip(min=0)]) ** 2, axis=0) / sigma**2
    expected = (1 - correlation) * (1 - 1 / len(gaps)) * np.mean(scales**2, axis=0)
    beyond: Floats = (seen - expected).clip(min=0)
    return beyond
