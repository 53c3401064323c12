import json
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from decimal import Decimal
from enum import Enum
from typing import Any, Generic, Literal, NewType, NotRequired, TypedDict, TypeVar
from uuid import UUID

import pytest

from shoal.sandbox.schemas import Checker
from shoal.sdk.codecs import Codecs
from shoal.sdk.errors import DeclarationError, Mismatch

T = TypeVar("T")


class Color(Enum):
    RED = "red"
    BLUE = 2


@dataclass
class Cat:
    name: str
    lives: int = field(default=9, init=False)


@dataclass
class Dog:
    name: str


@dataclass
class Page(Generic[T]):
    items: list[T]
    first: T | None = None


class Options(TypedDict):
    size: int
    note: NotRequired[str]


@dataclass
class Sum:
    arg: "Sum | Product | int"
    kind: Literal["+"] = "+"


@dataclass
class Product:
    arg: "Sum | Product | int"
    kind: Literal["*"] = "*"


@pytest.mark.parametrize(
    ("annotation", "value", "form"),
    [
        (bytes, b"\xff\0", "/wA="),
        (Decimal, Decimal("1.10"), "1.10"),
        (UUID, UUID(int=1), "00000000-0000-0000-0000-000000000001"),
        (datetime, datetime(2026, 1, 2, tzinfo=UTC), "2026-01-02T00:00:00+00:00"),
        (list[Color], [Color.RED, Color.BLUE], ["red", "BLUE"]),
        (dict[date, set[int]], {date(2026, 1, 2): {2, 1}}, {"2026-01-02": [1, 2]}),
        (tuple[int, str], (1, "a"), [1, "a"]),
        (tuple[float | int | None, ...], (1, 2.0, None), [1, 2.0, None]),
        (list[int] | list[str], ["a"], ["a"]),
        (NewType("Id", str), "a", "a"),
        (Options, {"size": 1}, {"size": 1}),
        (Cat, Cat("tom"), {"name": "tom", "lives": 9}),
        (Page[Dog], Page([Dog("rex")]), {"items": [{"name": "rex"}], "first": None}),
        (Sum, Sum(Product(1)), {"arg": {"arg": 1, "kind": "*"}, "kind": "+"}),
        (Any, {"a": [None, True]}, {"a": [None, True]}),
    ],
)
def test_a_value_comes_back_as_it_went_in_and_fits_its_schema(annotation, value, form):
    codecs = Codecs(stored=True)
    codec = codecs.of(annotation)
    assert json.dumps(codec.encode(value)) == json.dumps(form)
    back = codec.decode(form)
    assert back == value and type(back) is type(value)
    assert Checker(codecs.schema(codec), "").fits(form)


@pytest.mark.parametrize(
    ("annotation", "value", "message"),
    [
        (int, True, "must be an int, not the bool True"),
        (int, 2.0, "must be an int, not the float 2.0"),
        (str, 5, "must be a str"),
        (list[int], [1, 2**53], "[1] is an integer beyond"),
        (dict[str, float], {"a": float("nan")}, ".a is not a finite number"),
        (Any, {"a": ["\ud800"]}, ".a[0] holds a lone surrogate"),
        (Any, {1: 2}, "has a key that must be a str"),
        (Any, [date(2026, 1, 1)], "[0] must be plain JSON"),
        (date, datetime(2026, 1, 1), "must be of type date"),
        (Literal[1, 2], True, "must be 1 or 2"),
        (Color, "red", "must be <Color.RED"),
        (Dog, {"name": "rex"}, "must be of type Dog"),
        (Page[Dog], Page([Dog(None)]), ".items[0].name must be a str, not None"),
        (Options, {}, ".size is missing"),
        (Options, {"size": 1, "sise": 2}, ".sise is not a field"),
        (Cat | Dog, Dog("rex"), "would be read back as a Cat"),
        (tuple[int, int], (1,), "must be a tuple of 2 items"),
    ],
)
def test_a_value_that_does_not_fit_is_refused_with_its_path(annotation, value, message):
    with pytest.raises(Mismatch) as caught:
        Codecs(stored=True).of(annotation).encode(value)
    assert message in str(caught.value)


@pytest.mark.parametrize("annotation", [complex, dict[int, str], list[range]])
def test_a_type_without_a_json_form_is_refused(annotation):
    with pytest.raises(DeclarationError, match="JSON"):
        Codecs(stored=True).of(annotation)


def test_an_untyped_result_may_hold_typed_values():
    value = {"dog": Dog("rex"), "on": date(2026, 1, 2)}
    assert Codecs(stored=False).encode_any(value) == {"dog": {"name": "rex"}, "on": "2026-01-02"}


def test_a_fault_deep_in_a_recursive_union_is_reported_without_trying_every_path():
    codecs = Codecs(stored=False)
    checker = Checker(codecs.schema(codecs.of(Sum | None)), "")
    value = "neither"
    for _ in range(60):
        value = {"arg": value}
    assert not checker.fits(value)
    assert checker.complaint(value, "args") == "args.arg: it has none of the allowed types"


def test_a_deep_tagged_union_is_read_without_trying_every_path():
    codec, value = Codecs(stored=True).of(Product), 1
    for _ in range(60):
        value = Product(value)
    assert codec.decode(codec.encode(value)) == value
