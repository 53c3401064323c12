"""An issue board: issues with assignees and comments, lists in pages, and full-text search."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Generic, Literal, TypeVar

from shoal.sdk import App, AppError, Context, key

MAX_TITLE = 200
MAX_TEXT = 20_000
MAX_PAGE = 100

Status = Literal["open", "closed"]
T = TypeVar("T")


@dataclass
class Issue:
    id: int
    title: str
    body: str
    author: str | None
    created: datetime
    status: Status = "open"
    assignee: str | None = None
    comments: int = 0


@dataclass
class Comment:
    id: int  # counted within its issue
    text: str
    author: str | None
    created: datetime


@dataclass
class Page(Generic[T]):
    items: list[T]
    next: int | None  # the `after` that gives the next page, if there is one


@dataclass
class Match:
    id: int
    title: str
    status: Status
    snippet: str  # HTML, with the matching words in <b>


app = App()

issues = app.collection(
    "issues", Issue, index=["status", "assignee"], search=["title", "body"], language="english"
)
comments = app.collection("comments", Comment)  # by issue, then by number


@app.transition
def create(ctx: Context, title: str, body: str = "") -> Issue:
    """Open an issue."""
    # Issues are never deleted, and transitions run one at a time, so the next number is free.
    issue = Issue(len(issues) + 1, checked_title(title), checked_text(body), ctx.caller, ctx.now)
    issues[key(issue.id)] = issue
    ctx.emit("created", {"id": issue.id, "title": issue.title})
    return issue


@app.transition
def edit(ctx: Context, id: int, title: str | None = None, body: str | None = None) -> Issue:
    """Change an issue's title, its body, or both."""
    issue = existing(id)
    before = issue.title, issue.body
    if title is not None:
        issue.title = checked_title(title)
    if body is not None:
        issue.body = checked_text(body)
    if (issue.title, issue.body) != before:
        ctx.emit("edited", {"id": id, "title": issue.title})
    return issue


@app.transition
def assign(ctx: Context, id: int, assignee: str | None) -> Issue:
    """Give an issue to an account, or to nobody."""
    issue = existing(id)
    if assignee is not None and not 0 < len(assignee) <= MAX_TITLE:
        raise AppError("BAD_ASSIGNEE", "give an account's name, or null for nobody")
    if issue.assignee != assignee:
        issue.assignee = assignee
        ctx.emit("assigned", {"id": id, "assignee": assignee})
        if assignee:
            ctx.emit("yours", {"id": id, "title": issue.title}, audience=[assignee])
    return issue


@app.transition
def close(ctx: Context, id: int) -> Issue:
    """Close an issue that is open."""
    return move(ctx, id, "closed", event="closed")


@app.transition
def reopen(ctx: Context, id: int) -> Issue:
    """Open a closed issue again."""
    return move(ctx, id, "open", event="reopened")


@app.transition
def comment(ctx: Context, id: int, text: str) -> Comment:
    """Add a comment to an issue."""
    issue = existing(id)
    if not text.strip():
        raise AppError("EMPTY", "a comment needs some text")
    issue.comments += 1
    added = Comment(issue.comments, checked_text(text), ctx.caller, ctx.now)
    comments[key(id, added.id)] = added
    ctx.emit("commented", {"id": id, "comment": added.id})
    return added


@app.observation
def get(ctx: Context, id: int) -> Issue:
    """One issue."""
    return existing(id)


@app.observation
def list_issues(
    ctx: Context,
    status: Status | None = None,
    assignee: str | None = None,
    after: int | None = None,
    limit: int = 20,
) -> Page[Issue]:
    """Issues, newest first: all of them, or those with a status, an assignee or both."""
    start = None if after is None else key(after)
    if assignee is not None:
        found = issues.find(assignee=assignee, after=start, reverse=True)
    elif status is not None:
        found = issues.find(status=status, after=start, reverse=True)
    else:
        found = issues.scan(after=start, reverse=True)
    return page((issue for _, issue in found if status in (None, issue.status)), limit)


@app.observation
def list_comments(
    ctx: Context, id: int, after: int | None = None, limit: int = 20
) -> Page[Comment]:
    """An issue's comments, oldest first."""
    existing(id)
    found = comments.scan(prefix=key(id), after=None if after is None else key(id, after))
    return page((each for _, each in found), limit)


@app.observation
def search(
    ctx: Context, text: str, status: Status | None = None, limit: int = 20, offset: int = 0
) -> list[Match]:
    """The issues whose title or body has all the words, best first."""
    where = {"status": [status]} if status else None
    hits = issues.search(text, limit=checked_limit(limit), offset=offset, where=where)
    return [Match(hit.value.id, hit.value.title, hit.value.status, hit.snippet) for hit in hits]


def existing(id: int) -> Issue:
    if (issue := issues.get(key(id))) is None:
        raise AppError("NO_ISSUE", f"there is no issue {id}")
    return issue


def move(ctx: Context, id: int, status: Status, event: str) -> Issue:
    issue = existing(id)
    if issue.status == status:
        raise AppError("UNCHANGED", f"issue {id} is already {status}")
    issue.status = status
    ctx.emit(event, {"id": id})
    return issue


Numbered = TypeVar("Numbered", Issue, Comment)


def page(found: Iterable[Numbered], limit: int) -> Page[Numbered]:
    """Scans are lazy, so this reads no further than the first item of the next page."""
    checked_limit(limit)
    items: list[Numbered] = []
    for item in found:
        if len(items) == limit:
            return Page(items, next=items[-1].id)
        items.append(item)
    return Page(items, next=None)


def checked_title(title: str) -> str:
    if not 0 < len(title.strip()) <= MAX_TITLE:
        raise AppError("BAD_TITLE", f"a title takes 1 to {MAX_TITLE} characters")
    return title.strip()


def checked_text(text: str) -> str:
    if len(text) > MAX_TEXT:
        raise AppError("TOO_LONG", f"a text takes {MAX_TEXT:,} characters at most")
    return text


def checked_limit(limit: int) -> int:
    if not 1 <= limit <= MAX_PAGE:
        raise AppError("BAD_LIMIT", f"limit must be from 1 to {MAX_PAGE}")
    return limit
