"""From an exception to the failure that the host is told, and back."""

import traceback
from collections.abc import Container
from typing import Any

from shoal.sdk.errors import (
    AppError,
    CallFailed,
    ChainException,
    DeclarationError,
    FetchError,
    LoopException,
    Mismatch,
    OutcomeUnknown,
    Place,
    Refusal,
    SafetyException,
    SearchException,
)

MAX_MESSAGE_LENGTH = 4000
MAX_FRAMES = 20


def of_run(error: BaseException, files: Container[str]) -> dict[str, Any]:
    """`files` are the author's own."""
    if isinstance(error, AppError):
        return _failure("APP_ERROR", error.message, appCode=clean(error.code), status=error.status)
    if isinstance(error, Refusal):
        return _failure(error.code, str(error))
    if isinstance(error, ChainException):
        code = "LOOP" if isinstance(error, LoopException) else "SAFETY"
        return _failure(code, _text(error), trail=[clean(hop) for hop in error.trail])
    if isinstance(error, OutcomeUnknown):
        return _failure("TIMEOUT", _text(error))
    if isinstance(error, MemoryError):
        return _failure("TRAP", "The app ran out of memory")
    place = _place(error, files)
    where = f" ({place[0]}:{place[1]})" if place else ""
    if isinstance(error, Mismatch):
        return _failure("BAD_RESULT", _text(error) + where)
    if isinstance(error, SearchException):
        return _failure("SEARCH_REFUSED", _text(error) + where)
    return _failure("APP_ERROR", _typed(error) + where)


def exception(failure: dict[str, Any]) -> Exception:
    """What an await raises when its ask has failed."""
    code, message = failure["code"], failure["message"]
    match code:
        case "APP_ERROR" if "appCode" in failure:
            return AppError(failure["appCode"], message, failure.get("status"))
        case "LOOP":
            return LoopException(message, failure.get("trail", ()))
        case "SAFETY":
            return SafetyException(message, failure.get("trail", ()))
        case "TIMEOUT" | "INTERNAL":
            return OutcomeUnknown(message)
        case "FETCH_FAILED":
            return FetchError(message)
        case "SEARCH_REFUSED":
            return SearchException(message)
    return CallFailed(code, message)


def of_load(error: BaseException, files: Container[str]) -> dict[str, Any]:
    place, message = _place(error, files), _typed(error)
    if isinstance(error, DeclarationError):
        place, message = error.place or place, str(error)
    elif isinstance(error, SyntaxError) and error.filename and error.filename in files:
        place, message = (error.filename, error.lineno or 1), f"{type(error).__name__}: {error.msg}"
    elif isinstance(error, ModuleNotFoundError):
        message += ". An app can import the standard library, shoal.sdk and its own .py files"
    elif isinstance(error, MemoryError):
        message = "The app ran out of memory while it was imported"
    file, line = place or ("app.py", 1)
    return _failure("BAD_BUNDLE", f"{file}:{line}: {message}", file=file, line=line)


def trace(error: BaseException) -> str:
    """The traceback for the app's log. A refusal is no fault, and has none."""
    if isinstance(error, (AppError, Refusal, MemoryError)):
        return ""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__package__") == __package__:
        frames = frames.tb_next
    lines = traceback.format_exception(type(error), error, frames, limit=-MAX_FRAMES)
    return "".join(line[:MAX_MESSAGE_LENGTH] for line in lines[-4 * MAX_FRAMES :])


def clean(text: str) -> str:
    """`text` with its lone surrogates spelled out, since they can't leave the sandbox."""
    return text.encode(errors="backslashreplace").decode()


def _failure(code: str, message: str, **details: Any) -> dict[str, Any]:
    return {"code": code, "message": clean(message[:MAX_MESSAGE_LENGTH]), **details}


def _text(error: BaseException) -> str:
    try:
        return str(error)[: MAX_MESSAGE_LENGTH // 2]
    except Exception:  # the app's own __str__
        return ""


def _typed(error: BaseException) -> str:
    return f"{type(error).__name__}: {_text(error)}".removesuffix(": ")


def _place(error: BaseException, files: Container[str]) -> Place | None:
    """The last line of the author's that was running."""
    place = None
    for frame, line in traceback.walk_tb(error.__traceback__):
        if frame.f_code.co_filename in files:
            place = (frame.f_code.co_filename, line)
    return place
