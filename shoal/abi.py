"""What an app says of itself: its methods and collections, with a JSON Schema for each type."""

from typing import Annotated, Any, Literal

import msgspec

Schema = dict[str, Any]
Kind = Literal["transition", "observation", "computation"]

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

    @property
    def declared_view(self) -> bool:
        return self.kind in ("observation", "computation")


class Collection(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    name: CollectionName
    schema: Schema = {}
    search: list[str] = []  # fields that hold text, or lists of text
    index: list[str] = []
    language: str | None = None  # for stemming: tantivy's name for it, such as "english"
    ttl: Annotated[float, msgspec.Meta(gt=0)] | None = None  # seconds


class Abi(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    methods: list[Method] = []
    collections: list[Collection] = []
    init: Schema | None = None  # of the deploy's arguments, if the app has an init
