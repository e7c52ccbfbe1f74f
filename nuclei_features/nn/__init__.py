"""The torch parts on their own. Nothing here knows of pandas or scikit-learn."""

from ._barlow_twins import BarlowTwinsLoss
from ._blocks import projector as projector
from ._detection_loss import DetectionLoss
from ._detector import GatedConcatenation, PointDetector
from ._device import for_inference as for_inference
from ._device import infer as infer
from ._device import on_cpu as on_cpu
from ._device import resolve_device as resolve_device
from ._moco import MoCoLoss
from ._resnet import MEAN as MEAN
from ._resnet import STD as STD
from ._resnet import ResNet
from ._restore import restore as restore
from ._restore import seeded as seeded
from ._rpdac import RPDAC
from ._sdcl import ScaleDependentConv2d, ScaleDependentConv3d
from ._sresnet import SResNet
from ._tissue import NucleiDecoder, TissueNetwork
from ._weights import pretrained_resnet

# What users build on; the other names above serve the packages that follow.
__all__ = [
    "RPDAC",
    "BarlowTwinsLoss",
    "DetectionLoss",
    "GatedConcatenation",
    "MoCoLoss",
    "NucleiDecoder",
    "PointDetector",
    "ResNet",
    "SResNet",
    "ScaleDependentConv2d",
    "ScaleDependentConv3d",
    "TissueNetwork",
    "pretrained_resnet",
]
