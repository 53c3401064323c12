"""What an app says of itself: its methods, collections, events and routes."""

from typing import Annotated, Any, Literal

import msgspec

Schema = dict[str, Any]
Kind = Literal["transition", "effect", "unmanaged", "observation", "computation"]
Verb = Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"]

# Names that begin with `__` are reserved methods. Spaces that begin with `~` or `!` aren't
# collections.
MethodName = Annotated[str, msgspec.Meta(pattern=r"\A(?!__)\w{1,64}\Z")]
CollectionName = Annotated[str, msgspec.Meta(pattern=r"\A\w[\w-]{0,63}\Z")]


class Method(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    name: MethodName
    kind: Kind
    confirm: bool = False
    public: bool = True
    doc: str = ""
    args: Schema = {}
    result: Schema = {}
    awaits: bool = False  # it may be replayed
    unchained: bool = False
    # The event that it receives: "store.orders.updated", or ".closed" for the app's own.
    on: str | None = None
    conditional: bool = False  # it tests each event before it runs
    every: float | None = None  # seconds
    cron: str | None = None
    zone: str | None = None

    @property
    def declared_view(self) -> bool:
        return self.kind in ("observation", "computation")


class Migration(msgspec.Struct, forbid_unknown_fields=True):
    was: CollectionName | None = None  # it is for a collection that had this name


class Collection(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    name: CollectionName
    schema: Schema = {}
    search: list[str] = []  # fields that hold text, or lists of text
    index: list[str] = []
    language: str | None = None  # for stemming: tantivy's name for it, such as "english"
    ttl: Annotated[float, msgspec.Meta(gt=0)] | None = None  # seconds
    private: bool = False  # each caller has one of its own
    migration: Migration | None = None


class Narrower(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    """An event for those changes that meet a condition of the app's."""

    name: CollectionName
    on: Literal["created", "updated", "deleted", "sync"]


class Route(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    verb: Verb
    path: str  # "/reports/{id}": a parameter is a whole segment
    method: MethodName
    readonly: bool
    raw: bool = False  # the body gives no arguments
    access: Literal["anyone"] | None = None  # None: the app's own


class Abi(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    methods: list[Method] = []
    collections: list[Collection] = []
    init: Schema | None = None  # of the deploy's arguments, if the app has an init
    events: list[Narrower] = []
    routes: list[Route] = []

    @property
    def has_open_routes(self) -> bool:
        return any(route.access == "anyone" for route in self.routes)
