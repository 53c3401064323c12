"""Runs apps in WebAssembly, within limits of time and memory."""

from shoal.sandbox.program import Program
from shoal.sandbox.runtime import cache_folder, prepare

__all__ = ["Program", "cache_folder", "prepare"]
