"""The papers' methods as scikit-learn estimators."""

from train.estimators.cumulative import CumulativeAttributes
from train.estimators.group_lasso import GroupLassoRidge
from train.estimators.joint import JointGenderAge
from train.estimators.larr import LARR
from train.estimators.olpp import OLPP
from train.estimators.quadratic import QuadraticModel
from train.estimators.ranking import MultiLabelRanking

__all__ = [
    "LARR",
    "OLPP",
    "CumulativeAttributes",
    "GroupLassoRidge",
    "JointGenderAge",
    "MultiLabelRanking",
    "QuadraticModel",
]
