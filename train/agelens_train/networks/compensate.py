"""GPTQ (Frantar et al. 2023): as each weight is rounded, those that read like inputs make up for it."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from agelens_train.networks.mobilenet import ConvNorm
from agelens_train.networks.ranges import watch_inputs

_STEPS = 64  # on each side of zero
_DAMPING = 0.003  # of the inputs' mean variance


def round_weights(model: nn.Module, examples: Tensor) -> None:
    """Puts every convolution's weights on the steps that export will round them to."""
    watch_inputs(model, ConvNorm, _round, examples)


def _round(layer: ConvNorm, given: Tensor) -> None:
    conv = layer.conv
    patches = functional.unfold(given, conv.kernel_size, padding=int(conv.padding[0]), stride=conv.stride)
    inputs = patches.transpose(0, 1).reshape(conv.groups, conv.weight[0].numel(), -1)
    means = inputs.mean(dim=2, keepdim=True)
    covariance = ((inputs - means) @ (inputs - means).mT).double() / inputs.shape[2]
    variance = covariance.diagonal(dim1=1, dim2=2)
    variance += _DAMPING * variance.mean(dim=1, keepdim=True) + 1e-9
    spread = torch.linalg.cholesky(covariance.inverse(), upper=True).float()

    steps = conv.weight.abs().amax(dim=(1, 2, 3), keepdim=True) / _STEPS + 1e-12
    exact = (conv.weight / steps).reshape(conv.groups, -1, inputs.shape[1])
    rounded, largest = exact.clone(), exact.abs().argmax(dim=2)  # the largest sets the step, so it stays
    for column in range(exact.shape[2]):
        nearest = rounded[..., column].round().clamp(-_STEPS, _STEPS)
        error = rounded[..., column] - torch.where(largest == column, exact[..., column], nearest)
        rounded -= error[..., None] * spread[:, None, column] / spread[:, None, None, column, column]
    conv.weight.copy_(rounded.reshape(conv.weight.shape) * steps)
    assert layer.bn.running_mean is not None
    layer.bn.running_mean += ((rounded - exact) @ means).flatten() * steps.flatten()
