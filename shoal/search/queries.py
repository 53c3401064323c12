"""Checks a query, and turns its plain words and its `where` into clauses that must all hold."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import tantivy
from tantivy import Occur

from shoal.errors import ShoalError
from shoal.runs import Query
from shoal.search import words
from shoal.search.documents import WHERE, Layout, Spec, filter_term, is_scalar

# A replica runs one search at a time, so these bound how long one can keep the others waiting.
MAX_TEXT_CHARS = 1024
MAX_WHERE_VALUES = 1024

PREFIX_SCORE = 1.0  # what tantivy gives to any word that has the prefix


class Match(NamedTuple):
    """Terms that follow each other in one column. With `prefix`, the last may be unfinished."""

    column: str
    terms: tuple[str, ...]
    prefix: bool = False


Clause = list[Match]  # holds if any of them is found


def refusal(message: str) -> ShoalError:
    return ShoalError("SEARCH_REFUSED", message)


def unknown_field(field: str, kind: str, known: Iterable[str]) -> ShoalError:
    names = ", ".join(map(repr, known)) or "none"
    return refusal(f"{field!r} is not one of the collection's {kind} fields: it has {names}")


def check(query: Query, spec: Spec) -> None:
    if len(query.text) > MAX_TEXT_CHARS:
        raise refusal(f"text may have {MAX_TEXT_CHARS} characters, not {len(query.text)}")
    if query.partial and query.syntax:
        raise refusal("partial and syntax exclude each other: with syntax, end a prefix with *")
    if sum(map(len, query.where.values())) > MAX_WHERE_VALUES:
        raise refusal(f"where may list at most {MAX_WHERE_VALUES} values")
    for field, values in query.where.items():
        if field not in spec.filters:
            raise unknown_field(field, "index", spec.filters)
        if not all(map(is_scalar, values)):
            raise refusal(f"where[{field!r}] may list only strings, numbers, booleans and None")


def text_clauses(query: Query, layout: Layout) -> list[Clause]:
    """A clause for each word, and for each run of Chinese or Japanese characters."""
    runs: list[list[str]] = []
    unspaced_end = None
    for found in words.WORD.finditer(query.text):
        unspaced = words.is_unspaced(found[0])
        if unspaced and found.start() == unspaced_end:
            runs[-1].append(found[0])
        else:
            runs.append([found[0]])
        unspaced_end = found.end() if unspaced else None
    return [
        clause(run, layout.spec.fields, layout, prefix=query.partial and run is runs[-1])
        for run in runs
    ]


def where_clauses(query: Query) -> list[Clause]:
    return [
        [Match(WHERE, (filter_term(field, value),)) for value in values]
        for field, values in query.where.items()
    ]


def clause(run: list[str], fields: list[str], layout: Layout, *, prefix: bool) -> Clause:
    """The ways in which a word, or a phrase of several, can be found in `fields`."""
    terms = tuple(map(words.term, run))
    prefix = prefix and not words.is_unspaced(run[-1])
    matches = []
    for field in fields:
        if layout.stems and len(run) == 1:
            matches += [Match(layout.stem_columns[field], (s,)) for s in layout.stems(run[0])]
        else:
            matches.append(Match(layout.term_columns[field], terms))
        # Beside the whole word, which so ranks above the longer words that begin with it.
        if prefix:
            matches.append(Match(layout.term_columns[field], terms, prefix=True))
    return matches


def any_of(matches: Clause, layout: Layout, slop: int = 0) -> tantivy.Query:
    return _join(Occur.Should, [_find(match, layout.schema, slop) for match in matches])


def all_of(scored: list[tantivy.Query], where: list[Clause], layout: Layout) -> tantivy.Query:
    filters = [tantivy.Query.const_score_query(any_of(values, layout), 0) for values in where]
    return _join(Occur.Must, scored + filters)


def _join(occur: Occur, parts: Sequence[tantivy.Query]) -> tantivy.Query:
    if len(parts) == 1:
        return parts[0]
    return tantivy.Query.boolean_query([(occur, part) for part in parts])


def _find(match: Match, schema: tantivy.Schema, slop: int) -> tantivy.Query:
    # tantivy's own prefix query stops after 50 terms, so prefixes take other routes.
    column, (*head, last), prefix = match
    if head and prefix:
        return tantivy.Query.regex_phrase_query(schema, column, [*head, f"{last}.*"], slop)
    if head:
        return tantivy.Query.phrase_query(schema, column, [*head, last], slop)
    if prefix:
        return tantivy.Query.fuzzy_term_query(schema, column, last, distance=0, prefix=True)
    return tantivy.Query.term_query(schema, column, last, index_option="freq")
