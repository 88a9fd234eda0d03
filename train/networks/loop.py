"""The training loop that all networks share: AdamW, one cycle, weight averaging, checkpoints."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar, cast

import cv2
import numpy as np
import torch
from rich.console import Console
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn
from torch.utils.data import DataLoader, Dataset

from app.arrays import Floats

Sample = tuple[Floats, ...]
Sampler = Callable[[np.random.Generator], Sample]
Loss = Callable[..., dict[str, Tensor]]
Item = TypeVar("Item")
Model = TypeVar("Model", bound=nn.Module)
_CHECKPOINT_SECONDS = 240
_SHRINK = 5 / 7


@dataclass(frozen=True)
class Schedule:
    steps: int
    batch: int
    rate: float
    decay: float = 0.05
    shrunken_share: float = 0.0  # of the steps, the first, which see smaller pictures at half the cost

    def rate_at(self, step: int) -> float:
        warm_up = min(1.0, (step + 1) / (0.03 * self.steps))
        return self.rate * warm_up * (0.01 + 0.99 * (1 + math.cos(math.pi * step / self.steps)) / 2)


def drawn(items: Sequence[Item], random: np.random.Generator) -> Item:
    return items[int(random.integers(len(items)))]


class _Batches(Dataset[list[Tensor]]):
    """Seeded by the step, so a resumed run sees the batches that it would have seen."""

    def __init__(self, sampler: Sampler, schedule: Schedule) -> None:
        self.sampler, self.schedule = sampler, schedule

    def __getitem__(self, step: int) -> list[Tensor]:
        random = np.random.default_rng(step)
        samples = [self.sampler(random) for _ in range(self.schedule.batch)]
        if step < self.schedule.shrunken_share * self.schedule.steps:
            samples = [(cv2.resize(pixels, None, fx=_SHRINK, fy=_SHRINK), *targets) for pixels, *targets in samples]
        return [torch.from_numpy(np.stack(column)) for column in zip(*samples, strict=True)]


def train(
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
    model = model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    learned = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(
        [
            {"params": [p for p in learned if p.ndim > 1], "weight_decay": schedule.decay},
            {"params": [p for p in learned if p.ndim <= 1], "weight_decay": 0.0},
        ],
        fused=True,
    )
    average_every = 4
    memory = 1 - min(1.0, average_every / (0.03 * schedule.steps))
    average = AveragedModel(model, multi_avg_fn=get_ema_multi_avg_fn(memory), use_buffers=True)  # type: ignore[no-untyped-call]
    parts = {"model": model, "average": average, "optimizer": optimizer}
    start = 0
    if checkpoint.exists():
        saved = torch.load(checkpoint, weights_only=True)
        start = saved["step"]
        for name, part in parts.items():
            part.load_state_dict(saved[name])

    steps = range(start, schedule.steps)
    batches = DataLoader(_Batches(sampler, schedule), batch_size=None, sampler=steps, num_workers=1)
    history: dict[str, list[float]] = defaultdict(list)
    saved_at = time.monotonic()
    model.train()
    for step, (pixels, *targets) in zip(steps, batches, strict=True):
        for group in optimizer.param_groups:
            group["lr"] = schedule.rate_at(step)
        terms = loss(model(pixels), *targets)
        optimizer.zero_grad()
        torch.stack(list(terms.values())).sum().backward()  # type: ignore[no-untyped-call]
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
