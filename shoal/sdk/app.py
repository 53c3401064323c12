"""What an app declares. Types are read later, once every name that they use is defined."""

import inspect
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Concatenate, TypedDict, TypeVar, Unpack, cast, overload

from shoal.sdk.changes import CHANGE_EVENTS, Change, Narrower
from shoal.sdk.collection import Collection
from shoal.sdk.context import Context
from shoal.sdk.errors import DeclarationError, Place, caller
from shoal.sdk.messages import EVENT, MAX_SECONDS
from shoal.sdk.migrations import Migration
from shoal.sdk.routes import DeclaredRoute, Routes

T = TypeVar("T")
F = TypeVar("F", bound=Callable[Concatenate[Context, ...], Any])
M = TypeVar("M", bound=Callable[[str, Any], Any])

NAME = r"\w[\w-]{0,63}"  # of a collection or a narrower event
LANGUAGES = (
    *("arabic", "danish", "dutch", "english", "finnish", "french", "german", "greek"),
    *("hungarian", "italian", "norwegian", "portuguese", "romanian", "russian", "spanish"),
    *("swedish", "tamil", "turkish"),
)
UNSEARCHABLE = "A private collection can't be searched: use index=[...] and find"
UNCONFIRMABLE = (
    "confirm needs a person who calls over HTTP, so it can't go with on, every, cron or "
    "public=False"
)


class Options(TypedDict, total=False):
    confirm: bool  # each call needs the caller's passkey
    public: bool  # whether HTTP may call it: by default, unless it is a receiver or scheduled
    unchained: bool  # each call to it starts a new trail
    on: str  # the event that it receives
    when: Callable[[Any], object]  # the condition that an event must meet
    every: float  # seconds
    cron: str
    zone: str


@dataclass(frozen=True)
class DeclaredMethod:
    function: Callable[..., Any]
    kind: str
    awaits: bool
    options: Options
    place: Place

    @property
    def scheduled(self) -> bool:
        return "every" in self.options or "cron" in self.options


@dataclass(frozen=True)
class DeclaredCollection:
    type: Any
    search: list[str]
    index: list[str]
    language: str | None
    ttl: float | None
    private: bool
    place: Place


class Decorator:
    """Declares methods of one kind. It works bare, or called with options."""

    def __init__(self, app: "App", kind: str) -> None:
        self._app = app
        self._kind = kind

    @overload
    def __call__(self, function: F, /) -> F: ...
    @overload
    def __call__(self, /, **options: Unpack[Options]) -> Callable[[F], F]: ...
    def __call__(self, function: Any = None, /, **given: Any) -> Any:
        options = _options(f"@app.{self._kind}", given)

        def declare(function: F) -> F:
            method = _method(function, self._kind, options)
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


class App(Routes):
    """An app's methods, collections and routes. A bundle's app.py defines one, named `app`."""

    def __init__(self) -> None:
        self.methods: dict[str, DeclaredMethod] = {}
        self.collections: dict[str, DeclaredCollection] = {}
        self.migrations: dict[str, Migration] = {}
        self.narrowers: dict[str, Narrower] = {}
        self.declared_routes: list[DeclaredRoute] = []
        super().__init__(self.declared_routes, "", None)
        self.transition = Decorator(self, "transition")
        """Reads and writes state, all or nothing."""
        self.effect = Decorator(self, "effect")
        """Reads state, and may call what writes."""
        self.unmanaged = Decorator(self, "unmanaged")
        """Reads and writes state, `ctx.storage` too, and publishes no change events."""
        self.observation = Decorator(self, "observation")
        """Reads state. What it writes is discarded."""
        self.computation = Decorator(self, "computation")
        """Uses no state."""

    def init(self, function: F) -> F:
        """Declares what runs once, when the app is created, with the deploy's arguments."""
        if "__init" in self.methods:
            raise DeclarationError("An app has only one @app.init")
        method = _method(function, "transition", {})
        if method.awaits:
            raise DeclarationError("@app.init can't be async: call other apps with ctx.task")
        self.methods["__init"] = method
        return function

    def migrate(self, collection: str, *, was: str | None = None) -> Callable[[M], M]:
        """Declares `(key, old JSON value) -> new value, or None to delete`.

        An upgrade applies it to every entity if the collection's type has changed. With `was`,
        it does so only if the collection had that name before.
        """
        if not isinstance(collection, str) or not isinstance(was, str | None):
            raise DeclarationError("Name the collection, as in @app.migrate('orders')")
        if was is not None and not re.fullmatch(NAME, was):
            raise DeclarationError(f"No collection can have been named {was!r}")

        def declare(function: M) -> M:
            method = _method(function, "migration", {})
            if method.awaits:
                raise DeclarationError("A migration can't be async")
            try:
                inspect.signature(function).bind("key", "old")
            except TypeError:
                raise DeclarationError("A migration takes (key, old), and no ctx") from None
            if collection in self.migrations:
                raise DeclarationError(f"There are two migrations for {collection}")
            self.migrations[collection] = Migration(function, was, method.place)
            return function

        return declare

    def event(self, name: str, *, on: str, when: Callable[[Change], object]) -> None:
        """Declares a narrower event, published for each change of that sort that `when` accepts."""
        if not isinstance(name, str) or not re.fullmatch(NAME, name):
            raise DeclarationError(
                f"An event can't be named {name!r}: use up to 64 letters, digits, _ and -"
            )
        if name in CHANGE_EVENTS or name in self.narrowers:
            raise DeclarationError(f"There is already an event named {name}")
        if on not in CHANGE_EVENTS:
            raise DeclarationError(f"on must be one of {', '.join(CHANGE_EVENTS)}")
        _check_condition(when)
        self.narrowers[name] = Narrower(name, on, when)

    def own_name(self, target: Any) -> str | None:
        """The name of one of the app's methods, given as that name or as the function."""
        name = target if isinstance(target, str) else getattr(target, "__name__", "")
        if name == "__init" or name not in self.methods:
            return None
        declared = inspect.unwrap(self.methods[name].function)
        return name if isinstance(target, str) or inspect.unwrap(target) is declared else None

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
        private: bool = False,
    ) -> Collection[T]: ...
    @overload  # for a type that is no class, such as a union
    def collection(
        self, name: str, type: object, *, ttl: float | None = None, private: bool = False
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
        private: bool = False,
        **unknown: Any,
    ) -> Collection[Any]:
        """Declares a mapping from str to `type` that is part of the app's state."""
        _refuse_unknown("app.collection", unknown, "search, index, language, ttl and private")
        if not isinstance(name, str) or not re.fullmatch(NAME, name):
            raise DeclarationError(
                f"A collection can't be named {name!r}: use up to 64 letters, digits, _ and -"
            )
        if name in self.collections:
            raise DeclarationError(f"There are two collections named {name}")
        if isinstance(search, str) or isinstance(index, str):
            raise DeclarationError("search and index take lists of fields, as in index=['room']")
        if language is not None and language not in LANGUAGES:
            raise DeclarationError(f"language must be one of {', '.join(LANGUAGES)}")
        if ttl is not None and not (isinstance(ttl, (int, float)) and 0 < ttl <= MAX_SECONDS):
            raise DeclarationError("ttl must be a number of seconds above 0, up to 100 years")
        if private and search:
            raise DeclarationError(UNSEARCHABLE)
        search, index = list(dict.fromkeys(search)), list(dict.fromkeys(index))
        self.collections[name] = DeclaredCollection(
            type, search, index, language, ttl, bool(private), caller()
        )
        return Collection(name)


def _method(function: Any, kind: str, options: Options) -> DeclaredMethod:
    inner = inspect.unwrap(function)
    if not inspect.isfunction(inner):
        raise DeclarationError(f"A method must be a function, not {function!r}")
    if inspect.isgeneratorfunction(inner) or inspect.isasyncgenfunction(inner):
        raise DeclarationError(f"{inner.__name__} yields: a method must return, a list perhaps")
    awaits = inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(inner)
    code = inner.__code__
    return DeclaredMethod(function, kind, awaits, options, (code.co_filename, code.co_firstlineno))


def _options(what: str, given: dict[str, Any]) -> Options:
    """The host checks the rest of a schedule, since it is the one to keep it."""
    known = Options.__annotations__
    _refuse_unknown(what, {name: None for name in given if name not in known}, ", ".join(known))
    options = {name: value for name, value in given.items() if value is not None}
    for name in ("on", "cron", "zone"):
        if not (isinstance(text := options.get(name, ""), str) and text.isprintable()):
            raise DeclarationError(f"{name} must be a str on one line")
    if "on" in options and not re.match(EVENT, options["on"]):
        raise DeclarationError(
            "on must name an event, as in 'store.orders.updated', or '.closed' for the app's own"
        )
    if "when" in options:
        if "on" not in options:
            raise DeclarationError("when is a receiver's condition: name its event with on=")
        _check_condition(options["when"])
    every = options.get("every", 1)
    if type(every) not in (int, float) or not 0 < every <= MAX_SECONDS:
        raise DeclarationError("every must be a number of seconds above 0, up to 100 years")
    triggers = options.keys() & {"on", "every", "cron"}
    if len(triggers) > 1:
        raise DeclarationError("A method takes only one of on, every and cron")
    if options.get("confirm") and (triggers or not options.get("public", True)):
        raise DeclarationError(UNCONFIRMABLE)
    return cast(Options, options)


def _check_condition(when: object) -> None:
    if not callable(when) or inspect.iscoroutinefunction(when):
        raise DeclarationError("when must be a plain function of the event")


def _refuse_unknown(what: str, unknown: dict[str, Any], known: str) -> None:
    if unknown:
        raise DeclarationError(f"{what} has no option {min(unknown)}: it takes {known}")
