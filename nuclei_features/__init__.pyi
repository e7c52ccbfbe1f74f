from . import datasets as datasets
from . import mitosis as mitosis
from . import nn as nn
from . import plot as plot
from ._saving import load as load
from .encoders._barlow_twins import BTEncoder as BTEncoder
from .encoders._manual import ManualEncoder as ManualEncoder
from .encoders._moco import MoCoEncoder as MoCoEncoder
from .encoders._neighborhood import NeighborhoodEncoder as NeighborhoodEncoder
from .encoders._pretrained import PretrainedEncoder as PretrainedEncoder
from .encoders._supervised import SupervisedEncoder as SupervisedEncoder
from .export import to_anndata as to_anndata
from .export import write_geojson as write_geojson
from .export import write_table as write_table
from .mitosis._detector import MitosisDetector as MitosisDetector
from .mitosis._detector import paper_detector as paper_detector
from .selection._evaluate import evaluate as evaluate
from .selection._folds import ImageKFold as ImageKFold
from .selection._paper import paper_encoders as paper_encoders
from .selection._search import EncoderSearch as EncoderSearch
from .selection._stepwise import StepwiseSelector as StepwiseSelector
from .slides import classify_slides as classify_slides
from .slides import encode_slides as encode_slides
from .table import extract_nuclei as extract_nuclei
from .table import read_nuclei as read_nuclei
from .table._label import label_nuclei as label_nuclei

__version__: str
