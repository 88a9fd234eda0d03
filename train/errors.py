"""What can go wrong with training data."""

from app.errors import AgelensError


class DataError(AgelensError):
    code = "bad_data"
