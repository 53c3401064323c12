"""The Python client. Its logic is async, and `Client` runs that on a thread of its own."""

from shoal.client.app import AsyncApp
from shoal.client.blocking import App, Client, Stream, connect, verify_app_cluster
from shoal.client.cluster import AsyncClient
from shoal.client.starting import local
from shoal.client.streams import AsyncStream, EventGap
from shoal.client.wire import Answer, Event, Present, Update
from shoal.errors import ShoalError
from shoal.sdk import AppError
from shoal.trust.checks import verify_receipt

__all__ = [
    "Answer",
    "App",
    "AppError",
    "AsyncApp",
    "AsyncClient",
    "AsyncStream",
    "Client",
    "Event",
    "EventGap",
    "Present",
    "ShoalError",
    "Stream",
    "Update",
    "connect",
    "local",
    "verify_app_cluster",
    "verify_receipt",
]
