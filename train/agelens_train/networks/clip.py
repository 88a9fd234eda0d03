"""The image half of CLIP ViT-B/16 (Radford et al. 2021), frozen. It only tutors the descriptor network."""

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

WEIGHTS = "timm/vit_base_patch16_clip_224.openai"
_PATCH, _WIDTH, _HEADS, _BLOCKS, _TRAINED_GRID = 16, 768, 12, 12, 14
_MEAN, _DEVIATION = torch.tensor([122.8, 116.7, 104.1]), torch.tensor([68.5, 66.6, 70.3])
_PRECISION = torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else torch.float32  # emulated is slower


class Clip:
    """Reads crops of `side` pixels, a multiple of 16."""

    def __init__(self, side: int) -> None:
        published = load_file(hf_hub_download(WEIGHTS, "open_clip_model.safetensors"))
        self._weights = {
            name.removeprefix("visual."): value.to(_PRECISION) for name, value in published.items() if "visual." in name
        }
        first, grid = torch.split(published["visual.positional_embedding"], [1, _TRAINED_GRID**2])
        grid = functional.interpolate(
            grid.T.reshape(1, _WIDTH, _TRAINED_GRID, -1), side // _PATCH, mode="bicubic", antialias=True
        )
        self._places = torch.cat([first + published["visual.class_embedding"], grid.flatten(2)[0].T]).to(_PRECISION)

    def _normed(self, tokens: Tensor, name: str) -> Tensor:
        return functional.layer_norm(tokens, (_WIDTH,), self._weights[f"{name}.weight"], self._weights[f"{name}.bias"])

    def _mixed(self, tokens: Tensor, name: str) -> Tensor:
        return functional.linear(tokens, self._weights[f"{name}weight"], self._weights[f"{name}bias"])

    def __call__(self, pixels: Tensor) -> Tensor:
        """The class token and the mean patch, of (n, side, side, 3) bytes."""
        standard = ((pixels - _MEAN) / _DEVIATION).permute(0, 3, 1, 2).to(_PRECISION)
        patches = functional.conv2d(standard, self._weights["conv1.weight"], stride=_PATCH).flatten(2).mT
        tokens = self._normed(functional.pad(patches, (0, 0, 1, 0)) + self._places, "ln_pre")
        for index in range(_BLOCKS):
            block = f"transformer.resblocks.{index}"
            heads = self._mixed(self._normed(tokens, f"{block}.ln_1"), f"{block}.attn.in_proj_")
            query, key, value = torch.unflatten(heads, 2, (3, _HEADS, -1)).permute(2, 0, 3, 1, 4)
            if index == _BLOCKS - 1:  # of the last block, only the class token is read
                patch, tokens, query = tokens[:, 1:].mean(dim=1), tokens[:, :1], query[:, :, :1]
            attended = functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
            tokens = tokens + self._mixed(attended, f"{block}.attn.out_proj.")
            wide = self._mixed(self._normed(tokens, f"{block}.ln_2"), f"{block}.mlp.c_fc.")
            tokens = tokens + self._mixed(wide * (1.702 * wide).sigmoid(), f"{block}.mlp.c_proj.")
        return torch.cat([tokens[:, 0], patch], dim=1).float()
