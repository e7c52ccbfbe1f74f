"""Private random generators."""

from typing import Any

import numpy as np


def generator(random_state: Any) -> np.random.Generator:
    """From scikit-learn's `random_state`, except that None is fresh entropy, not NumPy's global generator."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    return np.random.default_rng(random_state)
