from ._barlow_twins import BTEncoder as BTEncoder
from ._cell_type import CellTypeEncoder as CellTypeEncoder
from ._manual import ManualEncoder as ManualEncoder
from ._moco import MoCoEncoder as MoCoEncoder
from ._morphology import MorphologyEncoder as MorphologyEncoder
from ._neighborhood import NeighborhoodEncoder as NeighborhoodEncoder
from ._pretrained import PretrainedEncoder as PretrainedEncoder
from ._supervised import SupervisedEncoder as SupervisedEncoder
