"""The ranges that a network's values keep to, so that 256 levels suffice for them."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

_MOST = 9.0
_CLIPPED_SHARE = 2e-5  # of the values, at each end: rarer ones would waste the levels


class Bounded(nn.Module):
    """Stands where an 8-bit network passes bytes on. Until it has a range, it is a ReLU or nothing."""

    range: tuple[float, float] | None = None

    def __init__(self, relu: bool) -> None:
        super().__init__()
        self.relu = relu

    def span(self, values: Tensor) -> None:
        clipped = 1 + int(_CLIPPED_SHARE * values.numel())
        low, high = (sign * (sign * values).flatten().topk(clipped).values[-1].item() for sign in (-1, 1))
        least, most = self.range or (low, high)
        self.range = 0.0 if self.relu else min(max(low, least), 0.0), max(min(high, most), 1e-3)

    def forward(self, values: Tensor) -> Tensor:
        if self.range:
            return values.clamp(*self.range)
        return values.relu() if self.relu else values


def cap_values(model: nn.Module) -> None:
    """Left free, a few channels grow twenty times as large as the rest, and take nearly all of the levels."""
    for layer in model.modules():
        if isinstance(layer, Bounded):
            layer.range = 0.0 if layer.relu else -_MOST, _MOST


def take_ranges(model: nn.Module, examples: Tensor) -> None:
    watch_inputs(model, Bounded, Bounded.span, examples)


def watch_inputs[Layer: nn.Module](
    model: nn.Module, kind: type[Layer], visit: Callable[[Layer, Tensor], None], examples: Tensor
) -> None:
    """Visits each layer of a `kind` with what it is about to read, so a change to one is seen by the later ones."""
    layers = [layer for layer in model.modules() if isinstance(layer, kind)]
    hooks = [layer.register_forward_pre_hook(lambda layer, given: visit(layer, *given)) for layer in layers]
    with torch.no_grad():
        model.eval()(examples)
    for hook in hooks:
        hook.remove()
