from ._evaluate import evaluate as evaluate
from ._folds import ImageKFold as ImageKFold
from ._paper import paper_encoders as paper_encoders
from ._scores import affordable_k as affordable_k
from ._scores import linear_probe as linear_probe
from ._search import EncoderSearch as EncoderSearch
from ._settings import set_everywhere as set_everywhere
from ._stepwise import StepwiseSelector as StepwiseSelector
