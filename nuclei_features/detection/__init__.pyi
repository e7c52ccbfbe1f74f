from ._cascade import Cascade as Cascade
from ._cascade import Screen as Screen
from ._nuclei import find_nuclei as find_nuclei
from ._nuclei import finder_identity as finder_identity
from ._nuclei_shapes import find_shapes as find_shapes
from ._nuclei_shapes import polygons as polygons
from ._scan import Scanner as Scanner
from ._scan import as_batch as as_batch
