"""The directory's methods, all declared."""

from shoal.directory import (
    access,
    accounts,
    apps,
    bundles,
    nodes,
    organizations,
    placement,
    sleep,
    upgrades,
)
from shoal.directory.tables import app

__all__ = [
    "access",
    "accounts",
    "app",
    "apps",
    "bundles",
    "nodes",
    "organizations",
    "placement",
    "sleep",
    "upgrades",
]
