"""What the directory stores. A field that is added needs a default, so that old rows still open."""

from dataclasses import dataclass, field
from typing import Any, Literal

from shoal.sdk import App

Access = Literal["members", "organization", "accounts", "anyone"]
Role = Literal["owner", "admin", "member"]

app = App()


@dataclass
class Passkey:
    id: str
    public_key: bytes
    name: str
    created: float


@dataclass
class Account:
    created: float
    passkeys: list[Passkey] = field(default_factory=list)
    passkeys_version: int = 0


@dataclass
class Key:
    account: str
    created: float
    derived: bool = False  # from the cluster's secret, for credentials.json


@dataclass
class Standing:
    organization: str
    account: str
    role: Role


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
class KnownNode:
    name: str
    url: str = ""
    direct_url: str = ""
    certificate: str | None = None
    disk: str = ""  # it changes when the node's data is lost
    drained: bool = False
    lost: bool = False  # it has been silent for too long

    @property
    def fit(self) -> bool:
        """Whether it is to hold replicas."""
        return not self.drained and not self.lost


@dataclass
class Leftover:
    """A store that its group no longer has as a member."""

    group: str
    node: str


@dataclass
class Rest:
    """How an app stood when it last fell asleep."""

    due: float | None = None  # when it must be awake again
    index: int = 0
    newest_event: int = 0
    outbox: int = 0
    parked: int = 0
    since: float = 0  # by the same clock as `due`


@dataclass
class Upgrade:
    previous: str  # bundles
    bundle: str
    time: float
    by: str | None
    drop: list[str]
    index: int = 0  # of its switch


@dataclass
class Deployment:
    """An app, from the start of its deploy until it is deleted. `id` is its group's."""

    id: str
    name: str
    bundle: str
    owner: str
    access: Access
    nodes: list[str]
    began: float
    metadata: dict[str, Any] = field(default_factory=dict)
    stage: Literal["founding", "live"] = "founding"
    first_index: int = 0  # no state before this entry is fit to be read
    receivers: list[Receiver] = field(default_factory=list)
    narrower: list[str] = field(default_factory=list)  # the events that it declares
    has_open_routes: bool = False
    fetch: list[str] = field(default_factory=list)  # the hosts that the operator allows it
    organization: str | None = None
    replicas: int = 3  # how many `nodes` it should have, if the cluster has as many
    leaving: list[str] = field(default_factory=list)  # nodes that may still be members
    settled: bool = True  # whether each of `nodes` was seen to vote
    refilling: list[str] = field(default_factory=list)  # nodes that lost it, until they vote again
    leader: str | None = None  # the operator's choice
    asleep: bool = False
    rest: Rest = field(default_factory=Rest)
    revision: int = 0  # it grows whenever the app moves, falls asleep, wakes or is upgraded
    last_upgrade: Upgrade | None = None

    @property
    def holders(self) -> list[str]:
        return self.nodes + self.leaving

    def wake(self) -> None:
        self.asleep = False
        self.revision += 1

    def is_neighbour(self, other: "Deployment") -> bool:
        """Whether the two may call and hear each other."""
        shared = self.organization is not None and self.organization == other.organization
        return shared or self.owner == other.owner


@dataclass
class Grant:
    """What a key may do. `app` is None if the account does not reach the one asked about."""

    account: str | None  # None without a key, and "user:" and the subject for an app's own user
    app: Deployment | None = None
    role: Role | None = None  # in the app's organization

    @property
    def manages(self) -> bool:
        return bool(
            self.app and (self.account == self.app.owner or self.role in ("owner", "admin"))
        )


accounts = app.collection("accounts", Account)
keys = app.collection("keys", Key, index=["account"])  # by hash
retired_keys = app.collection("retired_keys", bool)  # derived keys that were revoked
organizations = app.collection("organizations", str)  # their founders
standings = app.collection("standings", Standing, index=["account"])  # by organization and account
bundles = app.collection("bundles", Bundle, index=["apps"])  # by hash
chunks = app.collection("chunks", str)  # by bundle and number
uploaders = app.collection("uploaders", bool)  # by bundle and account
deployments = app.collection("deployments", Deployment, index=["nodes", "asleep"])  # by id
nodes = app.collection("nodes", KnownNode)
leftovers = app.collection("leftovers", Leftover, index=["node"])  # by group and node
names = app.collection("names", str)  # the id that holds each app's name
namespaces = app.collection("namespaces", str)  # an account, or "@" and an organization
members = app.collection("members", str)  # accounts, by an app's id and the account
