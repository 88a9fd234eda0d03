"""MobileNetV4 small (Qin et al. 2024), starting from timm's ImageNet weights.

Written out here because timm imports torchvision, which does not load beside a CPU-only torch.
Attribute names are those of the published weight file.
"""

import math

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn

from agelens_train.networks.ranges import Bounded

IMAGENET_WEIGHTS = "timm/mobilenetv4_conv_small.e2400_r224_in1k"
STAGE_CHANNELS = (32, 64, 96, 128, 960)
GREY_MEAN, GREY_DEVIATION = 114.0, 58.0


class _Depthwise(nn.Conv2d):
    """Stays in single precision, because oneDNN's gradient of it is many times slower in bfloat16."""

    def forward(self, input: Tensor) -> Tensor:
        if not torch.is_autocast_enabled("cpu"):
            return super().forward(input)
        with torch.autocast("cpu", enabled=False):
            return super().forward(input.float()).to(input.dtype)


class ConvNorm(nn.Sequential):
    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int = 1,
        stride: int = 1,
        *,
        depthwise: bool = False,
        relu: bool = True,
    ) -> None:
        super().__init__()
        padding = (kernel - stride + 1) // 2
        layer, groups = (_Depthwise, inputs) if depthwise else (nn.Conv2d, 1)
        self.conv = layer(inputs, outputs, kernel, stride, padding, groups=groups, bias=False)
        self.bn = nn.BatchNorm2d(outputs)
        self.bounded = Bounded(relu)


class InvertedBottleneck(nn.Sequential):
    def __init__(self, inputs: int, outputs: int, first: int, middle: int, expand: int, stride: int = 1) -> None:
        super().__init__()
        wide = inputs * expand
        if first:
            self.dw_start = ConvNorm(inputs, inputs, first, depthwise=True, relu=False)
        self.pw_exp = ConvNorm(inputs, wide)
        if middle:
            self.dw_mid = ConvNorm(wide, wide, middle, stride, depthwise=True)
        self.pw_proj = ConvNorm(wide, outputs, relu=False)
        if stride == 1:  # the input is added back
            self.bounded = Bounded(relu=False)

    def forward(self, input: Tensor) -> Tensor:
        output = input
        for layer in self:
            output = layer(input + output if isinstance(layer, Bounded) else output)
        return output


def standardized(pixels: Tensor) -> Tensor:
    """Turn (n, height, width, 3) bytes into a network's (n, 3, height, width) input."""
    return (pixels.permute(0, 3, 1, 2).float() - GREY_MEAN) * (1 / GREY_DEVIATION)


class MobileNet(nn.Module):
    """The first `stages` stages: 3 end at stride 16, 4 and 5 at stride 32."""

    def __init__(self, stages: int, pretrained: bool) -> None:
        super().__init__()
        block = InvertedBottleneck
        blocks: list[list[nn.Module]] = [
            [ConvNorm(32, 32, 3, 2), ConvNorm(32, 32)],
            [ConvNorm(32, 96, 3, 2), ConvNorm(96, 64)],
            [block(64, 96, 5, 5, 3, 2), *(block(96, 96, 0, 3, 2) for _ in range(4)), block(96, 96, 3, 0, 4)],
            [
                block(96, 128, 3, 3, 6, 2),
                block(128, 128, 5, 5, 4),
                block(128, 128, 0, 5, 4),
                block(128, 128, 0, 5, 3),
                block(128, 128, 0, 3, 4),
                block(128, 128, 0, 3, 4),
            ],
            [ConvNorm(128, 960)],
        ]
        self.stem = ConvNorm(3, 32, 3, 2)
        self.blocks = nn.Sequential(*(nn.Sequential(*stage) for stage in blocks[:stages]))
        if pretrained:
            self._load_imagenet()
        # On a CPU these few weights would take half of a training step: the first layers for their
        # large maps, the 5 x 5 depthwise ones because oneDNN does not vectorize their gradient.
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d) and layer.kernel_size == (5, 5):
                layer.requires_grad_(False)
        for first in (self.stem, self.blocks[0]):
            first.requires_grad_(False)

    def _load_imagenet(self) -> None:
        published = load_file(hf_hub_download(IMAGENET_WEIGHTS, "model.safetensors"))
        weights = {
            ("stem." + name if name.startswith(("conv_stem", "bn1")) else name)
            .replace("conv_stem", "conv")
            .replace("bn1", "bn"): value
            for name, value in published.items()
        }
        self.load_state_dict({name: weights[name] for name in self.state_dict()})

    def forward(self, pixels: Tensor) -> Tensor:
        features: Tensor = self.blocks(self.stem(standardized(pixels)))
        return features


class Regressor(nn.Sequential):
    """Places things in a square crop: the first three stages, and a head that keeps their layout."""

    def __init__(self, side: int, first_guess: Tensor, pretrained: bool) -> None:
        output = nn.Linear(192, len(first_guess))
        nn.init.zeros_(output.weight)
        output.bias.data.copy_(first_guess)
        super().__init__(
            MobileNet(3, pretrained),
            ConvNorm(STAGE_CHANNELS[2], 64),
            nn.Flatten(),
            nn.Linear(64 * math.ceil(side / 16) ** 2, 192, bias=False),
            nn.BatchNorm1d(192),
            nn.ReLU(),
            output,
        )
