"""Full-text search over an app's collections. Each replica derives its indexes from its state."""

from shoal.search.documents import Spec
from shoal.search.index import Source
from shoal.search.indexes import Indexes, IndexStatus

__all__ = ["IndexStatus", "Indexes", "Source", "Spec"]
