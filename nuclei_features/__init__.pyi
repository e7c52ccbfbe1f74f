from . import datasets as datasets
from . import mitosis as mitosis
from . import nn as nn
from . import plot as plot
from ._saving import load as load
from .encoders import BTEncoder as BTEncoder
from .encoders import ManualEncoder as ManualEncoder
from .encoders import MoCoEncoder as MoCoEncoder
from .encoders import NeighborhoodEncoder as NeighborhoodEncoder
from .encoders import PretrainedEncoder as PretrainedEncoder
from .encoders import SupervisedEncoder as SupervisedEncoder
from .export import to_anndata as to_anndata
from .export import write_geojson as write_geojson
from .export import write_table as write_table
from .mitosis import MitosisDetector as MitosisDetector
from .mitosis import paper_detector as paper_detector
from .runs import classify_slides as classify_slides
from .runs import encode_slides as encode_slides
from .selection import EncoderSearch as EncoderSearch
from .selection import ImageKFold as ImageKFold
from .selection import StepwiseSelector as StepwiseSelector
from .selection import evaluate as evaluate
from .selection import paper_encoders as paper_encoders
from .table import extract_nuclei as extract_nuclei
from .table import label_nuclei as label_nuclei
from .table import read_nuclei as read_nuclei

__version__: str
