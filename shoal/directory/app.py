"""The directory's methods, all declared."""

from shoal.directory import access, accounts, apps, bundles, organizations
from shoal.directory.tables import app

__all__ = ["access", "accounts", "app", "apps", "bundles", "organizations"]
