"""A stage as files: its layout as JSON, its numbers in one .npz, its networks as .onnx. No pickles."""

import dataclasses
import io
from collections.abc import Callable
from typing import Any

import numpy as np

from agelens.aging.appearance import AamDescriptor, AppearanceModel, ShapeFrame
from agelens.aging.model import AgingModel, PaperTable
from agelens.aging.points import PointFinder
from agelens.aging.skin import Sheet
from agelens.predictors.calibration import Calibration
from agelens.predictors.decoders import Corrected, MedianScore, Quadratic, Thresholds, TopScore
from agelens.predictors.heads import Heads
from agelens.predictors.kernel import RbfExpansion
from agelens.predictors.larr import Larr
from agelens.predictors.linear import Affine, Chain
from agelens.vision.bif import BifDescriptor
from agelens.vision.descriptors import NetworkDescriptor, PixelDescriptor
from agelens.vision.detect import Detector
from agelens.vision.network import Network

# The names of these classes and of their fields are the bundle format.
KINDS: dict[str, type] = {
    kind.__name__: kind
    for kind in (
        Detector, PixelDescriptor, NetworkDescriptor, Heads, Calibration, Affine, Chain,
        RbfExpansion, Larr, Quadratic, Thresholds, TopScore, MedianScore, Corrected, BifDescriptor, AamDescriptor,
        PointFinder, ShapeFrame, AppearanceModel, Sheet, PaperTable, AgingModel,
    )
}  # fmt: skip


def freeze(name: str, stage: object) -> tuple[Any, dict[str, bytes]]:
    """The layout of `stage`, and its files by name."""
    arrays: dict[str, Any] = {}
    files: dict[str, bytes] = {}

    def layout(value: Any, path: str) -> Any:
        if isinstance(value, Network):
            files[f"{path}.onnx"] = value.model
            return "onnx"
        if isinstance(value, tuple):
            return [layout(item, f"{path}.{index}") for index, item in enumerate(value)]
        if dataclasses.is_dataclass(value):
            names = [field.name for field in dataclasses.fields(value)]
            return {"kind": type(value).__name__} | {key: layout(getattr(value, key), f"{path}.{key}") for key in names}
        arrays[path] = value
        return "npz"

    described = layout(stage, name)
    packed = io.BytesIO()
    np.savez(packed, allow_pickle=False, **arrays)
    return described, files | {f"{name}.npz": packed.getvalue()}


def thaw(name: str, layout: Any, read: Callable[[str], bytes]) -> Any:
    with np.load(io.BytesIO(read(f"{name}.npz")), allow_pickle=False) as packed:
        arrays = dict(packed)

    def build(node: Any, path: str) -> Any:
        if node == "onnx":
            return Network(read(f"{path}.onnx"))
        if node == "npz":
            return arrays[path] if arrays[path].ndim else arrays[path].item()
        if isinstance(node, list):
            return tuple(build(item, f"{path}.{index}") for index, item in enumerate(node))
        return KINDS[node["kind"]](**{key: build(item, f"{path}.{key}") for key, item in node.items() if key != "kind"})

    return build(layout, name)
