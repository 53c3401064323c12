"""What an app declares. Types are read later, once every name that they use is defined."""

import inspect
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Concatenate, TypeVar, overload

from shoal.sdk.collection import Collection
from shoal.sdk.context import Context
from shoal.sdk.errors import DeclarationError, Place

T = TypeVar("T")
F = TypeVar("F", bound=Callable[Concatenate[Context, ...], Any])

MAX_TTL_SECONDS = 100 * 365 * 86_400
LANGUAGES = (
    *("arabic", "danish", "dutch", "english", "finnish", "french", "german", "greek"),
    *("hungarian", "italian", "norwegian", "portuguese", "romanian", "russian", "spanish"),
    *("swedish", "tamil", "turkish"),
)


@dataclass(frozen=True)
class DeclaredMethod:
    function: Callable[..., Any]
    kind: str
    public: bool
    place: Place


@dataclass(frozen=True)
class DeclaredCollection:
    type: Any
    search: list[str]
    index: list[str]
    language: str | None
    ttl: float | None
    place: Place


class Decorator:
    """Declares methods of one kind. It works bare, or called with options."""

    def __init__(self, app: "App", kind: str) -> None:
        self._app = app
        self._kind = kind

    @overload
    def __call__(self, function: F, /) -> F: ...
    @overload
    def __call__(self, /, *, public: bool = True) -> Callable[[F], F]: ...
    def __call__(self, function: Any = None, /, *, public: bool = True, **unknown: Any) -> Any:
        _refuse_unknown(f"@app.{self._kind}", unknown, "public")

        def declare(function: F) -> F:
            method = _method(function, self._kind, bool(public))
            name = function.__name__
            if not re.fullmatch(r"(?!__)\w{1,64}", name):
                raise DeclarationError(
                    f"A method can't be named {name}: use up to 64 letters, digits and _, "
                    "and don't begin with __"
                )
            if name in self._app.methods:
                raise DeclarationError(f"There are two methods named {name}")
            self._app.methods[name] = method
            return function

        return declare if function is None else declare(function)


class App:
    """An app's methods and collections. A bundle's app.py defines one, named `app`."""

    def __init__(self) -> None:
        self.methods: dict[str, DeclaredMethod] = {}
        self.collections: dict[str, DeclaredCollection] = {}
        self.transition = Decorator(self, "transition")
        """Reads and writes state, all or nothing."""
        self.observation = Decorator(self, "observation")
        """Reads state. What it writes is discarded."""
        self.computation = Decorator(self, "computation")
        """Uses no state."""

    def init(self, function: F) -> F:
        """Declares what runs once, when the app is created, with the deploy's arguments."""
        if "__init" in self.methods:
            raise DeclarationError("An app has only one @app.init")
        self.methods["__init"] = _method(function, "transition", public=False)
        return function

    @overload
    def collection(
        self,
        name: str,
        type: type[T],
        *,
        search: Sequence[str] = (),
        index: Sequence[str] = (),
        language: str | None = None,
        ttl: float | None = None,
    ) -> Collection[T]: ...
    @overload  # for a type that is no class, such as a union
    def collection(
        self, name: str, type: object, *, ttl: float | None = None
    ) -> Collection[Any]: ...
    def collection(
        self,
        name: str,
        type: object,
        *,
        search: Sequence[str] = (),
        index: Sequence[str] = (),
        language: str | None = None,
        ttl: float | None = None,
        **unknown: Any,
    ) -> Collection[Any]:
        """Declares a mapping from str to `type` that is part of the app's state."""
        _refuse_unknown("app.collection", unknown, "search, index, language and ttl")
        if not isinstance(name, str) or not re.fullmatch(r"\w[\w-]{0,63}", name):
            raise DeclarationError(
                f"A collection can't be named {name!r}: use up to 64 letters, digits, _ and -"
            )
        if name in self.collections:
            raise DeclarationError(f"There are two collections named {name}")
        if isinstance(search, str) or isinstance(index, str):
            raise DeclarationError("search and index take lists of fields, as in index=['room']")
        if language is not None and language not in LANGUAGES:
            raise DeclarationError(f"language must be one of {', '.join(LANGUAGES)}")
        if ttl is not None and not (isinstance(ttl, (int, float)) and 0 < ttl <= MAX_TTL_SECONDS):
            raise DeclarationError("ttl must be a number of seconds above 0, up to 100 years")
        caller = sys._getframe(1)
        place = (caller.f_code.co_filename, caller.f_lineno)
        self.collections[name] = DeclaredCollection(
            type, list(dict.fromkeys(search)), list(dict.fromkeys(index)), language, ttl, place
        )
        return Collection(name)


def _method(function: Any, kind: str, public: bool) -> DeclaredMethod:
    inner = inspect.unwrap(function)
    if not inspect.isfunction(inner):
        raise DeclarationError(f"A method must be a function, not {function!r}")
    if inspect.iscoroutinefunction(inner) or inspect.isasyncgenfunction(inner):
        raise DeclarationError(f"{inner.__name__} is async: a method must be a plain def")
    if inspect.isgeneratorfunction(inner):
        raise DeclarationError(f"{inner.__name__} yields: a method must return, a list perhaps")
    code = inner.__code__
    return DeclaredMethod(function, kind, public, (code.co_filename, code.co_firstlineno))


def _refuse_unknown(what: str, unknown: dict[str, Any], known: str) -> None:
    if unknown:
        raise DeclarationError(f"{what} has no option {min(unknown)}: it takes {known}")
