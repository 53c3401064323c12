"""Answers that are plain lists and dicts to a program, and tables in a notebook."""

import json
from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

from shoal.client.wire import Json

CELL_CHARACTERS = 200


class Table(list[Json]):
    """Rows. Without `columns`, all their fields are shown."""

    def __init__(self, rows: Iterable[Json], columns: Sequence[str] = (), note: str = "") -> None:
        super().__init__(rows)
        self._columns, self._note = columns, note

    def _repr_html_(self) -> str:
        columns = self._columns or list({name: None for row in self for name in row})
        head = "".join(_cell("th", name) for name in columns)
        rows = ("".join(_cell("td", row.get(name)) for name in columns) for row in self)
        body = "".join(f"<tr>{row}</tr>" for row in rows)
        note = self._note or ("" if self else "None.")
        return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>" + (
            f"<p>{escape(note)}</p>" if note else ""
        )


class Tabled(dict[str, Any]):
    """An answer that is shown as a table of its main part."""

    def __init__(self, answer: Json, table: Table) -> None:
        super().__init__(answer)
        self._repr_html_ = table._repr_html_


def nodes(status: Json) -> Table:
    return Table(status["nodes"], ["node", "url", "alive", "drained", "lost"])


def apps(records: list[Json]) -> Table:
    return Table(records, ["name", "owner", "organization", "access", "replicas"])


def replicas(app: Json) -> Table:
    """From an app's part of the status. `lag` is the entries that a replica has yet to apply."""
    commit = max(replica["commitIndex"] or 0 for replica in app["replicas"])

    def row(replica: Json) -> Json:
        applied, indexes = replica["appliedIndex"], replica.get("search") or {}
        positions = {name: index["position"] for name, index in indexes.items()}
        lag = None if applied is None else commit - applied
        ring = " to ".join(filter(None, (replica["ring"] or {}).values()))
        return replica | {"lag": lag, "ring": ring, "search": positions}

    columns = ["node", "role", "term", "commitIndex", "appliedIndex", "lag", "ring", "search"]
    return Table(map(row, app["replicas"]), columns)


def page(answer: Json) -> Tabled:
    def row(entity: Json) -> Json:
        key, value = entity["key"], entity["value"]
        return {"(key)": key, **(value if isinstance(value, dict) else {"value": value})}

    more = "" if answer["next"] is None else ' For more, give this page\'s ["next"] as `after`.'
    return Tabled(answer, Table(map(row, answer["entities"]), (), f"At {answer['index']}.{more}"))


def digests(answer: Json) -> Tabled:
    verdicts = {True: "They agree.", False: "They DIFFER.", None: "Not all could be compared."}
    return Tabled(answer, Table(answer["replicas"], note=verdicts[answer["agree"]]))


def _cell(tag: str, value: object) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    text = "" if value is None or value == {} else text
    text = text[:CELL_CHARACTERS] + "…" * (len(text) > CELL_CHARACTERS)
    # A notebook would typeset what stands between two dollar signs.
    style = 'class="tex2jax_ignore mathjax_ignore" style="text-align: left"'
    return f"<{tag} {style}>{escape(text)}</{tag}>"
