"""The guest's part in an upgrade: stored entities, written anew as this version's types."""

import math
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass
from time import monotonic
from typing import Any

from shoal.sdk import failures
from shoal.sdk.attempt import Attempt
from shoal.sdk.errors import Mismatch, Place, Refusal
from shoal.sdk.host import Row, dumps
from shoal.sdk.layout import Layout, Write

SLICE_SECONDS = 0.05

Schema = dict[str, Any]


@dataclass(frozen=True)
class Migration:
    function: Callable[[str, Any], Any]
    was: str | None
    place: Place


class Rewrite:
    """One run of `__migrate`, as docs/components.md describes it."""

    def __init__(
        self, attempt: Attempt, migration: Migration | None, schema: Schema, files: Container[str]
    ) -> None:
        self._attempt, self._args = attempt, attempt.run["args"]
        self._layout: Layout = attempt.batch.layouts[self._args["collection"]].under(
            self._args["private"]
        )
        self._migration = migration if self._args["migrate"] else None
        self._schema, self._files = schema, files
        attempt.kind = "migration"

    def run(self) -> tuple[int, list[Write]]:
        """How many of the rows it has done, and their writes."""
        layout, room, stop_at = self._layout, self._args["room"], monotonic() + SLICE_SECONDS
        done, writes = 0, list[Write]()
        for key, old, written in self._args["rows"]:
            more = []
            if row := self._entity(key, old):
                more = layout.change(key, None, row)
                if layout.ttl is not None:
                    more += layout.due(key, math.ceil((written + layout.ttl) * 1000))
            room -= len(dumps(more).encode())
            if done and room < 0:
                break
            done += 1
            writes += more
            if monotonic() > stop_at:
                break
        return done, writes

    def _entity(self, key: str, old: Any) -> Row | None:
        where = f"{self._args['from']}[{key!r}]"
        try:
            value = self._migration.function(key, old) if self._migration else old
            if value is None and self._migration:
                return None
            return (self._form(value, where),)
        except Mismatch as mismatch:
            mismatch.under(where)
            problem = (
                f"the migration's result for {mismatch}"
                if self._migration
                else f"the new type can't read what is stored: {mismatch}. Convert it with "
                f"@app.migrate({self._layout.name!r}), or give a new field a default"
            )
        except (Refusal, MemoryError):
            raise
        except Exception as error:
            self._attempt.print(failures.trace(error))
            problem = f"migrating {where}: {failures.of_run(error, self._files)['message']}"
        raise Refusal("APP_ERROR", problem)

    def _form(self, value: Any, where: str) -> Any:
        """A migration may give a value of the new type, or its JSON form."""
        codec = self._layout.codec
        if self._migration:
            try:
                return codec.encode(value)
            except Mismatch:
                if not isinstance(value, (dict, list, str)):
                    raise
        try:
            return codec.encode(codec.decode(value))
        except Mismatch:
            strays = list(_strays(value, self._schema, self._schema, self._args["from"]))
        for name, holder, field in strays:
            if name not in self._args["drop"]:
                raise Refusal(
                    "APP_ERROR",
                    f"it would drop the stored field {name}, which {where} has. Convert it with "
                    f"@app.migrate({self._layout.name!r}), or lose it with --drop {name}",
                )
            holder.pop(field, None)
        return codec.encode(codec.decode(value))


def _strays(
    value: Any, schema: Schema, root: Schema, name: str
) -> Iterator[tuple[str, dict[str, Any], str]]:
    """Each field that the schema lacks: its dotted name, the dict that holds it, and its key."""
    if not isinstance(value, (dict, list)):
        return
    schema = min(_options(schema, root), key=lambda option: _distance(value, option))
    if isinstance(value, list):
        fixed = iter(schema.get("prefixItems", ()))
        for item in value:
            yield from _strays(item, next(fixed, schema.get("items", {})), root, name)
    elif (fields := schema.get("properties")) is None:
        for item in value.values():
            yield from _strays(item, schema.get("additionalProperties", {}), root, name)
    else:
        for field, item in value.items():
            if field in fields:
                yield from _strays(item, fields[field], root, f"{name}.{field}")
            else:
                yield f"{name}.{field}", value, field


def _options(schema: Schema, root: Schema) -> list[Schema]:
    if "$ref" in schema:
        return _options(root["$defs"][schema["$ref"].rpartition("/")[2]], root)
    if "anyOf" in schema:
        return [each for option in schema["anyOf"] for each in _options(option, root)]
    return [schema]


def _distance(value: Any, option: Schema) -> tuple[bool, int, int]:
    """How badly a value fits one option of a union: by its kind, its tags and its fields."""
    kind = "array" if isinstance(value, list) else "object"
    if option.get("type") != kind or "properties" not in option:
        return option.get("type") != kind, 0, 0
    fields = option["properties"]
    tags = [f for f in value if "enum" in fields.get(f, ()) and value[f] not in fields[f]["enum"]]
    return False, len(tags), len(value.keys() - fields.keys())
