"""The training loop that all networks share: Muon and AdamW, weight averaging, checkpoints."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeGuard, cast

import cv2
import numpy as np
import torch
from rich.console import Console
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn
from torch.utils.data import DataLoader, Dataset

from agelens.arrays import Floats
from agelens_train.networks.muon import Muon

Sample = tuple[Floats, ...]
Sampler = Callable[[np.random.Generator], Sample]
Loss = Callable[..., dict[str, Tensor]]
_CHECKPOINT_SECONDS = 240


@dataclass(frozen=True)
class Schedule:
    steps: int
    batch: int
    learning_rate: float  # AdamW's
    muon_learning_rate: float = 0.003  # radians a step, for the convolutions that mix channels
    weight_decay: float = 0.05
    # Train with the batch normalization that serves. A channel that only a flat, dark crop excites has almost no
    # variance: that crop raises the variance of its own batch and does no harm, but in serving it is amplified.
    steady: bool = False

    def factor_at(self, step: int) -> float:
        """The share of the learning rates: a short warm-up, then a linear decay."""
        return min((step + 1) / (0.02 * self.steps), 1 - step / self.steps)


def drawn[Item](items: Sequence[Item], random: np.random.Generator) -> Item:
    return items[int(random.integers(len(items)))]


def examples(sampler: Sampler, count: int = 256) -> Tensor:
    random = np.random.default_rng(0)
    return torch.from_numpy(np.array([sampler(random)[0] for _ in range(count)]))


def weighted_draw(cumulated_shares: Floats, random: np.random.Generator) -> int:
    return min(int(np.searchsorted(cumulated_shares, random.random())), len(cumulated_shares) - 1)


class _Batches(Dataset[list[Tensor]]):
    """Seeded by the step, so a resumed run sees the batches that it would have seen."""

    def __init__(self, sampler: Sampler, schedule: Schedule) -> None:
        self.sampler, self.schedule = sampler, schedule

    def __getitem__(self, step: int) -> list[Tensor]:
        random = np.random.default_rng(step)
        samples = [self.sampler(random) for _ in range(self.schedule.batch)]
        return [torch.from_numpy(np.stack(column)) for column in zip(*samples, strict=True)]


def _suits_muon(layer: nn.Module) -> TypeGuard[nn.Conv2d]:
    """A convolution without a bias is followed by batch normalization."""
    return isinstance(layer, nn.Conv2d) and layer.groups == 1 and layer.bias is None and layer.weight.requires_grad


def train[Model: nn.Module](
    model: Model,
    sampler: Sampler,
    loss: Loss,
    schedule: Schedule,
    checkpoint: Path,
    validate: Callable[[nn.Module], dict[str, float]] = lambda _: {},
) -> Model:
    """Return the averaged model. `loss(output, *targets)` names its terms; they are summed."""
    torch.manual_seed(0)
    cv2.setNumThreads(0)
    model = model.to(memory_format=torch.channels_last)
    for_muon = [layer.weight for layer in model.modules() if _suits_muon(layer)]
    rest = [p for p in model.parameters() if p.requires_grad and all(p is not weights for weights in for_muon)]
    muon = Muon(for_muon)
    adam = torch.optim.AdamW(
        [
            {"params": [p for p in rest if p.ndim > 1], "weight_decay": schedule.weight_decay},
            {"params": [p for p in rest if p.ndim <= 1], "weight_decay": 0.0},
        ],
        fused=True,
    )
    average_every = 4
    memory = 1 - min(1.0, average_every / (0.03 * schedule.steps))
    average = AveragedModel(model, multi_avg_fn=get_ema_multi_avg_fn(memory), use_buffers=True)  # type: ignore[no-untyped-call]
    parts: dict[str, nn.Module | torch.optim.Optimizer]
    parts = {"model": model, "average": average, "muon": muon, "adam": adam}
    start = 0
    if checkpoint.exists():
        saved = torch.load(checkpoint, weights_only=True)
        start = saved["step"]
        for name, part in parts.items():
            part.load_state_dict(saved[name])

    steps = range(start, schedule.steps)
    # Forked, so that the worker shares the photos in memory.
    batches = DataLoader(
        _Batches(sampler, schedule), batch_size=None, sampler=steps, num_workers=1, multiprocessing_context="fork"
    )
    history: dict[str, list[float]] = defaultdict(list)
    saved_at = time.monotonic()
    model.train(not schedule.steady)
    for step, (pixels, *targets) in zip(steps, batches, strict=True):
        terms = loss(model(pixels), *targets)
        model.zero_grad()
        torch.stack(list(terms.values())).sum().backward()  # type: ignore[no-untyped-call]
        for optimizer, rate in ((muon, schedule.muon_learning_rate), (adam, schedule.learning_rate)):
            for group in optimizer.param_groups:
                group["lr"] = rate * schedule.factor_at(step)
            optimizer.step()
        if step % average_every == 0:
            average.update_parameters(model)
        for name, term in terms.items():
            history[name].append(term.item())
        if time.monotonic() - saved_at > _CHECKPOINT_SECONDS or step + 1 == schedule.steps:
            partial = checkpoint.with_suffix(".partial")
            torch.save({"step": step + 1} | {name: part.state_dict() for name, part in parts.items()}, partial)
            partial.replace(checkpoint)
            with torch.no_grad():
                figures = {name: np.mean(values) for name, values in history.items()} | validate(average.module.eval())
            summary = "  ".join(f"{name} {value:.4f}" for name, value in figures.items())
            Console(stderr=True, soft_wrap=True).print(f"{checkpoint.stem} {step + 1}/{schedule.steps}  {summary}")
            history.clear()
            saved_at = time.monotonic()
    return cast(Model, average.module.eval())
