"""One feature vector per nucleus of an H&E image, from scikit-learn transformers.

The names in `__init__.pyi` are imported on first use, so that torch loads only if it is needed.
"""

import lazy_loader

__version__ = "0.2.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
