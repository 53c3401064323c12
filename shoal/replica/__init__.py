"""One copy of an app, or of the directory. `Replica` is where a reader should start."""

from shoal.replica.replica import Replica

__all__ = ["Replica"]
