"""Association rules, duplicate resolution, linking and DNA anonymity, as functions on data in memory."""

import lazy_loader

# Importing a subpackage binds its name here, once. Do that now, so that `itemsets` can name the function.
from . import itemsets

del itemsets

__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__,
    submod_attrs={
        "itemsets.api": ["itemsets", "rules", "randomize"],
        "dedup.api": ["dedupe"],
        "dedup.linking.api": ["link"],
        "dna.api": ["anonymize"],
    },
)
