"""Reads an exported network's weights back into the model that made it, so that training can go on."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from agelens.arrays import Floats
from agelens.errors import OptionError
from agelens.vision.network import Network

_Norm = nn.BatchNorm1d | nn.BatchNorm2d


def load_exported(model: nn.Module, exported: Network, examples: Tensor) -> None:
    """Export folded away the batch normalization that follows each layer of `model` without a bias.

    It is restored from the statistics of `examples`, so that the model gives what `exported` does.
    """
    layers = [each for each in model.modules() if isinstance(each, nn.Conv2d | nn.Linear)]
    norms = (each for each in model.modules() if isinstance(each, _Norm))
    folded = list(_folded_layers(exported))
    if [weights.shape for weights, _ in folded] != [tuple(layer.weight.shape) for layer in layers]:
        raise OptionError("The base's network has another architecture, so training cannot go on from it.")
    hooks = []
    for layer, (weights, bias) in zip(layers, folded, strict=True):
        if layer.bias is not None:
            layer.weight.data, layer.bias.data = torch.tensor(weights), torch.tensor(bias)
            continue
        # Rows of like length, as training left them: the optimizers' steps are sized for that.
        lengths = torch.tensor(weights).flatten(1).norm(dim=1) + 1e-12
        layer.weight.data = (torch.tensor(weights).flatten(1) / lengths[:, None]).reshape(weights.shape)
        hooks.append(next(norms).register_forward_pre_hook(partial(_restore, lengths, torch.tensor(bias))))
    with torch.no_grad():
        model.eval()(examples)
    for hook in hooks:
        hook.remove()


def _restore(scale: Tensor, bias: Tensor, norm: _Norm, inputs: tuple[Tensor]) -> None:
    variance, mean = torch.var_mean(inputs[0].transpose(0, 1).flatten(1), dim=1)
    norm.running_mean, norm.running_var = mean, variance
    norm.weight.data, norm.bias.data = scale * (variance + norm.eps).sqrt(), bias + scale * mean


def _folded_layers(exported: Network) -> Iterator[tuple[Floats, Floats]]:
    graph = onnx.load_from_string(exported.model).graph
    arrays = {each.name: onnx.numpy_helper.to_array(each) for each in graph.initializer}
    for node, following in zip(graph.node, [*graph.node[1:], None], strict=True):
        if node.op_type == "DequantizeLinear" and node.input[0] in arrays:
            # Weights are quantized about zero, with a scale for each output channel.
            arrays[node.output[0]] = (arrays[node.input[0]].T * arrays[node.input[1]]).T.astype(np.float32)
        elif node.op_type in ("Conv", "Gemm"):
            yield arrays[node.input[1]], arrays[node.input[2]]
        elif node.op_type == "MatMul" and following and following.op_type == "BatchNormalization":
            gain, shift, mean, variance = (arrays[name] for name in following.input[1:])
            gain = gain / np.sqrt(variance + 1e-5)
            yield arrays[node.input[1]].T * gain[:, None], shift - mean * gain
