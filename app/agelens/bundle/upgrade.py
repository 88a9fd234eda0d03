"""Turns the manifest of an older format into today's, as it is read. Nothing else knows of older formats.

The numbers here are what the code of that format had built in. They never change, whatever today's defaults become.
"""

from typing import Any

Json = dict[str, Any]


def upgraded(manifest: Json) -> Json:
    return _from_format_1(manifest) if manifest["format"] == 1 else manifest


def _array(values: list[Any]) -> Json:
    return {"kind": "array", "values": values}


_TEMPLATE = [[x / 230, y / 230] for x, y in ((75, 79), (155, 79), (115, 123), (82, 156.5), (148, 156.5))]
_VIEW = {
    "kind": "view",
    "template": _array(_TEMPLATE),
    "side": 112,
    "detail": 80,
    "fill": 114,
    "margins": _array([0] * 4),
}
# A square 1.12 times as wide, around the point (0.5, 0.56).
_FINDER_VIEW = _VIEW | {
    "template": _array([[(x + 0.06) / 1.12, y / 1.12] for x, y in _TEMPLATE]),
    "side": 80,
    "detail": 80 * 1.12,
}
_QUALITY = {
    "kind": "quality",
    "view": _VIEW,
    "small_below": 56,
    "blurry_below": -2.75,
    "profile_beyond": 0.55,
    "outline": _array([[0.2, 0.22], [0.8, 0.22], [0.27, 0.8], [0.73, 0.8]]),
}
_QUALITY_CUES = ["enlargement", "sharpness", "greyness"]
_NETWORK_CUES = ["spread_below", "spread_above"]

# For each kind of format 1: its tag today, and the fields that it has gained since.
FORMAT_1_KINDS: dict[str, Json] = {
    "Detector": {
        "kind": "two_stage_detector",
        "view": {"kind": "box_view", "side": 56, "context": 1.45, "detail": 80, "fill": 114},
        "plausible": 0.4,
        "ample_detail": 80,
        "likely": 0.75,
        "convincing": 0.95,
        "print_from": None,
        "narrowest": 2.5,
        "same_place": 0.3,
        "same_face": 0.55,
        "size_slack": 0.75,
        "most_checked": 2000,
        "most_glanced": 2,
        "glance_slack": 1,
        "turned_glance_slack": 1,
        # It had no second check, no rule for close-ups, and no finer, brightened or sideways look.
        "doubtful": 1,
        "settled": 0,
        "close_up_from": None,
        "smallest_face": None,
        "dark_below": 0,
        "room_beside": 0,
        # So these are never used.
        "clear": 0.98,
        "close_up_threshold": 0.45,
        "finer_face": 16,
        "near_limit": 1.5,
        "faint_below": 1.25,
        "min_further_proposal": 0.2,
        "most_pixels": 1_500_000,
        "brightened_to": 180,
        "darkest": 6,
        "sideways_face": 32,
    },
    "PixelDescriptor": {"kind": "pixel_descriptor", "view": _VIEW},
    "BifDescriptor": {"kind": "bif_descriptor", "view": _VIEW},
    "AamDescriptor": {"kind": "aam_descriptor"},
    "NetworkDescriptor": {"kind": "network_descriptor", "view": _VIEW, "batch": 4},
    "Heads": {"kind": "heads", "sure_gender": 0.97},
    "Affine": {"kind": "affine"},
    "Chain": {"kind": "chain"},
    "RbfExpansion": {"kind": "rbf_expansion"},
    "Larr": {"kind": "larr"},
    "Quadratic": {"kind": "quadratic"},
    "Thresholds": {"kind": "thresholds"},
    "TopScore": {"kind": "top_score"},
    "MedianScore": {"kind": "median_score"},
    "Corrected": {"kind": "corrected"},
    "Calibration": {
        "kind": "calibration",
        "cues": _QUALITY_CUES,
        "coverings": None,
        "held_out": None,
        "correlation": 1.0,
        "open_below": 0.0,
    },
    "AgingModel": {
        "kind": "aging_model",
        "head": None,
        "younger_share": 0.8,
        "shape_share": 0.68,
        "hue_share": 0.35,
        "crispness": 0.0,
        "family_reach": 15.0,
        "family_prior": 2.0,
        "family_lean": 0.7,
        "family_texture": 0.2,
    },
    "PointFinder": {"kind": "point_finder", "view": _FINDER_VIEW},
    "ShapeFrame": {"kind": "shape_frame"},
    "AppearanceModel": {"kind": "appearance_model"},
    "Sheet": {"kind": "sheet"},
    "PaperTable": {"kind": "paper_table"},
}


def _from_format_1(manifest: Json) -> Json:
    """Format 1 named its kinds by class, and found a number or a network by its place in the layout."""

    def layout(node: Any, path: str) -> Any:
        if node == "onnx":
            return {"kind": "onnx", "file": f"{path}.onnx"}
        if node == "npz":
            return {"kind": "array", "key": path}
        if isinstance(node, list):
            return [layout(item, f"{path}.{index}") for index, item in enumerate(node)]
        fields = {key: layout(item, f"{path}.{key}") for key, item in node.items() if key != "kind"}
        fields = FORMAT_1_KINDS.get(node["kind"], {"kind": node["kind"]}) | fields
        if node["kind"] == "NetworkDescriptor":
            fields["view"] = _VIEW | {"margins": fields.pop("margins")}
        return fields

    stages = {name: layout(stage, name) for name, stage in manifest["stages"].items()}
    if "calibration" in stages:
        stages["quality"] = _QUALITY
        if stages.get("descriptor", {}).get("kind") == "network_descriptor":
            stages["calibration"]["cues"] = _QUALITY_CUES + _NETWORK_CUES
    return manifest | {"format": 2, "stages": stages}
