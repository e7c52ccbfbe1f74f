"""The torch parts on their own. Nothing here knows of pandas or scikit-learn."""

from ._barlow_twins import BarlowTwinsLoss
from ._blocks import Headed as Headed
from ._blocks import projector as projector
from ._calibration import Calibration as Calibration
from ._calibration import calibrated as calibrated
from ._detection_loss import DetectionLoss
from ._detector import GatedConcatenation, PointDetector
from ._foundation import Foundation as Foundation
from ._foundation import is_foundation as is_foundation
from ._layout import laid_out as laid_out
from ._moco import MoCoLoss
from ._nuclei import NucleiNetwork
from ._resnet import MEAN as MEAN
from ._resnet import STD as STD
from ._resnet import ResNet
from ._resnet import normalised as normalised
from ._restore import restore as restore
from ._restore import seeded as seeded
from ._rpdac import RPDAC
from ._runtime import Runtime as Runtime
from ._runtime import as_batch as as_batch
from ._runtime import as_bytes as as_bytes
from ._runtime import fastest_precision as fastest_precision
from ._runtime import on_cpu as on_cpu
from ._sdcl import ScaleDependentConv2d, ScaleDependentConv3d
from ._shipped import MITOSIS as MITOSIS
from ._shipped import PATHOLOGY as PATHOLOGY
from ._shipped import PATHOLOGY_INT8 as PATHOLOGY_INT8
from ._shipped import shipped_calibration as shipped_calibration
from ._shipped import shipped_network as shipped_network
from ._shipped import write_calibration as write_calibration
from ._shipped import write_shipped as write_shipped
from ._sresnet import SResNet
from ._tissue import TissueNetwork
from ._tissue import window_means as window_means
from ._weights import pretrained_resnet

# What users build on; the other names above serve the packages that follow.
__all__ = [
    "RPDAC",
    "BarlowTwinsLoss",
    "DetectionLoss",
    "GatedConcatenation",
    "MoCoLoss",
    "NucleiNetwork",
    "PointDetector",
    "ResNet",
    "SResNet",
    "ScaleDependentConv2d",
    "ScaleDependentConv3d",
    "TissueNetwork",
    "pretrained_resnet",
]
