"""The papers' methods as scikit-learn estimators."""

from agelens_train.estimators.cumulative import CumulativeAttributes
from agelens_train.estimators.group_lasso import GroupLassoRidge
from agelens_train.estimators.joint import JointGenderAge
from agelens_train.estimators.larr import LARR
from agelens_train.estimators.olpp import OLPP
from agelens_train.estimators.quadratic import QuadraticModel
from agelens_train.estimators.ranking import MultiLabelRanking

__all__ = [
    "LARR",
    "OLPP",
    "CumulativeAttributes",
    "GroupLassoRidge",
    "JointGenderAge",
    "MultiLabelRanking",
    "QuadraticModel",
]
