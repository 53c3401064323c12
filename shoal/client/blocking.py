"""The client for code that isn't async. It waits for the async one, which runs on another thread.

So threads share batches, and it also works where an event loop is running already, as in Jupyter.
"""

import asyncio
import functools
import os
import ssl
import threading
from collections.abc import Callable, Coroutine, Iterable
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, overload

from shoal.client import tables
from shoal.client.app import AsyncApp, Consistency
from shoal.client.cluster import ATTEMPT_SECONDS, RETRY_SECONDS, AsyncClient
from shoal.client.credentials import StrPath
from shoal.client.streams import AsyncStream
from shoal.client.wire import Event, Present, Update
from shoal.errors import ShoalError
from shoal.trust.forms import ReplicaClaim

A = TypeVar("A")
T = TypeVar("T")
P = ParamSpec("P")

# By process, since a thread doesn't survive a fork.
_loops: dict[int, asyncio.AbstractEventLoop] = {}


def _loop() -> asyncio.AbstractEventLoop:
    if (pid := os.getpid()) not in _loops:
        new = asyncio.new_event_loop()
        if _loops.setdefault(pid, new) is new:
            threading.Thread(target=new.run_forever, name="shoal-client", daemon=True).start()
        else:
            new.close()
    return _loops[pid]


def _wait(work: Coroutine[Any, Any, T]) -> T:
    future = asyncio.run_coroutine_threadsafe(work, _loop())
    try:
        return future.result()
    finally:
        future.cancel()  # after Ctrl-C, nothing should go on retrying


class _Twin(Generic[A]):
    _twin: A


def _blocking(
    method: Callable[Concatenate[A, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[_Twin[A], P], T]:
    @functools.wraps(method)
    def wait(self: _Twin[A], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return _wait(method(self._twin, *args, **kwargs))

    return wait


def _drawn(ask: Callable[[], tables.Table]) -> str | None:
    """None if the client's keys don't open it."""
    try:
        return ask()._repr_html_()
    except ShoalError:
        return None


class Stream(Generic[T]):
    """An iterator that is subscribed from the start. Any thread may close it."""

    def __init__(self, make: Callable[[], AsyncStream[T]]) -> None:
        async def subscribe() -> AsyncStream[T]:
            return await make()

        self._twin = _wait(subscribe())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> T:
        if not (self._twin.ready or _wait(self._twin.wait())):
            raise StopIteration
        return self._twin.take()

    @property
    def failed(self) -> bool:
        """Whether the error that it last raised is for good."""
        return self._twin.failed

    def close(self) -> None:
        _wait(self._twin.close())


class App(_Twin[AsyncApp]):
    def __init__(self, twin: AsyncApp) -> None:
        self._twin = twin
        self.name = twin.name

    def __repr__(self) -> str:
        return f"<shoal app {self.name}>"

    def _repr_html_(self) -> str | None:
        return _drawn(self.replicas) or _drawn(lambda: tables.apps([self.record()]))

    def options(
        self,
        *,
        idempotency_key: str | None = None,
        consistency: Consistency | None = None,
        min_index: int | None = None,
        node: str | None = None,
    ) -> "App":
        """The same app, with a key for its calls, or with terms for its views."""
        return App(
            self._twin.options(
                idempotency_key=idempotency_key,
                consistency=consistency,
                min_index=min_index,
                node=node,
            )
        )

    def watch(self, method: str, /, **args: object) -> Stream[Update]:
        """A view's index and result: now, and again whenever the result changes."""
        return Stream(lambda: self._twin.watch(method, **args))

    def events(
        self, start: int | None = None, *, after: str | None = None, kind: str | Iterable[str] = ()
    ) -> Stream[Event]:
        """The events from entry `start` on, or those after the one at "index:seq", or from now."""
        return Stream(lambda: self._twin.events(start, after=after, kind=kind))

    def presence(self) -> Stream[list[Present]]:
        """The whole list of who is present: now, and again whenever it changes."""
        return Stream(self._twin.presence)

    call = _blocking(AsyncApp.call)
    intent = _blocking(AsyncApp.intent)
    view = _blocking(AsyncApp.view)
    observe = _blocking(AsyncApp.observe)
    announce = _blocking(AsyncApp.announce)
    present = _blocking(AsyncApp.present)
    put_blob = _blocking(AsyncApp.put_blob)
    get_blob = _blocking(AsyncApp.get_blob)
    backup = _blocking(AsyncApp.backup)
    record = _blocking(AsyncApp.record)
    abi = _blocking(AsyncApp.abi)
    storage = _blocking(AsyncApp.storage)
    collections = _blocking(AsyncApp.collections)
    page = _blocking(AsyncApp.page)
    digests = _blocking(AsyncApp.digests)
    compare = _blocking(AsyncApp.compare)
    replicas = _blocking(AsyncApp.replicas)
    hand_over = _blocking(AsyncApp.hand_over)
    logs = _blocking(AsyncApp.logs)
    delete = _blocking(AsyncApp.delete)
    add_member = _blocking(AsyncApp.add_member)
    remove_member = _blocking(AsyncApp.remove_member)
    token = _blocking(AsyncApp.token)
    revoke = _blocking(AsyncApp.revoke)
    secrets = _blocking(AsyncApp.secrets)
    set_secret = _blocking(AsyncApp.set_secret)
    delete_secret = _blocking(AsyncApp.delete_secret)


class Client(_Twin[AsyncClient]):
    """A cluster: the one at `url`, or the one whose data folder is `data`.

    With neither, it is found through SHOAL_URL, or SHOAL_DATA, or the nearest `.shoal` folder.
    No attempt at a request starts more than `retry_seconds` after the first, and a node that is
    silent for `attempt_seconds` is left for the next one.

    `sealed` encrypts each request to a node's attested key, and `verify` checks each receipt. Both
    need the cluster's `root` key, which is also found in SHOAL_ROOT_KEY or the data folder.
    `ca` is a file of further certificates to trust for TLS, or a whole TLS context.
    """

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        ops_key: str | None = None,
        data: StrPath | None = None,
        retry_seconds: float = RETRY_SECONDS,
        attempt_seconds: float = ATTEMPT_SECONDS,
        sealed: bool = False,
        verify: bool = False,
        root: str | None = None,
        ca: StrPath | ssl.SSLContext | None = None,
    ) -> None:
        self._twin = AsyncClient(
            url,
            key,
            ops_key=ops_key,
            data=data,
            retry_seconds=retry_seconds,
            attempt_seconds=attempt_seconds,
            sealed=sealed,
            verify=verify,
            root=root,
            ca=ca,
        )
        self.url = self._twin.url

    def __repr__(self) -> str:
        return f"<shoal client of {self.url}>"

    def _repr_html_(self) -> str | None:
        return "".join(filter(None, map(_drawn, (self.nodes, self.apps)))) or None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def app(self, name: str) -> App:
        return App(self._twin.app(name))

    close = _blocking(AsyncClient.close)
    nodes = _blocking(AsyncClient.nodes)
    apps = _blocking(AsyncClient.apps)
    verify_app = _blocking(AsyncClient.verify_app)
    deploy = _blocking(AsyncClient.deploy)
    restore = _blocking(AsyncClient.restore)
    allow_fetch = _blocking(AsyncClient.allow_fetch)
    request = _blocking(AsyncClient.request)
    graph = _blocking(AsyncClient.graph)
    parked = _blocking(AsyncClient.parked)
    replay = _blocking(AsyncClient.replay)
    discard = _blocking(AsyncClient.discard)
    account = _blocking(AsyncClient.account)
    console_link = _blocking(AsyncClient.console_link)
    status = _blocking(AsyncClient.status)
    hand_over = _blocking(AsyncClient.hand_over)
    move = _blocking(AsyncClient.move)
    drain = _blocking(AsyncClient.drain)
    undrain = _blocking(AsyncClient.undrain)
    create_account = _blocking(AsyncClient.create_account)


connect = Client


@overload
def verify_app_cluster(
    client: Client, app: str | App, root: str | None = None
) -> list[ReplicaClaim]: ...
@overload
def verify_app_cluster(
    client: AsyncClient, app: str | AsyncApp, root: str | None = None
) -> Coroutine[Any, Any, list[ReplicaClaim]]: ...
def verify_app_cluster(
    client: Client | AsyncClient, app: str | App | AsyncApp, root: str | None = None
) -> object:
    """What each replica of an app attests. With an `AsyncClient`, await it.

    Raises UNTRUSTED unless every replica answers under the root key, and holds the app's bundle.
    From then on, the client checks the receipt of each answer from that app.
    """
    return client.verify_app(app if isinstance(app, str) else app.name, root)
