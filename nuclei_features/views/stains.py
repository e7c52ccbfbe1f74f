"""Stain factors that spread each domain over the colours of all."""

import numpy as np
import pandas as pd

from .colour import FLOOR, STAINS

PAPER_SHAPES = ((1.3, 1.5, 1.5), (2.0, 3.25, 4.0))
MAX_FACTOR = 3.0
GLASS = 0.15  # a summed optical density below this is no tissue


def stain_rows(domains: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The pieces of tissue to measure: at most 100 of each domain."""
    shuffled = pd.Series(domains).take(random.permutation(len(domains)))
    return shuffled.groupby(shuffled).head(100).index.to_numpy()


def mean_stains(image: np.ndarray) -> np.ndarray:
    """The mean amount of haematoxylin, eosin and residual over the tissue of RGB from 0 to 255; NaN without tissue.

    Amounts count by their size, because the residual has either sign and a ratio of signed means could be anything.
    """
    density = -np.log(np.maximum(image.reshape(-1, 3) / 255, FLOOR))
    tissue = density[density.sum(axis=1) > GLASS]
    return np.abs(tissue @ np.linalg.inv(STAINS).T).mean(axis=0) if len(tissue) else np.full(3, np.nan)


class DomainStains:
    """For each domain and stain, a beta distribution from the factor that makes it the palest to the darkest.

    Parameters
    ----------
    amounts : array of shape (n, 3)
        `mean_stains` of some pieces of tissue.
    domains : array of shape (n,)
        Each piece's domain, numbered from 0.
    shapes : array of shape (2, 3), optional
        The distributions' a and b. By default they match the mean and variance of the domains' amounts.
    """

    def __init__(self, amounts: np.ndarray, domains: np.ndarray, shapes: tuple | None = None) -> None:
        table = pd.DataFrame(amounts).groupby(domains).mean()
        means = table.fillna(table.mean()).fillna(1).to_numpy() + 1e-3
        lowest, highest = means.min(axis=0), means.max(axis=0)
        self.low, self.high = np.maximum(lowest / means, 1 / MAX_FACTOR), np.minimum(highest / means, MAX_FACTOR)
        self.shapes = np.array(shapes or _match_moments((means - lowest) / np.maximum(highest - lowest, 1e-9)))

    def draw(self, domains: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Three factors for each of `domains`."""
        low, high = self.low[domains], self.high[domains]
        return low + (high - low) * random.beta(self.shapes[0], self.shapes[1], size=low.shape)


def _match_moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Shapes under 1 are raised to it: with few domains they would heap all draws on the two extremes."""
    mean = values.mean(axis=0)
    concentration = mean * (1 - mean) / (values.var(axis=0) + 1e-9) - 1
    return np.maximum(mean * concentration, 1), np.maximum((1 - mean) * concentration, 1)
