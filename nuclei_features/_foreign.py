"""A user's scikit-learn classifier inside a saved file. skops stores it, and builds only types known to be harmless."""

from typing import Any

import numpy as np

# Plain holders of numbers, which skops does not list. Trees stay out: a forged one reads memory outside its arrays.
HARMLESS = [
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.metrics._scorer._PassthroughScorer",
    "sklearn.model_selection._split.StratifiedKFold",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
]


def pack(classifier: Any) -> np.ndarray | None:
    """None if `unpack` would refuse it."""
    from skops import io

    try:
        content = io.dumps(classifier)
        untrusted = io.get_untrusted_types(data=content)
    except (TypeError, ValueError):
        return None
    return np.frombuffer(content, np.uint8) if set(untrusted) <= set(HARMLESS) else None


def unpack(content: np.ndarray) -> Any:
    from skops import io

    return io.loads(content.tobytes(), trusted=HARMLESS)
