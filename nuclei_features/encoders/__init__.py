"""The encoders. Import them from `nuclei_features`, which loads torch only for those that need it."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
