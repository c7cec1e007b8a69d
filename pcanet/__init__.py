"""PCANet (Chan, Jia, Gao, Lu, Zeng and Ma, 2015) as a scikit-learn transformer."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
