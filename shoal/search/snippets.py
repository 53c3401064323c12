"""The piece of an entity's own text that shows why it was found, as HTML."""

import re
from collections.abc import Iterable, Iterator
from html import escape

from shoal.search import words
from shoal.search.documents import Layout, texts
from shoal.search.queries import Clause, Match
from shoal.values import decode

SNIPPET_CHARS = 160
_LEAD_CHARS = 40  # shown before the first match
_STEP_CHARS = 1024  # a long text is read in steps, up to its first match
_ITEM_SEPARATOR = " · "

# ASCII with typographic punctuation can be folded byte for byte, so that nothing moves.
_beyond_ascii = re.compile("[^\0-\x7f\xa0«·»\u2010-\u2027]").search
_FOLD_BYTES = bytes(c if bytes([c]).isalnum() else ord(" ") for c in range(256)).lower()

Span = tuple[int, int]


class Snippets:
    """Makes the snippets for one query."""

    def __init__(self, wanted: list[Clause], layout: Layout) -> None:
        matches = dict.fromkeys(match for clause in wanted for match in clause)
        self._finders = {}
        for field, column in layout.term_columns.items():
            terms = [match for match in matches if match.column == column]
            stems = {m.terms[0] for m in matches if m.column == layout.stem_columns[field]}
            self._finders[field] = _Finder(terms, stems, layout.stems)

    def of(self, value: bytes) -> str:
        """From the field that shows the most matches, or else the start of the first with text."""
        entity = decode(value)
        best: list[Span] = []
        shown = ""
        for thorough in (False, True):
            for field, finder in self._finders.items():
                text = _ITEM_SEPARATOR.join(texts(entity, field))
                spans = finder.first_spans(text, thorough)
                if len(spans) > len(best) or not shown:
                    shown, best = text, spans
            if best:
                break
        return _html(shown, best)


class _Finder:
    """Finds a query's matches in one field.

    Looking at every word is slow. So, unless it is told to be thorough, it looks only where a clue
    appears: a string with which a match all but always begins.
    """

    def __init__(self, terms: list[Match], stems: set[str], stemmer: words.Stemmer | None) -> None:
        self._terms = terms
        self._stems = stems
        self._stemmer = stemmer if stems else None
        # A stem may end otherwise than its word: happy, happi; dying, die.
        self._clues = {stem[: max(1, len(stem) - 2)] for stem in stems} | {
            "".join(match.terms) if all(map(words.is_unspaced, match.terms)) else match.terms[0]
            for match in terms
        }
        self._byte_clues = [f" {clue}".encode() for clue in self._clues]

    def first_spans(self, text: str, thorough: bool) -> list[Span]:
        """The first match, and those that follow closely enough to be shown with it."""
        for start in range(0, len(text) if self._clues else 0, _STEP_CHARS):
            spans: list[Span] = []
            stop = start + _STEP_CHARS
            for at, word in self._candidates(text, start, thorough):
                if at >= stop:
                    break
                if not (end := self._end(text, at, word)):
                    continue
                if not spans:
                    stop = at + SNIPPET_CHARS
                elif at <= spans[-1][1]:
                    at, joined_end = spans.pop()
                    end = max(end, joined_end)
                spans.append((at, end))
            if spans:
                return spans
        return []

    def _candidates(self, text: str, start: int, thorough: bool) -> Iterable[tuple[int, str]]:
        """The words from `start` on that may begin a match, with their places, in order."""
        reach = start + _STEP_CHARS + SNIPPET_CHARS + words.MAX_WORD_CHARS
        # With the character before, which tells whether a word begins at `start`.
        piece = text[start - 1 : reach] if start else " " + text[:reach]
        if thorough:
            return _every_word(text, start, reach)
        if not piece.isascii() and _beyond_ascii(piece):
            folded = words.fold(piece)
            return _every_word(text, start, reach) if any(c in folded for c in self._clues) else ()
        flat = (piece + " ").encode("ascii", "replace").translate(_FOLD_BYTES)
        found = []
        for clue in self._byte_clues:
            end = 0
            while (at := flat.find(clue, end)) >= 0:
                end = flat.find(32, at + 1)
                found.append((start + at, piece[at + 1 : end]))
        found.sort()
        return found

    def _end(self, text: str, at: int, word: str) -> int:
        """Where the longest match that begins with `word` ends, or 0."""
        end = at + len(word)
        longest = end if self._stemmer and not self._stems.isdisjoint(self._stemmer(word)) else 0
        term = words.term(word)
        for _, wanted, prefix in self._terms:
            if len(wanted) > 1:
                if term == wanted[0]:
                    longest = max(longest, _phrase_end(text, end, wanted[1:], prefix))
            elif term.startswith(wanted[0]) if prefix else term == wanted[0]:
                longest = longest or end
        return longest


def _every_word(text: str, start: int, stop: int) -> Iterator[tuple[int, str]]:
    return ((word.start(), word[0]) for word in words.WORD.finditer(text, start, stop))


def _phrase_end(text: str, at: int, rest: tuple[str, ...], prefix: bool) -> int:
    """Where the words `rest` end if they come next, or 0."""
    for n, wanted in enumerate(rest, 1):
        if (word := words.WORD.search(text, at)) is None:
            return 0
        term = words.term(word[0])
        if not (term.startswith(wanted) if prefix and n == len(rest) else term == wanted):
            return 0
        at = word.end()
    return at


def _window(text: str, first: int) -> Span:
    """About SNIPPET_CHARS around `first`, cut at spaces if there are any near."""
    if len(text) <= SNIPPET_CHARS:
        return 0, len(text)
    start = max(0, min(first - _LEAD_CHARS, len(text) - SNIPPET_CHARS))
    stop = start + SNIPPET_CHARS
    if start and (space := text.find(" ", start - 1, min(first, start + _LEAD_CHARS))) >= 0:
        start = space + 1
    if stop < len(text) and (space := text.rfind(" ", stop - _LEAD_CHARS, stop + 1)) >= 0:
        stop = space
    return start, stop


def _html(text: str, spans: list[Span]) -> str:
    at, stop = _window(text, spans[0][0] if spans else 0)
    html = "…" if at else ""
    for start, end in spans:
        if start >= stop:
            break
        end = min(end, stop + words.MAX_WORD_CHARS)  # a phrase may span any amount of punctuation
        html += f"{escape(text[at:start])}<b>{escape(text[start:end])}</b>"
        at = end
    return html + escape(text[at:stop]) + ("…" if max(at, stop) < len(text) else "")
