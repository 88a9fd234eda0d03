from dataclasses import replace

import numpy as np
import pytest

from agelens import Estimator
from agelens.bundle.folder import Folder
from agelens.bundle.writing import Draft
from agelens.predictors.age_check import HeldOutFaces


@pytest.fixture(scope="session")
def checking(estimator):
    """The default networks, with 99 held-out teenagers and a correlation that lets an interval narrow."""
    ages = np.linspace(13, 17.9, 99)
    faces = HeldOutFaces(ages, ages + np.random.default_rng(0).normal(0, 3, 99), np.full(99, 2.0), np.full(99, 2.0))
    calibration = replace(estimator.bundle.calibration, held_out=faces, correlation=0.6)
    return Estimator(replace(estimator.bundle, calibration=calibration))


@pytest.fixture(scope="session")
def checking_folder(checking, tmp_path_factory):
    folder = tmp_path_factory.mktemp("checking") / "bundle"
    draft = Draft().inherit(Folder(None), ["detector", "descriptor", "gender_descriptor", "heads", "quality"])
    draft.add("calibration", checking.bundle.calibration, {}, {})
    draft.write(folder)
    return folder
