"""What an app imports. It needs only the standard library, since it runs inside the sandbox."""

from shoal.sdk.app import App
from shoal.sdk.collection import Collection, Hit
from shoal.sdk.context import Context
from shoal.sdk.errors import AppError, SearchException
from shoal.sdk.keys import key

__all__ = ["App", "AppError", "Collection", "Context", "Hit", "SearchException", "key"]
