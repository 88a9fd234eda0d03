"""CLIP (Radford et al. 2021) says which of two captions fits a photo better. It needs no labelled examples."""

from collections.abc import Sequence

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn import functional

from agelens.arrays import Floats, Pixels
from agelens_train.networks.mobilenet import standardized

REPOSITORY = "timm/vit_base_patch16_clip_224.openai"
SIDE = 224
_PATCH, _LAYERS, _HEAD_WIDTH = 16, 12, 64


class ZeroShot:
    def __init__(self, questions: Sequence[tuple[str, str]]) -> None:
        """Each question is a caption that says yes, and one that says no."""
        published = load_file(hf_hub_download(REPOSITORY, "open_clip_model.safetensors"))
        self._weights = {name: each.bfloat16() for name, each in published.items()}
        self._tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
        self._directions = torch.stack([self._caption(yes) - self._caption(no) for yes, no in questions])

    def __call__(self, crop: Pixels) -> Floats:
        """The log odds of yes, for each question."""
        weights, pixels = self._weights, standardized(torch.from_numpy(crop[None])).bfloat16()
        patches = functional.conv2d(pixels, weights["visual.conv1.weight"], stride=_PATCH)[0].flatten(1).T
        tokens = torch.vstack([weights["visual.class_embedding"], patches]) + weights["visual.positional_embedding"]
        tokens = self._transformer(self._normed(tokens, "visual.ln_pre"), "visual.transformer", causal=False)
        photo = functional.normalize(
            (self._normed(tokens[0], "visual.ln_post") @ weights["visual.proj"]).float(), dim=0
        )
        return np.array(weights["logit_scale"].float().exp() * self._directions @ photo)

    def _caption(self, text: str) -> Tensor:
        weights, words = self._weights, self._tokenizer.encode(text).ids
        tokens = weights["token_embedding.weight"][words] + weights["positional_embedding"][: len(words)]
        last = self._normed(self._transformer(tokens, "transformer", causal=True)[-1], "ln_final")
        return functional.normalize((last @ weights["text_projection"]).float(), dim=0)

    def _transformer(self, tokens: Tensor, name: str, causal: bool) -> Tensor:
        for block in (f"{name}.resblocks.{layer}" for layer in range(_LAYERS)):
            mixed = self._linear(self._normed(tokens, f"{block}.ln_1"), f"{block}.attn.in_proj_")
            query, key, value = mixed.reshape(1, len(tokens), 3, -1, _HEAD_WIDTH).permute(2, 0, 3, 1, 4)
            attended = functional.scaled_dot_product_attention(query, key, value, is_causal=causal)
            tokens = tokens + self._linear(attended[0].transpose(0, 1).flatten(1), f"{block}.attn.out_proj.")
            wide = self._linear(self._normed(tokens, f"{block}.ln_2"), f"{block}.mlp.c_fc.")
            tokens = tokens + self._linear(wide * torch.sigmoid(1.702 * wide), f"{block}.mlp.c_proj.")
        return tokens

    def _linear(self, tokens: Tensor, prefix: str) -> Tensor:
        return functional.linear(tokens, self._weights[f"{prefix}weight"], self._weights[f"{prefix}bias"])

    def _normed(self, tokens: Tensor, name: str) -> Tensor:
        return functional.layer_norm(
            tokens, tokens.shape[-1:], self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]
        )
