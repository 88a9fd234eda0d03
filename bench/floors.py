"""The least that the networks could take: their multiply-adds at the core's peak. Needs the onnx package."""

import math
import statistics
from collections import Counter
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np
import onnx
import typer

from agelens import Estimator
from agelens.process import claim_process
from agelens.vision.network import Network
from agelens.vision.two_stage import TwoStageDetector
from bench.common import seconds, show
from bench.photos import Photos

_CHANNELS, _SIDE = 512, 32


@cache
def multiply_adds(network: Network, shape: tuple[int, ...]) -> int:
    model = onnx.load_from_string(network.model)
    for axis, length in zip(model.graph.input[0].type.tensor_type.shape.dim, shape, strict=True):
        axis.dim_value = length
    del model.graph.value_info[:]
    graph = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    shapes = {each.name: list(each.dims) for each in graph.initializer} | {
        each.name: [axis.dim_value for axis in each.type.tensor_type.shape.dim]
        for each in (*graph.value_info, *graph.output)
    }
    products = (node for node in graph.node if node.op_type in ("Conv", "Gemm"))
    return sum(math.prod(shapes[node.output[0]]) * math.prod(shapes[node.input[1]][1:]) for node in products)


def _work(estimator: Estimator, photo: bytes) -> Counter[Network]:
    with patch.object(Network, "__call__", autospec=True, side_effect=Network.__call__) as run:
        estimator.predict(photo)
    work: Counter[Network] = Counter()
    for network, batch in (call.args for call in run.call_args_list):
        work[network] += multiply_adds(network, batch.shape)
    return work


def _peak() -> float:
    """Multiply-adds a second, in one wide convolution: ONNX Runtime's kernels outrun numpy's."""
    model = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["": 17]>
        peak (float[1, {_CHANNELS}, {_SIDE}, {_SIDE}] pixels) => (float[1, ?, ?, ?] output)
        {{ output = Conv(pixels, weights) }}""")
    weights = np.ones((_CHANNELS, _CHANNELS, 3, 3), np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "weights"))
    network, maps = Network(model.SerializeToString()), np.ones((1, _CHANNELS, _SIDE, _SIDE), np.float32)
    return weights.size * (_SIDE - 2) ** 2 / min(seconds(lambda: network(maps)) for _ in range(30))


def main(data: Path, split: str = "test") -> None:
    claim_process()
    peak, estimator, rows = _peak(), Estimator(), {}
    detector = estimator.bundle.detector
    assert isinstance(detector, TwoStageDetector)
    for kind, photos in Photos(data, split).jpegs().items():
        works = [_work(estimator, photo) for photo in photos]
        # An 8-bit multiply-add takes a quarter of a float's time at best, with VNNI.
        detect = [work[detector.proposer] / 4 + work[detector.verifier] for work in works]
        describe = [work.total() - work[detector.proposer] - work[detector.verifier] for work in works]
        rows[kind] = {
            stage: 1000 * statistics.median(each) / peak for stage, each in (("detect", detect), ("describe", describe))
        }
    show(f"Floors in ms, at {peak / 1e9:.0f} billion multiply-adds a second", rows)


if __name__ == "__main__":
    typer.run(main)
