"""What an app imports. It needs only the standard library, since it runs inside the sandbox."""

from shoal.sdk.app import App
from shoal.sdk.blobs import BlobStat
from shoal.sdk.changes import Change
from shoal.sdk.collection import Collection, Hit
from shoal.sdk.context import Context
from shoal.sdk.errors import (
    AppError,
    CallFailed,
    FetchError,
    LoopException,
    OutcomeUnknown,
    SafetyException,
    SearchException,
)
from shoal.sdk.fetches import Fetched
from shoal.sdk.keys import key
from shoal.sdk.web import Request, Response

__all__ = [
    "App",
    "AppError",
    "BlobStat",
    "CallFailed",
    "Change",
    "Collection",
    "Context",
    "FetchError",
    "Fetched",
    "Hit",
    "LoopException",
    "OutcomeUnknown",
    "Request",
    "Response",
    "SafetyException",
    "SearchException",
    "key",
]
