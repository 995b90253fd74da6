"""Models that learn from a stream and follow its drifts, their format and their stores.

Names load on first use, since numba and River take a while to import.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
