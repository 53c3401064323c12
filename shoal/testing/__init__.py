"""Apps under test: real replicas and sandboxes in this process, and a clock that stands still."""

from shoal.testing.app import App
from shoal.testing.apps import Apps

__all__ = ["App", "Apps"]
