"""A list of things to do, which reminds you of those that are left."""

from dataclasses import dataclass

from shoal.sdk import App, AppError, Context, key

REMINDER_SECONDS = 24 * 3600


@dataclass
class Todo:
    id: int
    text: str
    author: str | None
    done: bool = False


app = App()
todos = app.collection("todos", Todo, index=["done"])


@app.transition
def add(ctx: Context, text: str) -> Todo:
    todo = Todo(len(todos) + 1, text, ctx.caller)
    todos[key(todo.id)] = todo
    ctx.delay(".remind", {"id": todo.id}, interval=REMINDER_SECONDS)
    return todo


@app.transition
def finish(ctx: Context, id: int) -> None:
    if key(id) not in todos:
        raise AppError("NO_TODO", f"there is no todo {id}")
    todos[key(id)].done = True


@app.transition(public=False)
def remind(ctx: Context, id: int) -> None:
    if not (todo := todos[key(id)]).done:
        ctx.emit("reminder", todo.text)


@app.observation
def left(ctx: Context) -> list[Todo]:
    return [todo for _, todo in todos.find(done=False)]
