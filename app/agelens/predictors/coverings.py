"""Tells from a descriptor's features what hides a face, so that calibration can doubt that face more."""

from dataclasses import dataclass

import numpy as np

from agelens.arrays import Floats, logistic
from agelens.predictors.linear import Affine

NAMES = ("mask", "sunglasses", "covered_hair", "darkness")


@dataclass(frozen=True)
class Coverings:
    probe: Affine  # features to the log odds of each of NAMES
    gender_doubt: Floats  # how far each shrinks the log odds of the gender, in logs

    def chances(self, features: Floats) -> Floats:
        return logistic(self.probe.predict(features))

    def doubted(self, male: Floats, covered: Floats) -> Floats:
        """The chance of male, drawn toward a half. It never crosses it."""
        kept = np.exp(-covered @ self.gender_doubt)
        odds = male**kept
        doubted: Floats = odds / (odds + (1 - male) ** kept)
        return doubted
