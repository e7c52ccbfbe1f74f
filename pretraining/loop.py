"""One round of training, which goes on from its checkpoint if it was stopped."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from nuclei_features.files.atomic import atomic_write

WARM_UP = 50
AVERAGE_EVERY, CHECKPOINT_EVERY = 10, 250


def train_round(
    lessons: nn.Module,
    draw_batch: Callable[[np.random.Generator], dict],
    weights: dict[str, float],
    steps: int,
    lr: float,
    checkpoint: Path,
) -> nn.Module:
    """Train with AdamW along a cosine, and return the running average of the weights.

    `lessons` takes a batch by name, and gives the losses that `weights` names.
    """
    lessons.to(memory_format=torch.channels_last).train()
    averaged = AveragedModel(lessons, multi_avg_fn=get_ema_multi_avg_fn(1 - 100 / max(steps, 200)), use_buffers=True)
    optimizer = torch.optim.AdamW(lessons.parameters(), lr, weight_decay=0.05, fused=True)
    parts, done, losses = {"lessons": lessons, "averaged": averaged, "optimizer": optimizer}, 0, []
    if checkpoint.exists():
        state = torch.load(checkpoint)
        done = state["done"]
        for name, part in parts.items():
            part.load_state_dict(state[name])
    for step in range(done + 1, steps + 1):
        optimizer.param_groups[0]["lr"] = lr * float(min(step / WARM_UP, (1 + np.cos(np.pi * step / steps)) / 2))
        # A generator for each step, so that a resumed round sees the batches that an unbroken one would.
        found = lessons(**draw_batch(np.random.default_rng([steps, step])))
        sum(weight * found[name] for name, weight in weights.items()).backward()
        torch.nn.utils.clip_grad_norm_(lessons.parameters(), 5)
        optimizer.step()
        optimizer.zero_grad()
        losses.append({name: loss.item() for name, loss in found.items()})
        if step % AVERAGE_EVERY == 0:
            averaged.update_parameters(lessons)
        if step % CHECKPOINT_EVERY == 0 or step == steps:
            with atomic_write(checkpoint) as temporary:
                torch.save({"done": step} | {name: part.state_dict() for name, part in parts.items()}, temporary)
            print(f"{checkpoint.stem}, step {step}:", pd.DataFrame(losses).mean().round(3).to_dict(), flush=True)
            losses.clear()
    return averaged.module.eval()
