"""Searchable books, notices that expire, and announcements, for tests of reading."""

from dataclasses import dataclass, field
from typing import Any

from shoal.sdk import App, Context

app = App()


@dataclass
class Book:
    text: str
    shelf: str = ""
    tags: list[str] = field(default_factory=list)


books = app.collection("books", Book, search=["text"], index=["shelf", "tags"])
notices = app.collection("notices", Book, search=["text"], index=["shelf"], ttl=1.5)


@app.transition
def change(ctx: Context, changes: dict[str, Book | None]) -> None:
    for key, book in changes.items():
        if book:
            books[key] = book
        else:
            books.pop(key, None)


@app.transition
def stock(ctx: Context, first: int, count: int) -> None:
    for number in range(first, first + count):
        books[str(number)] = Book(f"volume {number} of the collected works")


@app.observation
def count(ctx: Context) -> int:
    return len(books)


@app.observation
def search(ctx: Context, text: str, limit: int = 10, syntax: bool = False) -> list[str]:
    return sorted(hit.key for hit in books.search(text, limit=limit, syntax=syntax))


@app.observation
def survey(ctx: Context, text: str, shelf: str, tag: str, syntax: bool) -> dict[str, list[str]]:
    def found(**options: Any) -> list[str]:
        return sorted(hit.key for hit in books.search(text, limit=1000, **options))

    return {
        "words": found(),
        "syntax": found(syntax=True) if syntax else [],
        "where": found(where={"shelf": [shelf], "tags": [tag]}),
        "shelf": [key for key, _ in books.find(shelf=shelf)],
        "tag": [key for key, _ in books.find(tags=tag)],
    }


@app.transition
def withdraw(ctx: Context, text: str) -> None:
    books["withdrawal"] = Book("under way")
    for hit in books.search(text):
        del books[hit.key]


@app.transition
def post(ctx: Context, keys: list[str]) -> float:
    """The time at which they are due to expire."""
    for key in keys:
        notices[key] = Book("closed today", "door")
    return ctx.now.timestamp() + 1.5


@app.observation
def posted(ctx: Context) -> dict[str, list[str]]:
    return {
        "scan": list(notices),
        "find": [key for key, _ in notices.find(shelf="door")],
        "search": sorted(hit.key for hit in notices.search("closed", limit=1000)),
    }


@app.transition
def announce(ctx: Context, first: int, count: int = 1, padding: int = 0) -> None:
    for number in range(first, first + count):
        ctx.emit("news", [number, "." * padding])
