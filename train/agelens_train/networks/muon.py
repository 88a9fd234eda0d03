"""Muon (Jordan et al. 2024) for layers followed by batch normalization, whose weights only need to rotate.

torch's own takes no convolutions, and works in bfloat16, which most processors only emulate.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

_MOMENTUM = 0.9
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)


def orthogonalized(matrix: Tensor) -> Tensor:
    """The same singular vectors, with singular values near 1."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalized(matrix.T).T
    linear, cubic, quintic = _NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(4):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix


class Muon(torch.optim.Optimizer):
    """Each step rotates a layer's weights by `lr` radians and keeps their length, so none need decay."""

    def __init__(self, weights: Iterable[Tensor]) -> None:
        super().__init__([{"params": list(weights)}], {"lr": 0.0})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weights in group["params"]:
                momentum = self.state[weights].setdefault("momentum", torch.zeros_like(weights))
                momentum.lerp_(weights.grad, 1 - _MOMENTUM)
                update = orthogonalized(weights.grad.lerp(momentum, _MOMENTUM).flatten(1)).reshape(weights.shape)
                length = weights.norm()
                weights.sub_(update * (group["lr"] * length / (update.norm() + 1e-12)))
                weights.mul_(length / weights.norm())
