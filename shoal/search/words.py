"""What a word is, and when two words are the same. Entities, queries and snippets all ask here."""

import re
import unicodedata
from collections.abc import Callable
from functools import cache, lru_cache
from itertools import chain

from tantivy import Filter, TextAnalyzerBuilder, Tokenizer

MAX_WORD_CHARS = 255  # the rest of a longer word is ignored
_CACHED_WORDS = 4096
_SHORT_CHARS = 32_768  # one regex call over this much holds the GIL for under a millisecond

# Han and kana are written without spaces, so each character is a word.
_UNSPACED = (
    "\u3005-\u3007\u3040-\u30ff\u31f0-\u31ff\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff"
    "\uff66-\uff9f\U00020000-\U0003ffff"
)
# Accents, Hebrew and Arabic vowel points, and invisible hints. Other marks, such as Indic vowels
# and the voicing of kana, spell a different word.
_IGNORED = (
    "\u00ad\u0300-\u036f\u0483-\u0489\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u0640\u064b-\u065f\u0670"
    "\u1ab0-\u1aff\u1dc0-\u1dff\u200c\u200d\u20d0-\u20ff\ufe00-\ufe0f\ufe20-\ufe2f"
)
# A first search waits for this scan, so it skips Han, Hangul and private use, which have no marks.
_MARKED = chain(range(0x300, 0x3400), range(0xA000, 0xAC00), range(0xFB00, 0x10000))
_MARKS = "".join(c for c in map(chr, _MARKED) if unicodedata.category(c)[0] == "M")
_LETTER = rf"[^\W_{_UNSPACED}]"
_MARK = f"[{_MARKS}{_IGNORED}\uff9e\uff9f]"
# Letters whose stroke or ligature Unicode does not take apart.
_PLAIN = {"ø": "o", "ł": "l", "đ": "d", "ħ": "h", "ı": "i", "æ": "ae", "œ": "oe"}

WORD = re.compile(
    rf"(?<!{_LETTER}){_LETTER}(?:{_LETTER}|{_MARK}){{0,{MAX_WORD_CHARS - 1}}}"
    rf"|(?=\w)[{_UNSPACED}]{_MARK}{{0,4}}"
)
_ascii_words = re.compile(f"([A-Za-z0-9]{{1,{MAX_WORD_CHARS}}})[A-Za-z0-9]*").findall
_drop_ignored = re.compile(f"[{_IGNORED}]").sub
_drop_punctuation = re.compile(rf"[^\w{_MARKS}]").sub
is_unspaced = re.compile(f"[{_UNSPACED}]").match

Stemmer = Callable[[str], tuple[str, ...]]


def split(text: str) -> list[str]:
    """The words of `text`, as they are written."""
    if len(text) <= _SHORT_CHARS and text.isascii():
        return _ascii_words(text)
    return [found[0] for found in WORD.finditer(text)]


def fold(text: str) -> str:
    """`text` without case, accents or variant forms."""
    if text.isascii():
        return text.lower()
    text = _drop_ignored("", unicodedata.normalize("NFKD", text)).casefold()
    for letter, plain in _PLAIN.items():
        text = text.replace(letter, plain)
    return text


@lru_cache(_CACHED_WORDS)
def term(word: str) -> str:
    """The form in which a word is indexed: never empty, and free of spaces and punctuation."""
    return _drop_punctuation("", fold(word)) or "_"


@cache
def stemmer(language: str) -> Stemmer:
    """A function from a word to its stems. Two words match if they share one."""
    analyzer = TextAnalyzerBuilder(Tokenizer.raw()).filter(Filter.stemmer(language)).build()

    @lru_cache(_CACHED_WORDS)
    def stems(word: str) -> tuple[str, ...]:
        # Stemming rules need the accents, yet a word must be found without them: stem it both ways.
        forms = {term(word), unicodedata.normalize("NFKC", word).lower()}
        return tuple(sorted({term(analyzer.analyze(form)[0]) for form in forms}))

    return stems
