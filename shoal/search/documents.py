"""From an entity's JSON to the terms that are indexed for it."""

import hashlib
from itertools import chain
from typing import Any

import msgspec
import tantivy

from shoal.search import words
from shoal.values import decode, encode

KEY = "key"
KEY_HASH = "key_hash"  # a key may be longer than a term can be
WHERE = "where"

# Each column's terms, with a space on both sides of every term. So tantivy only splits at spaces,
# and a term, a prefix or a phrase can also be found as a substring.
Document = dict[str, str]


class Spec(msgspec.Struct):
    """What to index of a collection. The field "" is the entity itself."""

    fields: list[str]
    filters: list[str] = []
    language: str | None = None


class Layout:
    """The columns of one collection's index. They go by number, since a field may have any name."""

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.stems = words.stemmer(spec.language) if spec.language else None
        self.term_columns = {field: f"terms{n}" for n, field in enumerate(spec.fields)}
        self.stem_columns = {field: f"stems{n}" for n, field in enumerate(spec.fields)}

        builder = tantivy.SchemaBuilder()
        builder.add_bytes_field(KEY, stored=True)
        for column in (KEY_HASH, WHERE):
            builder.add_text_field(column, tokenizer_name="whitespace", index_option="basic")
        for column in self.term_columns.values():
            builder.add_text_field(column, tokenizer_name="whitespace", index_option="position")
        for column in self.stem_columns.values() if self.stems else ():
            builder.add_text_field(column, tokenizer_name="whitespace", index_option="freq")
        self.schema = builder.build()

    def document(self, value: bytes) -> Document:
        entity = decode(value)
        filters = [
            filter_term(field, item)
            for field in self.spec.filters
            for item in _items(entity, field)
            if is_scalar(item)
        ]
        document = {WHERE: f" {' '.join(filters)} "}
        for field, column in self.term_columns.items():
            items = [words.split(text) for text in texts(entity, field)]
            # No query has the term "|", so a phrase can't run from one item into the next.
            terms = " | ".join([" ".join(map(words.term, item)) for item in items])
            document[column] = f" {terms} "
            if self.stems:
                stems = [stem for word in chain(*items) for stem in self.stems(word)]
                document[self.stem_columns[field]] = f" {' '.join(stems)} "
        return document


def texts(entity: Any, field: str) -> list[str]:
    return [item for item in _items(entity, field) if isinstance(item, str)]


def length(terms: str) -> int:
    """How many terms a column of a document holds."""
    return terms.count(" ") - 1 if len(terms) > 2 else 0


def is_scalar(value: Any) -> bool:
    return value is None or isinstance(value, str | int | float)


def filter_term(field: str, value: str | float | None) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return digest(encode([field, value]))


def digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=16).hexdigest()


def _items(entity: Any, field: str) -> list[Any]:
    value = (entity if isinstance(entity, dict) else {"": entity}).get(field)
    return value if isinstance(value, list) else [value]
