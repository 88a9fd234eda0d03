"""A stage as files: its layout as JSON, its numbers in one .npz, its networks as .onnx. No pickles."""

import dataclasses
import io
import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from agelens.aging.appearance import AamDescriptor, AppearanceModel, ShapeFrame
from agelens.aging.model import AgingModel, HeadModel, PaperTable
from agelens.aging.parts import Segmenter
from agelens.aging.points import PointFinder
from agelens.aging.skin import Sheet
from agelens.bundle.fitted_on import PhotoDigests
from agelens.predictors.age_check import HeldOutFaces
from agelens.predictors.calibration import Calibration
from agelens.predictors.coverings import Coverings
from agelens.predictors.decoders import Corrected, MedianScore, Quadratic, Recentred, Thresholds, TopScore
from agelens.predictors.heads import Heads
from agelens.predictors.kernel import RbfExpansion
from agelens.predictors.larr import Larr
from agelens.predictors.linear import Affine, Chain
from agelens.vision.bif import BifDescriptor
from agelens.vision.descriptors import NetworkDescriptor, PixelDescriptor
from agelens.vision.network import Network
from agelens.vision.quality import Quality
from agelens.vision.two_stage import TwoStageDetector
from agelens.vision.view import BoxView, View

# These tags and the names of the classes' fields are the bundle format. The classes' own names are free.
KINDS: dict[str, type] = {
    "view": View,
    "box_view": BoxView,
    "two_stage_detector": TwoStageDetector,
    "quality": Quality,
    "pixel_descriptor": PixelDescriptor,
    "bif_descriptor": BifDescriptor,
    "aam_descriptor": AamDescriptor,
    "network_descriptor": NetworkDescriptor,
    "heads": Heads,
    "affine": Affine,
    "chain": Chain,
    "rbf_expansion": RbfExpansion,
    "larr": Larr,
    "quadratic": Quadratic,
    "thresholds": Thresholds,
    "top_score": TopScore,
    "median_score": MedianScore,
    "corrected": Corrected,
    "recentred": Recentred,
    "calibration": Calibration,
    "coverings": Coverings,
    "held_out_faces": HeldOutFaces,
    "aging_model": AgingModel,
    "head_model": HeadModel,
    "segmenter": Segmenter,
    "point_finder": PointFinder,
    "shape_frame": ShapeFrame,
    "appearance_model": AppearanceModel,
    "sheet": Sheet,
    "paper_table": PaperTable,
    "photo_digests": PhotoDigests,
}
_TAGS = {kind: tag for tag, kind in KINDS.items()}


def freeze(name: str, stage: object) -> tuple[Any, dict[str, bytes]]:
    """The layout of `stage`, and its files by name."""
    arrays: dict[str, Any] = {}
    files: dict[str, bytes] = {}

    def layout(value: Any, path: str) -> Any:
        if isinstance(value, np.generic | np.ndarray) and not value.ndim:
            value = value.item()
        if value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
            return value
        if isinstance(value, Network):
            files[f"{path}.onnx"] = value.model
            return {"kind": "onnx", "file": f"{path}.onnx"}
        if isinstance(value, tuple):
            return [layout(item, f"{path}.{index}") for index, item in enumerate(value)]
        if dataclasses.is_dataclass(value):
            names = [field.name for field in dataclasses.fields(value)]
            return {"kind": _TAGS[type(value)]} | {key: layout(getattr(value, key), f"{path}.{key}") for key in names}
        arrays[path] = value
        return {"kind": "array", "key": path}

    described = layout(stage, name)
    packed = io.BytesIO()
    np.savez(packed, allow_pickle=False, **arrays)
    return described, files | ({f"{name}.npz": packed.getvalue()} if arrays else {})


def thaw(name: str, layout: Any, read: Callable[[str], bytes]) -> Any:
    """The stage that `layout` describes. One that this release does not fully know raises a ValueError."""

    @cache
    def arrays() -> dict[str, Any]:
        with np.load(io.BytesIO(read(f"{name}.npz")), allow_pickle=False) as packed:
            return dict(packed)

    def build(node: Any) -> Any:
        match node:
            case {"kind": "onnx", "file": file}:
                return Network(read(file))
            case {"kind": "array", "values": values}:
                return np.array(values)
            case {"kind": "array", "key": key}:
                if key not in arrays():
                    raise ValueError(f"the array {key!r} is missing")
                return arrays()[key] if arrays()[key].ndim else arrays()[key].item()
            case {"kind": tag}:
                fields = {key: item for key, item in node.items() if key != "kind"}
                return _kind(tag, set(fields))(**{key: build(item) for key, item in fields.items()})
            case dict():
                raise ValueError("a part has no kind")
            case list():
                return tuple(map(build, node))
        return node

    return build(layout)


def _kind(tag: str, stored: set[str]) -> type:
    """Every field must be stored: a default in the code could change, and the bundle's answers with it."""
    if tag not in KINDS:
        raise ValueError(f"the kind {tag!r} is unknown")
    fields = {field.name for field in dataclasses.fields(KINDS[tag])}
    if odd := sorted(fields ^ stored):
        raise ValueError(f"the field {odd[0]!r} of {tag!r} is {'missing' if odd[0] in fields else 'unknown'}")
    return KINDS[tag]
