"""From a trained network to an ONNX file, exact or with 8-bit weights."""

import io
import logging
import tempfile
import warnings
from pathlib import Path

import numpy as np
import onnx
import torch
from onnxruntime import quantization
from torch import Tensor, nn

from agelens.arrays import Pixels
from agelens.vision.network import Network
from agelens_train.networks.compensate import round_weights
from agelens_train.networks.mobilenet import GREY_DEVIATION, GREY_MEAN
from agelens_train.networks.ranges import take_ranges

_BATCH = 8


def to_onnx(model: nn.Module, side: int, any_size: bool = False) -> bytes:
    """Export with a byte input named `pixels`, of any batch length."""
    axes = {0: "batch"} | ({1: "height", 2: "width"} if any_size else {})
    example = torch.zeros((2, side, side, 3), dtype=torch.uint8)
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        # The tracing exporter writes no source paths into the file; its successor does.
        torch.onnx.export(
            model.eval(),
            (example,),
            file,  # type: ignore[arg-type]
            input_names=["pixels"],
            dynamic_axes={"pixels": axes},
            opset_version=17,
            dynamo=False,
        )
    return file.getvalue()


def in_half_precision(model: bytes) -> bytes:
    """Half the file. The weights are widened again as it loads, so it runs as fast as before."""
    graph = onnx.load_from_string(model)
    for weights in graph.graph.initializer:
        if weights.data_type == onnx.TensorProto.FLOAT and len(weights.dims) > 1:
            name, values = weights.name, onnx.numpy_helper.to_array(weights)
            weights.CopyFrom(onnx.numpy_helper.from_array(values.astype(np.float16), f"{name}.half"))
            graph.graph.node.insert(0, onnx.helper.make_node("Cast", [weights.name], [name], to=onnx.TensorProto.FLOAT))
    halved: bytes = graph.SerializeToString()
    return halved


class _Examples(quantization.CalibrationDataReader):
    def __init__(self, crops: Tensor) -> None:
        self._batches = (batch.numpy() for batch in torch.split(crops, _BATCH))

    def get_next(self) -> dict[str, Pixels] | None:
        return next(({"pixels": batch} for batch in self._batches), None)


def quantized(model: nn.Module, crops: Tensor, any_size: bool = False) -> Network:
    """The convolutions run in integers, on levels that suit the `crops`; a layer that gives the output stays exact.

    Weights keep to 7 bits, so that processors without VNNI, whose sums could saturate, give equal results.
    """
    round_weights(model, crops)
    take_ranges(model, crops)
    graph = onnx.load_from_string(to_onnx(model, crops.shape[1], any_size))
    widened, _, scaling = (
        next(node for node in graph.graph.node if node.op_type == kind) for kind in ("Cast", "Sub", "Mul")
    )
    scaled = scaling.output[0]
    as_bytes = {"scale": np.array(1 / GREY_DEVIATION, np.float32), "zero_point": np.array(GREY_MEAN, np.uint8)}
    outputs = {output.name for output in graph.graph.output}
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "quantized.onnx")
        logging.disable(logging.WARNING)  # advice on pre-processing, which these plain graphs do not need
        quantization.quantize_static(
            graph,
            file,
            _Examples(crops),
            op_types_to_quantize=["Conv", "Clip", "Add", "Resize"],
            nodes_to_exclude=[node.name for node in graph.graph.node if outputs & set(node.output)],
            per_channel=True,
            reduce_range=True,
            activation_type=quantization.QuantType.QUInt8,
            extra_options={"TensorQuantOverrides": {scaled: [as_bytes]}},
        )
        logging.disable(logging.NOTSET)
        return Network(_reading_bytes(onnx.load(file), widened.input[0], scaled))


def _reading_bytes(model: onnx.ModelProto, pixels: str, scaled: str) -> bytes:
    """Scaling the pixels and quantizing them again gives the same bytes, so both steps go."""
    again = next(node for node in model.graph.node if scaled in node.input)
    again.CopyFrom(onnx.helper.make_node("Identity", [pixels], again.output))
    ends = ([each.name for each in side] for side in (model.graph.input, model.graph.output))
    pruned: bytes = (
        onnx.utils.Extractor(onnx.shape_inference.infer_shapes(model)).extract_model(*ends).SerializeToString()
    )
    return pruned
