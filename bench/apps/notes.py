from dataclasses import dataclass

from shoal.sdk import App, Context

app = App()


@dataclass
class Note:
    text: str


notes = app.collection("notes", Note, search=["text"])


@app.transition
def write(ctx: Context, texts: dict[str, str]) -> None:
    for key, text in texts.items():
        notes[key] = Note(text)


@app.observation
def search(ctx: Context, text: str) -> list[tuple[str, str]]:
    return [(hit.key, hit.snippet) for hit in notes.search(text)]


@app.observation
def count(ctx: Context) -> int:
    return len(notes)


@app.observation
def nothing(ctx: Context) -> None:
    pass
