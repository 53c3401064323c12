"""Reads tantivy's query language.

tantivy only parses the text. The query is built here, from the same clauses as plain words, so it
folds and stems alike and can name nothing but the collection's search fields.
"""

from typing import Any

import tantivy
from tantivy import Occur

from shoal.search import words
from shoal.search.documents import Layout
from shoal.search.panics import Panic, as_exceptions
from shoal.search.queries import Clause, any_of, clause, refusal, unknown_field

MAX_GROUPS = 32  # parentheses and NOTs nest, and each level takes stack
MAX_BOOST = 1e20  # a score must stay finite

_OCCURS = {None: Occur.Must, "must": Occur.Must, "should": Occur.Should, "must_not": Occur.MustNot}


class Parsed:
    """`query` is None if the text has no words. `wanted` is what snippets should mark."""

    def __init__(self, text: str, layout: Layout) -> None:
        self._layout = layout
        self._boosts = 1.0
        self.wanted: list[Clause] = []
        self.query = self._build(_parse(text), negated=False)

    def _build(self, node: dict[str, Any], negated: bool) -> tantivy.Query | None:
        match node["type"]:
            case "all":
                return tantivy.Query.all_query()
            case "literal":
                prefix = node["prefix"] or node["phrase"].endswith("*")
                return self._words(
                    node["phrase"], node["field_name"], negated, prefix, node["slop"]
                )
            case "set":
                parts = [self._words(item, node["field"], negated) for item in node["elements"]]
                return tantivy.Query.boolean_query([(Occur.Should, p) for p in parts if p])
            case "boost":
                self._boosts *= max(1, node["boost"])
                if self._boosts > MAX_BOOST:
                    raise refusal(f"the boosts of a query may multiply to at most {MAX_BOOST:g}")
                boosted = self._build(node["underlying"], negated)
                return boosted and tantivy.Query.boost_query(boosted, node["boost"])
            case "bool":
                return self._group(node["clauses"], negated)
            case kind:
                raise refusal(f"search has no {kind} queries: use words, phrases and prefixes")

    def _group(self, clauses: list[tuple[str | None, Any]], negated: bool) -> tantivy.Query | None:
        parts = [
            (_OCCURS[occur], part)
            for occur, node in clauses
            if (part := self._build(node, negated != (occur == "must_not")))
        ]
        if not parts:
            return None
        # Left alone, a group that only excludes matches nothing, and so would `a AND NOT b`.
        if all(occur == Occur.MustNot for occur, _ in parts):
            parts.append((Occur.Must, tantivy.Query.boost_query(tantivy.Query.all_query(), 0)))
        return tantivy.Query.boolean_query(parts)

    def _words(
        self, text: str, field: str | None, negated: bool, prefix: bool = False, slop: int = 0
    ) -> tantivy.Query | None:
        fields = self._layout.spec.fields
        if field is not None:
            if field not in fields:
                raise unknown_field(field, "search", fields)
            fields = [field]
        if not (run := words.split(text)):
            return None
        matches = clause(run, fields, self._layout, prefix=prefix)
        if not negated:
            apart = [[m._replace(terms=(words.term(word),)) for m in matches] for word in run]
            self.wanted += apart if slop else [matches]
        return any_of(matches, self._layout, slop)


def _parse(text: str) -> dict[str, Any]:
    if text.count("(") + text.count("NOT") > MAX_GROUPS:
        raise refusal(f"a query may have at most {MAX_GROUPS} groups and NOTs")
    try:
        with as_exceptions():
            return tantivy.parse_query(text)
    except (ValueError, Panic):
        raise refusal(
            f"{text!r} is not a valid query: check its quotes, brackets and operators, "
            "or search for plain words with syntax=False"
        ) from None
