"""The torch parts on their own. Nothing here knows of pandas or scikit-learn."""

from ._barlow_twins import BarlowTwinsLoss
from ._detection_loss import DetectionLoss
from ._detector import GatedConcatenation, PointDetector
from ._moco import MoCoLoss
from ._resnet import ResNet
from ._rpdac import RPDAC
from ._sdcl import ScaleDependentConv2d, ScaleDependentConv3d
from ._sresnet import SResNet
from ._weights import pretrained_resnet

__all__ = [
    "RPDAC",
    "BarlowTwinsLoss",
    "DetectionLoss",
    "GatedConcatenation",
    "MoCoLoss",
    "PointDetector",
    "ResNet",
    "SResNet",
    "ScaleDependentConv2d",
    "ScaleDependentConv3d",
    "pretrained_resnet",
]
