"""Ranks the entities of a checkpoint together with the few that changed after it.

A tantivy commit takes milliseconds even in memory, too long to pay for every write. So recent
documents are matched here, as strings, and scored by tantivy's formula (BM25) with the
checkpoint's statistics.
"""

import heapq
import math
from collections.abc import Iterator, Mapping
from itertools import islice

import tantivy

from shoal.runs import Query
from shoal.search.checkpoint import Checkpoint
from shoal.search.documents import Document, length
from shoal.search.queries import PREFIX_SCORE, Clause, Match

_K1 = 1.2
_B = 0.75

Recent = Mapping[str, Document | None]  # None is a deleted entity
Scored = tuple[float, str]


def page(query: Query, *rankings: Iterator[Scored]) -> list[Scored]:
    """Equal scores keep their order within each ranking, so pages fit together."""
    merged = heapq.merge(*rankings, key=lambda scored: -scored[0])
    return list(islice(merged, query.offset, query.offset + query.limit))


def rank_saved(
    checkpoint: Checkpoint, wanted: tantivy.Query, query: Query, recent: Recent
) -> Iterator[Scored]:
    """The best of the checkpoint, without those that `recent` supersedes."""
    enough = query.offset + query.limit + len(recent)
    for score, address in checkpoint.searcher.search(wanted, enough, count=False).hits:
        if (key := checkpoint.key(address)) not in recent:
            yield score, key


def rank_recent(
    checkpoint: Checkpoint, text: list[Clause], where: list[Clause], recent: Recent
) -> Iterator[Scored]:
    found = {key: document for key, document in recent.items() if document}
    for clause in text + where:
        needles = [(match.column, _needle(match)) for match in clause]
        found = {
            key: document
            for column, needle in needles
            for key, document in found.items()
            if needle in document[column]
        }
        if not found:
            return iter(())
    scores = dict.fromkeys(sorted(found), 0.0)
    for clause in text:
        for match in clause:
            for key, score in _scores(checkpoint, match, found):
                scores[key] += score
    return iter(sorted(zip(scores.values(), scores, strict=True), key=lambda scored: -scored[0]))


def _needle(match: Match) -> str:
    return f" {' '.join(match.terms)}{'' if match.prefix else ' '}"


def _scores(
    checkpoint: Checkpoint, match: Match, documents: dict[str, Document]
) -> Iterator[tuple[str, float]]:
    column, needle = match.column, _needle(match)
    having = {key: terms for key, doc in documents.items() if needle in (terms := doc[column])}
    if match.prefix or not having:
        yield from ((key, PREFIX_SCORE) for key in having)
        return
    weight = (1 + _K1) * sum(_rarity(checkpoint.searcher, column, term) for term in match.terms)
    manifest = checkpoint.manifest
    if total := manifest.lengths.get(column):
        average = total / manifest.documents
    else:
        average = sum(map(length, having.values())) / len(having)
    for key, terms in having.items():
        # Neighbours share a space, so without a second one they would count once.
        count = terms.replace(needle, needle + " ").count(needle)
        yield key, weight * count / (count + _K1 * (1 - _B + _B * length(terms) / average))


def _rarity(searcher: tantivy.Searcher, column: str, term: str) -> float:
    having = max(searcher.doc_freq(column, term), 1)
    return math.log(1 + (max(searcher.num_docs - having, 0) + 0.5) / (having + 0.5))
