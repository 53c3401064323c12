"""Views that read state in every way there is. Each prints, so that its runs can be counted."""

import time
from dataclasses import dataclass

from shoal.sdk import App, AppError

app = App()


@dataclass
class Book:
    title: str
    author: str = ""


numbers = app.collection("numbers", int)
books = app.collection("books", Book, search=["title"], index=["author"])
notes = app.collection("notes", str, private=True)
leases = app.collection("leases", int, ttl=0.3)


@app.transition
def put(ctx, key: str, value: int | None):
    if value is None:
        del numbers[key]
    else:
        numbers[key] = value


@app.transition
def shelve(ctx, key: str, title: str, author: str = ""):
    books[key] = Book(title, author)


@app.transition
def jot(ctx, text: str):
    notes["note"] = text


@app.transition
def lease(ctx):
    leases["one"] = 1


@app.transition
def store(ctx, text: str):
    return ctx.blobs.put(text.encode())


@app.observation
def get(ctx, key: str):
    print("get", key)
    return numbers.get(key)


@app.observation
def sign(ctx, key: str):
    print("sign", key)
    if numbers.get(key, 0) < 0:
        raise AppError("NEGATIVE", "it is below zero")
    return numbers.get(key, 0) > 0


@app.observation
def first(ctx, prefix: str):
    print("first", prefix)
    return [value for _, value in numbers.scan(prefix, limit=2)]


@app.observation
def size(ctx):
    print("size")
    return len(books)


@app.observation
def by(ctx, author: str):
    print("by", author)
    return [book.title for _, book in books.find(author=author)]


@app.observation
def about(ctx, text: str):
    return [hit.key for hit in books.search(text)]


@app.observation
def note(ctx):
    return [ctx.caller, ctx.role, notes.get("note")]


@app.observation
def leased(ctx):
    return "one" in leases


@app.observation
def references(ctx, id: str):
    return ctx.blobs.stat(id).references


@app.observation
def has_secret(ctx):
    return ctx.secrets.get("KEY") is not None


@app.observation
def padded(ctx, key: str):
    return "x" * numbers.get(key, 0)


@app.observation
def clock(ctx, own: bool):
    return ctx.now.timestamp() if own else time.time()


@app.observation
async def remote(ctx, name: str, key: str):
    return await ctx.call(f"{name}.get", {"key": key})
