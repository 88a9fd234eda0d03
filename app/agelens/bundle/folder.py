"""Reads and checks a model folder."""

import hashlib
import json
import os
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, Field

from agelens.aging.model import AgingModel
from agelens.bundle.names import NETWORK_SOURCE, located
from agelens.bundle.stored import thaw
from agelens.bundle.upgrade import upgraded
from agelens.errors import BundleError
from agelens.predictors.calibration import Calibration
from agelens.predictors.heads import Heads
from agelens.vision.descriptors import Descriptor
from agelens.vision.detect import Detector
from agelens.vision.quality import Quality
from agelens.vision.view import View

FORMAT = 2
MANIFEST = "manifest.json"
_REQUIRED_STAGES = ("detector", "descriptor", "heads", "calibration", "quality")
_OPTIONAL_STAGES = ("gender_descriptor", "aging")
FITTED_ON = "fitted_on"  # an optional stage that serving never loads


class Manifest(BaseModel):
    format: int
    name: str
    stages: dict[str, Any] = Field(description="The layout of each stage.")
    settings: dict[str, Any] = Field(description="How each stage was trained.")
    training_data: dict[str, Any] = Field(description="What each stage was trained on.")
    metrics: dict[str, Any] = Field(description="Figures on held-out photos, by data set.")
    files: dict[str, str] = Field(description="The SHA-256 of each file.")


class Folder:
    """A bundle on disk. One that is still being built may lack the later stages."""

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self.path = located(path)
        file = self.path / MANIFEST
        try:
            fields = json.loads(self._read(MANIFEST))
            if fields["format"] > FORMAT:
                raise BundleError(
                    f"{file} has format {fields['format']}; this agelens reads up to {FORMAT}. Upgrade agelens."
                )
            self.manifest = Manifest.model_validate(upgraded(fields))
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise BundleError(f"{file} is damaged: it is not a bundle's manifest.") from error
        if unknown := sorted(self.manifest.stages.keys() - {*_REQUIRED_STAGES, *_OPTIONAL_STAGES, FITTED_ON}):
            raise BundleError(f"{file} is damaged, or needs a newer agelens: the stage {unknown[0]!r} is unknown.")
        # Of the manifest as it is stored, so that a bundle has the same id in every release.
        contents = json.dumps([fields["stages"], fields["files"]], sort_keys=True)
        self.id = f"{self.manifest.name}@{hashlib.sha256(contents.encode()).hexdigest()[:8]}"

    def _read(self, name: str) -> bytes:
        try:
            return (self.path / name).read_bytes()
        except OSError as error:
            raise BundleError(f"{self.path / name} cannot be read: {error.strerror}.") from error

    def checked(self, name: str) -> bytes:
        data = self._read(name)
        if hashlib.sha256(data).hexdigest() != self.manifest.files.get(name):
            raise BundleError(f"{self.path / name} is damaged: its SHA-256 is not the one in {MANIFEST}.")
        return data

    def stage(self, name: str) -> Any:
        if name not in self.manifest.stages:
            raise BundleError(f"{self.path / MANIFEST} has no {name}. `agelens-train fit` completes a bundle.")
        try:
            return thaw(name, self.manifest.stages[name], self.checked)
        except (ValueError, TypeError) as error:
            raise BundleError(
                f"{self.path / MANIFEST} is damaged, or needs a newer agelens: in its {name}, {error}."
            ) from error

    def optional_stage(self, name: str) -> Any:
        return self.stage(name) if name in self.manifest.stages else None


@dataclass(frozen=True)
class Bundle:
    id: str
    manifest: Manifest
    detector: Detector
    descriptor: Descriptor
    heads: Heads
    calibration: Calibration
    quality: Quality
    gender_descriptor: Descriptor | None  # where the gender model reads another descriptor than the age models
    aging: AgingModel | None

    @classmethod
    def load(cls, path: str | os.PathLike[str] | None = None) -> Bundle:
        folder = Folder(path)
        if (folder.path / NETWORK_SOURCE).exists():
            raise BundleError(f"{folder.path} lacks its network. Run `agelens pull large`; the model is then `large`.")
        stages = {name: folder.stage(name) for name in _REQUIRED_STAGES}
        optional = {name: folder.optional_stage(name) for name in _OPTIONAL_STAGES}
        return cls(folder.id, folder.manifest, **stages, **optional)

    @property
    def views(self) -> tuple[View, View, View]:
        """Those that quality, age and gender are read from."""
        return self.quality.view, self.descriptor.view, (self.gender_descriptor or self.descriptor).view
