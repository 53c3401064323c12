"""What the directory stores. A field that is added needs a default, so that old rows still open."""

from dataclasses import dataclass, field
from typing import Any, Literal

from shoal.sdk import App

Access = Literal["members", "accounts"]

app = App()


@dataclass
class Account:
    created: float


@dataclass
class Key:
    account: str


@dataclass
class Bundle:
    chunks: int
    uploader: str
    uploaded: float
    whole: bool = False
    apps: int = 0


@dataclass
class Receiver:
    method: str
    on: str
    kind: str
    conditional: bool


@dataclass
class Deployment:
    """An app, from the start of its deploy until its replicas are erased. `id` is its group's."""

    id: str
    name: str
    bundle: str
    owner: str
    access: Access
    nodes: list[str]
    began: float
    metadata: dict[str, Any] = field(default_factory=dict)
    stage: Literal["founding", "live", "ending"] = "founding"
    first_index: int = 0  # no state before this entry is fit to be read
    receivers: list[Receiver] = field(default_factory=list)
    narrower: list[str] = field(default_factory=list)  # the events that it declares
    fetch: list[str] = field(default_factory=list)  # the hosts that the operator allows it


@dataclass
class Grant:
    """What a key may do. `app` is None if the account does not reach the one asked about."""

    account: str
    app: Deployment | None = None


accounts = app.collection("accounts", Account)
keys = app.collection("keys", Key)  # by hash
bundles = app.collection("bundles", Bundle, index=["apps"])  # by hash
chunks = app.collection("chunks", str)  # by bundle and number
deployments = app.collection("deployments", Deployment)  # by id
names = app.collection("names", str)  # the id that holds each app's name
namespaces = app.collection("namespaces", str)  # their owners
members = app.collection("members", bool)  # by id and account
