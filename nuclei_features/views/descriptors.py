"""A few plain measurements of a view."""

from functools import cache
from typing import Annotated

import torch

from .._records import record

NEARNESS = 10


@record("descriptors")
class Descriptors:
    """Tone, hue and contrast of the nucleus, its rim and the tissue around it; crowding; and size.

    `nearness` is the σ, in pixels of the context's view, of the Gaussian that weights the tissue.
    """

    with_size: Annotated[bool, "size"]
    with_colour: Annotated[bool, "colour"] = True
    nearness: Annotated[float, "nearness"] = NEARNESS

    def measure(self, views: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        x = views["x"].flatten(2)
        found = _colour("nucleus", x, x[:, 3]) | _colour("rim", x, 1 - x[:, 3]) if self.with_colour else {}
        if "context" in views:
            context, near = views["context"].flatten(2), _gaussian(views["context"].shape[-1], self.nearness)
            if self.with_colour:
                found |= _colour("tissue", context, (1 - context[:, 3]) ** 2 * near)
            found["crowding"] = ((context[:, 3] * near).sum(dim=1) / near.sum()).sqrt()
        if self.with_size:
            found["log_breadth"], found["log_length"] = views["sizes"].log().T
        return found


@cache
def _gaussian(side: int, sigma: float) -> torch.Tensor:
    axis = torch.arange(side, dtype=torch.float32) - (side - 1) / 2
    return torch.exp(-(axis[:, None] ** 2 + axis**2) / (2 * sigma**2)).flatten()


def _colour(region: str, view: torch.Tensor, weights: torch.Tensor) -> dict[str, torch.Tensor]:
    weights = weights.clamp(min=1e-6)
    weights = weights / weights.sum(dim=1, keepdim=True)
    grey = view[:, :3].mean(dim=1)
    tone = (grey * weights).sum(dim=1)
    return {
        f"{region}_tone": tone,
        f"{region}_hue": ((view[:, 0] - view[:, 2]) * weights).sum(dim=1),
        f"{region}_contrast": ((grey - tone[:, None]) ** 2 * weights).sum(dim=1).sqrt(),
    }
