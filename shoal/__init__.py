"""Stateful Python apps, sandboxed in WebAssembly and replicated on Ray."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = [
    "AppError",
    "AsyncClient",
    "Client",
    "EventGap",
    "ShoalError",
    "connect",
    "local",
    "verify_app_cluster",
    "verify_receipt",
]

if TYPE_CHECKING:
    from shoal.client import (
        AppError,
        AsyncClient,
        Client,
        EventGap,
        ShoalError,
        connect,
        local,
        verify_app_cluster,
        verify_receipt,
    )
else:
    # Every replica imports this package, and none of them needs the client.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'shoal' has no attribute {name!r}")
        return getattr(import_module("shoal.client"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
