"""A few plain measurements of a view."""

import torch

from .windows import VIEW_SIZE

_AXIS = torch.arange(VIEW_SIZE) - (VIEW_SIZE - 1) / 2
NEARNESS = torch.exp(-(_AXIS[:, None] ** 2 + _AXIS**2) / (2 * 10**2)).flatten()


def describe(views: dict[str, torch.Tensor], with_size: bool, with_colour: bool = True) -> dict[str, torch.Tensor]:
    """Tone, hue and contrast of the nucleus, its rim and the tissue around it; crowding; and size."""
    x = views["x"].flatten(2)
    found = _colour("nucleus", x, x[:, 3]) | _colour("rim", x, 1 - x[:, 3]) if with_colour else {}
    if "context" in views:
        context = views["context"].flatten(2)
        if with_colour:
            found |= _colour("tissue", context, (1 - context[:, 3]) ** 2 * NEARNESS)
        found["crowding"] = ((context[:, 3] * NEARNESS).sum(dim=1) / NEARNESS.sum()).sqrt()
    if with_size:
        found["log_breadth"], found["log_length"] = views["sizes"].log().T
    return found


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
