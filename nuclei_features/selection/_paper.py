"""The configurations of Naylor et al., arXiv 2207.10950."""

from typing import Any

from sklearn.pipeline import make_pipeline

from ..encoders import BTEncoder, ManualEncoder, MoCoEncoder, PretrainedEncoder, SupervisedEncoder
from ._stepwise import StepwiseSelector


def paper_encoders(*, max_epochs: int = 100, batch_size: int = 128, max_time: float | None = None) -> dict[str, Any]:
    """The paper's 15 encoders, unfitted, by the names in its table.

    Parameters
    ----------
    max_epochs, batch_size : int
        The paper has 100 and 128, or 50 and 512 for PanNuke. Its MoCo always has batches of 1,024.
    max_time : float, optional
        Seconds for each network's fit.
    """
    encoders: dict[str, Any] = {
        # As a DataFrame, the features tell the selector which image each row is from.
        "Manual": make_pipeline(ManualEncoder().set_output(transform="pandas"), StepwiseSelector()),
        "Pretrained": PretrainedEncoder("resnet50", mode="sample", n_components=None, inject_size=False),
        "Pretrained + size": PretrainedEncoder("resnet50", mode="sample", n_components=None, inject_size=True),
    }
    shared: dict[str, Any] = {"recipe": "paper", "depth": (3, 4, 3), "width": 32, "context": False, "max_samples": None}
    shared |= {"max_epochs": max_epochs, "max_time": max_time, "weight_decay": 1e-4}
    families: dict[str, Any] = {
        "Supervised": (SupervisedEncoder, {"batch_size": batch_size, "lr": 1e-3}),
        "BT": (BTEncoder, {"batch_size": batch_size, "lr": 0.01, "lambda_": 1 / 128}),
        "MoCo": (MoCoEncoder, {"batch_size": 1024, "lr": 1e-3, "momentum": 0.999, "queue_size": 32_768}),
    }
    for family, (kind, own) in families.items():
        for sdcl in (False, True):
            for inject_size in (False, True):
                name = family + (" + SD-CL" if sdcl else "") + (" + size" if inject_size else "")
                encoders[name] = kind(sdcl=sdcl, inject_size=inject_size, **shared, **own)
    return encoders
