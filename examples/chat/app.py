"""A chat with its own users: private rooms, unread counts, search and attachments."""

import re
from dataclasses import dataclass
from datetime import datetime
from urllib.parse import quote

from page import PAGE

from shoal.sdk import App, AppError, Context, Response, key

SESSION_SECONDS = 7 * 24 * 3600
MAX_MEMBERS = 100
MAX_ROOMS = 200  # for each user. A search filters on all of them
PAGE_SIZE = 50
IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")


@dataclass
class Room:
    name: str
    members: list[str]
    messages: int = 0


@dataclass
class File:
    blob: str
    image_type: str | None


@dataclass
class Message:
    room: str
    number: int  # counted within its room, from 1
    author: str
    sent: datetime
    text: str  # of an attachment, its name
    file: File | None = None


@dataclass
class Listed:
    id: str
    name: str
    members: list[str]
    unread: int


app = App()

passwords = app.collection("passwords", str)  # each user's hash
rooms = app.collection("rooms", Room, index=["members"])
messages = app.collection("messages", Message, index=["room"], search=["text"])
last_read = app.collection("last_read", int, private=True)  # by room, for each caller


@app.transition(public=False)
async def sign_up(ctx: Context, name: str, password: str) -> str:
    if not re.fullmatch(r"[a-z0-9_]{2,20}", name):
        raise AppError("BAD_NAME", "A name has 2 to 20 small letters, digits or underscores.")
    hashed = await ctx.hash_password(sized("A password", password, 8, 200))
    if name in passwords:
        raise AppError("TAKEN", "That name is taken.", status=409)
    passwords[name] = hashed
    return ctx.token(name, SESSION_SECONDS)


@app.observation(public=False)
async def sign_in(ctx: Context, name: str, password: str) -> str:
    if not await ctx.check_password(password, passwords.get(name)):
        raise AppError("WRONG", "The name or the password is wrong.", status=401)
    return ctx.token(name, SESSION_SECONDS)


@app.transition
def create_room(ctx: Context, name: str) -> str:
    id = str(len(rooms) + 1)
    rooms[id] = Room(sized("A room's name", name.strip(), 1, 40), [])
    join(rooms[id], me(ctx))
    return id


@app.transition
def invite(ctx: Context, room: str, name: str) -> None:
    mine = my_room(ctx, room)
    if name not in passwords:
        raise AppError("NO_USER", "Nobody has that name.")
    if name not in mine.members:
        join(mine, name)


@app.transition
def leave(ctx: Context, room: str) -> None:
    my_room(ctx, room).members.remove(me(ctx))


@app.transition
def say(ctx: Context, room: str, text: str) -> None:
    post(ctx, room, sized("A message", text.strip(), 1, 2000))


@app.transition(public=False)
def attach(ctx: Context, room: str, name: str) -> None:
    kind = ctx.request.headers.get("content-type")
    file = File(ctx.blobs.put(ctx.request.body), kind if kind in IMAGES else None)
    post(ctx, room, sized("A file's name", name, 1, 200), file)


@app.transition
def mark_read(ctx: Context, room: str, number: int) -> None:
    last_read[room] = max(last_read.get(room, 0), min(number, my_room(ctx, room).messages))


@app.observation
def my_rooms(ctx: Context) -> list[Listed]:
    return [
        Listed(id, room.name, room.members, unread=room.messages - last_read.get(id, 0))
        for id, room in rooms.find(members=me(ctx))
    ]


@app.observation
def history(ctx: Context, room: str, before: int | None = None) -> list[Message]:
    """A room's latest messages, or those before a number. The oldest comes first."""
    my_room(ctx, room)
    after = None if before is None else key(room, before)
    latest = messages.scan(key(room), after=after, limit=PAGE_SIZE, reverse=True)
    return [message for _, message in latest][::-1]


@app.observation
def search(ctx: Context, text: str) -> list[Message]:
    mine = [id for id, _ in rooms.find(members=me(ctx))]
    hits = messages.search(text, where={"room": mine}, partial=True, limit=20)
    return [hit.value for hit in hits]


@app.observation(public=False)
def download(ctx: Context, room: str, number: int) -> Response:
    my_room(ctx, room)
    message = messages.get(key(room, number))
    if not (message and message.file):
        raise AppError("NO_FILE", "There is no such file.", status=404)
    headers = {"content-disposition": f"attachment; filename*=UTF-8''{quote(message.text, '')}"}
    return Response(200, headers, blob=message.file.blob, content_type=message.file.image_type)


@app.computation(public=False)
def page(ctx: Context) -> Response:
    return Response(body=PAGE, content_type="text/html")


# Only these three are open. Everything else takes the token that signing in gives.
app.route("GET", "/", page, access="anyone")
app.route("POST", "/users", sign_up, access="anyone")
app.route("POST", "/sessions", sign_in, access="anyone")
app.route("POST", "/rooms/{room}/files", attach, raw=True)
app.route("GET", "/rooms/{room}/files/{number}", download)


def me(ctx: Context) -> str:
    if not (ctx.caller and ctx.caller.startswith("user:")):
        raise AppError("SIGN_IN", "Sign in as one of the chat's users.", status=403)
    return ctx.caller.removeprefix("user:")


def my_room(ctx: Context, id: str) -> Room:
    """To an outsider, a room looks like one that doesn't exist."""
    room = rooms.get(id)
    if room is None or me(ctx) not in room.members:
        raise AppError("NO_ROOM", "You are in no such room.", status=404)
    return room


def join(room: Room, name: str) -> None:
    if len(room.members) == MAX_MEMBERS:
        raise AppError("FULL", f"A room has {MAX_MEMBERS} members at most.")
    if len(list(rooms.find(members=name))) == MAX_ROOMS:
        raise AppError("FULL", f"{name} is in {MAX_ROOMS} rooms, and must leave one first.")
    room.members.append(name)


def post(ctx: Context, id: str, text: str, file: File | None = None) -> None:
    room = my_room(ctx, id)
    room.messages += 1
    messages[key(id, room.messages)] = Message(id, room.messages, me(ctx), ctx.now, text, file)
    last_read[id] = room.messages


def sized(what: str, text: str, least: int, most: int) -> str:
    if not least <= len(text) <= most:
        raise AppError("BAD_LENGTH", f"{what} has {least} to {most:,} characters.")
    return text
