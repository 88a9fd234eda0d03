"""What can go wrong with training data."""

from agelens.errors import AgelensError


class DataError(AgelensError):
    code = "bad_data"
