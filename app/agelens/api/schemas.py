"""The shapes that only HTTP has."""

from typing import Literal

from pydantic import BaseModel, Field

from agelens.api.problems import Problem
from agelens.api.settings import ServiceLimits
from agelens.bundle.folder import Manifest
from agelens.results import Prediction


class BatchItem(BaseModel):
    """Has either a `result` or an `error`."""

    filename: str = Field(examples=["photo.jpg"])
    result: Prediction | None = None
    error: Problem | None = None


class BatchPrediction(BaseModel):
    results: list[BatchItem] = Field(description="In the order of the files.")


class ModelInfo(BaseModel):
    model: str = Field(examples=["default@3fa1c09e"])
    manifest: Manifest
    metrics: dict[str, object] = Field(description="Figures on held-out photos, by data set.")
    limits: ServiceLimits


class Health(BaseModel):
    status: Literal["ok"]
