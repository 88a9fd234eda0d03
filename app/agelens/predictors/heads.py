"""What turns a descriptor into gender and age."""

from dataclasses import dataclass

import numpy as np

from agelens.arrays import Floats, logistic
from agelens.predictors.linear import Affine, Predictor

OLDEST = 120.0


@dataclass(frozen=True)
class Heads:
    manifold: Affine  # standardization, PCA and OLPP as one matrix
    gender: Predictor  # descriptor to the calibrated log odds of male
    ages: tuple[Predictor, ...]  # manifold to age: for women and for men, or one for all
    sure_gender: float = 0.97  # beyond this chance, the other gender's model would move the age by weeks

    def male_chance(self, features: Floats) -> Floats:
        return logistic(self.gender.predict(features))

    def years(self, manifold: Floats, male: Floats) -> Floats:
        """An uncertain gender blends the two age models."""
        male = np.minimum(np.maximum((male - 0.5) / (2 * self.sure_gender - 1) + 0.5, 0), 1)
        shares = (1 - male, male) if len(self.ages) == 2 else (np.ones_like(male),)
        years = np.zeros(len(manifold))
        for model, share in zip(self.ages, shares, strict=True):
            if (needed := share > 0).any():
                years[needed] += share[needed] * model.predict(manifold[needed])
        return np.minimum(np.maximum(years, 0), OLDEST)
