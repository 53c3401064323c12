"""The directory's methods, all declared."""

from shoal.directory import accounts, apps, bundles
from shoal.directory.tables import app

__all__ = ["accounts", "app", "apps", "bundles"]
