"""DINOv2 as a teacher. To tell what it sees at a nucleus, the encoding must hold more than the nucleus's type."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from nuclei_features.nn import window_means

from .batches import TAUGHT, Sheet

MODEL = "facebook/dinov2-small"
MEAN, STD = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])
WINDOW, ENLARGED, TOKENS = 160, 224, 16  # a window of about 160 px is enlarged to 224, and gives 16 × 16 tokens
SLIDE_SHARE = 0.7  # of a sheet's mean token, which is mostly its stain, is taken away


class Teacher:
    """The tokens of some sheets, which are kept in `folder`, and their leading principal components."""

    def __init__(self, sheets: Sequence[Sheet], folder: Path) -> None:
        self.folder = folder
        if missing := [sheet for sheet in sheets if not self._path(sheet).exists()]:
            from transformers import AutoModel

            model = AutoModel.from_pretrained(MODEL).eval().bfloat16()
            folder.mkdir(exist_ok=True)
            for sheet in missing:
                torch.save(_tokens(model, sheet.pixels), self._path(sheet))
        seen = torch.cat([self._read(sheet) for sheet in sheets if len(sheet.points)])
        variances, directions = torch.linalg.eigh(torch.cov(seen.T))
        self.mean, self.components = seen.mean(dim=0), directions[:, -TAUGHT:] / variances[-TAUGHT:] ** 0.25
        self.components /= ((seen - self.mean) @ self.components).std()

    def taught(self, sheet: Sheet) -> Sheet:
        return replace(sheet, tokens=((self._read(sheet) - self.mean) @ self.components).numpy())

    def _path(self, sheet: Sheet) -> Path:
        return self.folder / f"{sheet.name}.pt"

    def _read(self, sheet: Sheet) -> Tensor:
        tokens = torch.load(self._path(sheet))
        cells = (sheet.points + 0.5) * np.divide(tokens.shape[:1:-1], sheet.pixels.shape[1::-1]) - 0.5
        found = window_means(tokens, torch.zeros(len(cells), dtype=torch.long), torch.from_numpy(cells).float(), 1.5)
        return found - SLIDE_SHARE * found.mean(dim=0)


@torch.no_grad()
def _tokens(model: torch.nn.Module, pixels: np.ndarray) -> Tensor:
    """Of shape (1, channels, rows, columns), from windows side by side."""
    down, across = (max(round(side / WINDOW), 1) for side in pixels.shape[:2])
    image = ((torch.from_numpy(pixels) / 255 - MEAN) / STD).permute(2, 0, 1)[None]
    image = functional.interpolate(image, (down * ENLARGED, across * ENLARGED), mode="bicubic")
    windows = image.reshape(3, down, ENLARGED, across, ENLARGED).permute(1, 3, 0, 2, 4).flatten(0, 1)
    tokens = model(pixel_values=windows.bfloat16()).last_hidden_state[:, 1:]
    grid = tokens.reshape(down, across, TOKENS, TOKENS, -1).permute(4, 0, 2, 1, 3)
    return grid.reshape(1, -1, down * TOKENS, across * TOKENS)
