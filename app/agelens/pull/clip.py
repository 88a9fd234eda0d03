"""Converts the image half of CLIP ViT-B/16 (Radford et al. 2021) to an 8-bit ONNX graph, without torch.

No scale is shared between faces, or even between tokens, so a face's features are its own. Weights keep to 7 bits,
so that processors without VNNI, whose sums could saturate, give equal results.
"""

from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from PIL import Image
from safetensors import safe_open

from agelens.arrays import Floats

_PATCH, _WIDTH, _HEADS, _BLOCKS, _TRAINED_GRID = 16, 768, 12, 12, 14
_MEAN = 255 * np.array([0.48145466, 0.4578275, 0.40821073])
_DEVIATION = 255 * np.array([0.26862954, 0.26130258, 0.27577711])
_PATCHES_BEFORE = (11, 6)  # the blocks ahead of which the mean patch is read; the earlier one keeps skin texture
_NORMED_REACH = 3.5  # deviations that 8 bits span after a layer norm
_GELU_ZERO, _GELU_LEAST_PEAK = 26, 1.5  # a tenth of the range, which then holds GELU's dip to -0.17
_LEAST_PEAK = 128.0  # a face whose brightest level is under this is brightened to it
_RUNTIME = "com.microsoft"


def converted(weights: Path, side: int) -> bytes:
    """The graph takes one (1, side, side, 3) crop of bytes, and gives the class token and two mean patches."""
    with safe_open(weights, "np") as published:
        return _Transformer(published).graph(side)


def _mixed(vectors: Floats) -> Floats:
    """A rotation that spreads each channel over all others, so that CLIP's few huge ones do not use up the 8 bits.

    It keeps a vector's mean and length, so it passes through a layer norm and folds into the weights.
    """
    frequencies = np.arange(_WIDTH // 2 + 1)
    return np.fft.irfft(np.fft.rfft(vectors) * np.exp(1j * np.pi * frequencies**2 / _WIDTH), _WIDTH)


class _Transformer:
    def __init__(self, published: Any) -> None:
        self._published = published
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def graph(self, side: int) -> bytes:
        rotation = self._rotation()
        tokens, patches = self._node("MatMul", self._embedded(side // _PATCH), rotation), {}
        for index in range(_BLOCKS):
            if index in _PATCHES_BEFORE:
                patches[index] = self._node("ReduceMean", self._node("Slice", tokens, [1], [side**2], [1]), [1])
            tokens = self._block(tokens, f"transformer.resblocks.{index}", class_only=index == _BLOCKS - 1)
        read = self._node("Concat", tokens, *(patches[index] for index in _PATCHES_BEFORE), axis=1)
        features = self._node("Flatten", self._node("MatMul", read, self._node("Transpose", rotation)))
        graph = helper.make_graph(
            self._nodes,
            "clip",
            [helper.make_tensor_value_info("pixels", TensorProto.UINT8, [1, side, side, 3])],
            [helper.make_tensor_value_info(features, TensorProto.FLOAT, None)],
            self._constants,
        )
        opsets = [helper.make_opsetid("", 18), helper.make_opsetid(_RUNTIME, 1)]
        model: bytes = helper.make_model(graph, opset_imports=opsets, ir_version=9).SerializeToString()
        return model

    def _rotation(self) -> str:
        """`_mixed` as a matrix. Its rows are shifts of the first, so the file holds only that."""
        channels = np.arange(_WIDTH)
        shifts = self._node("Sub", channels[None], channels[:, None])
        return self._node("Gather", _mixed(np.eye(_WIDTH)[0]), shifts)

    def _embedded(self, grid: int) -> str:
        first, *trained = self._weight("positional_embedding")
        planes = np.array(trained, np.float32).T.reshape(_WIDTH, _TRAINED_GRID, _TRAINED_GRID)
        resized = [Image.fromarray(plane).resize((grid, grid), Image.Resampling.BICUBIC) for plane in planes]
        places = np.vstack([first + self._weight("class_embedding"), np.array(resized).reshape(_WIDTH, -1).T])
        # CLIP was published in half precision, so this loses nothing.
        kernel = self._weight("conv1.weight").transpose(2, 3, 1, 0).reshape(-1, _WIDTH).astype(np.float16)

        levels = self._node("Div", self._node("Sub", self._exposed(grid * _PATCH), _MEAN), _DEVIATION)
        strips = self._node("Reshape", levels, [grid, _PATCH, grid, _PATCH * 3])
        patches = self._node("Reshape", self._node("Transpose", strips, perm=[0, 2, 1, 3]), [1, grid**2, -1])
        tokens = self._node("MatMul", patches, self._floats(kernel))
        tokens = self._node("Add", self._node("Pad", tokens, [0, 1, 0, 0, 0, 0]), places)
        return self._node("LayerNormalization", tokens, self._weight("ln_pre.weight"), self._weight("ln_pre.bias"))

    def _exposed(self, side: int) -> str:
        """CLIP reads a dark face decades off. Only the middle is metered, since a crop's edge may be filler."""
        pixels = self._floats("pixels")
        peak = self._node("ReduceMax", self._node("Slice", pixels, [side // 4] * 2, [3 * side // 4] * 2, [1, 2]))
        gain = self._node("Div", _LEAST_PEAK, self._node("Clip", peak, 1.0, _LEAST_PEAK))
        return self._node("Min", self._node("Mul", pixels, gain), 255.0)

    def _block(self, tokens: str, name: str, class_only: bool) -> str:
        heads = self._from_tokens(tokens, f"{name}.ln_1", f"{name}.attn.in_proj_")
        query, key, value = (self._node("Slice", heads, [at * _WIDTH], [(at + 1) * _WIDTH], [2]) for at in range(3))
        if class_only:
            tokens, query = (self._node("Slice", each, [0], [1], [1]) for each in (tokens, query))
        attended = self._node("MultiHeadAttention", query, key, value, num_heads=_HEADS, domain=_RUNTIME)
        peak = self._node("ReduceMax", self._node("Abs", attended), [-1])
        tokens = self._node("Add", tokens, self._to_tokens(attended, peak, 128, f"{name}.attn.out_proj."))
        wide = self._from_tokens(tokens, f"{name}.ln_2", f"{name}.mlp.c_fc.")
        wide = self._node("QuickGelu", wide, alpha=1.702, domain=_RUNTIME)
        peak = self._node("Max", self._node("ReduceMax", wide, [-1]), _GELU_LEAST_PEAK)
        return self._node("Add", tokens, self._to_tokens(wide, peak, _GELU_ZERO, f"{name}.mlp.c_proj."))

    def _from_tokens(self, tokens: str, norm: str, layer: str) -> str:
        """A layer norm and the linear layer after it. Normed tokens all suit one fixed scale."""
        weights = self._weight(f"{layer}weight")
        bias = self._weight(f"{layer}bias") + weights @ self._weight(f"{norm}.bias")
        normed = self._node("LayerNormalization", tokens, np.ones(_WIDTH))
        return self._product(normed, _NORMED_REACH, 128, _mixed(weights * self._weight(f"{norm}.weight")).T, bias)

    def _to_tokens(self, values: str, peak: str, zero: int, layer: str) -> str:
        """A linear layer whose input is scaled by each token's own `peak`."""
        unit = self._node("Mul", values, self._node("Reciprocal", peak))
        product = self._product(unit, 1, zero, _mixed(self._weight(f"{layer}weight").T))
        return self._node("Add", self._node("Mul", product, peak), _mixed(self._weight(f"{layer}bias")))

    def _product(self, values: str, reach: float, zero: int, weights: Floats, *bias: Floats) -> str:
        step, steps = reach / (255 - zero), np.abs(weights).max(axis=0) / 63
        integers = self._node("QuantizeLinear", values, step, np.uint8(zero)), np.round(weights / steps).astype(np.int8)
        return self._node("MatMulIntegerToFloat", *integers, step, steps, np.uint8(zero), "", *bias, domain=_RUNTIME)

    def _floats(self, values: str | Floats) -> str:
        return self._node("Cast", values, to=TensorProto.FLOAT)

    def _weight(self, name: str) -> Floats:
        weight: Floats = self._published.get_tensor(f"visual.{name}").astype(np.float64)
        return weight

    def _node(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Inputs are other nodes' names, or constants. Returns this node's name."""
        names = [each if isinstance(each, str) else self._constant(np.asarray(each)) for each in inputs]
        self._nodes.append(helper.make_node(operator, names, [name := f"node{len(self._nodes)}"], **attributes))
        return name

    def _constant(self, value: Floats) -> str:
        value = value.astype(np.float32) if value.dtype == np.float64 else value
        self._constants.append(numpy_helper.from_array(value, name := f"constant{len(self._constants)}"))
        return name
