from ._cascade import Cascade as Cascade
from ._cascade import Screen as Screen
from ._scan import Scanner as Scanner
