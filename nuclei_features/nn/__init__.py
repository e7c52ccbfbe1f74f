"""The torch parts on their own. Nothing here knows of pandas or scikit-learn."""

from ._barlow_twins import BarlowTwinsLoss
from ._moco import MoCoLoss
from ._resnet import ResNet
from ._sdcl import ScaleDependentConv2d, ScaleDependentConv3d
from ._sresnet import SResNet
from ._weights import pretrained_resnet

__all__ = [
    "BarlowTwinsLoss",
    "MoCoLoss",
    "ResNet",
    "SResNet",
    "ScaleDependentConv2d",
    "ScaleDependentConv3d",
    "pretrained_resnet",
]
