"""What a search adds to a view, on passages of the documentation that ships with Python."""

import itertools
import random
import re
import shutil
import sysconfig
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics

from bench.figures import Figure, alternate, ratios
from bench.load import Caller, elapsed_ms, median_ms, source
from tests.harness import eventually, kill, paused

SIZES = (10_000, 100_000)
PASSAGE_WORDS = 30
ROUNDS = 5
TIMES = 30
RESTARTS = 3

EMPTY = "Empty view"
WRITE_EMPTY = "Write, then empty view"
WRITE_SEARCH = "Write, then search for it"
ONE_HIT = "Search for one note"
COMMON = "Search for two words"
TARGETS = [(WRITE_SEARCH, WRITE_EMPTY, 2.5), (ONE_HIT, EMPTY, 1.3), (COMMON, EMPTY, 1.3)]


class Prose:
    """Random passages of the language reference and of the standard library's docstrings."""

    def __init__(self):
        texts = list(topics.values())
        for path in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py")):
            texts += re.findall(r':\n\s*"""(.*?)"""', path.read_text("utf-8"), re.DOTALL)
        self._words = [word for word in " ".join(texts).split() if re.search("[a-z]", word)]
        self._random = random.Random(0)

    def passage(self):
        start = self._random.randrange(len(self._words) - PASSAGE_WORDS)
        return " ".join(self._words[start : start + PASSAGE_WORDS])

    def word_of(self, passage):
        """Any word, as likely as it is frequent: "the" too."""
        return self._random.choice(re.findall(r"[^\W_]+", passage))


class Notebook:
    """A deployed app full of notes. Each is a passage, and a serial number to find it by."""

    def __init__(self, app, size, prose):
        self.app, self.size, self._prose = app, size, prose
        self._caller = Caller(app)
        self._serials = itertools.count()
        for _ in range(size // 500):
            self._write(500)
        assert app.view("count") == size

    def measures(self):
        return {
            EMPTY: self.view,
            WRITE_EMPTY: lambda: (self._write(), self.view()),
            WRITE_SEARCH: lambda: (self._write(), self.search_for_newest()),
            ONE_HIT: self.search_for_newest,
            COMMON: self.search_for_words,
        }

    def view(self):
        self._caller.view("nothing")

    def search_for_newest(self):
        key, note = self._newest
        text = f"{note.split()[0]} {self._prose.word_of(note)}"
        assert [key for key, _ in self._caller.view("search", text=text)] == [key]

    def search_for_words(self):
        passage = self._prose.passage()
        self._caller.view("search", text=" ".join(self._prose.word_of(passage) for _ in range(2)))

    def first_search_ms(self):
        """It asks again if a rebuild outlasts the request."""
        return elapsed_ms(lambda: eventually(lambda: self.search_for_newest() is None, 120))

    def restart_ms(self, *, keep_index):
        """The time of the first search once all replicas were killed, and views work again."""
        status = self.app.settled()
        pids = [replica["pid"] for replica in status["replicas"]]
        with paused(*pids):
            for folder in self.app.cluster.data.glob(f"**/{status['id']}/search"):
                if not keep_index:
                    shutil.rmtree(folder)
            for pid in pids:
                kill(pid)
        eventually(lambda: self.view() is None)
        self.app.settled()
        taken = self.first_search_ms()
        assert self.app.replica("leader")["search"]["notes"]["rebuilds"] == (not keep_index)
        return taken

    def index_everywhere(self):
        """Any replica may lead after a restart."""
        for node in range(len(self.app.cluster.urls)):
            search = partial(self.app.viewed, "search", {"text": "a"}, consistency="stale")
            eventually(lambda: search(node=node).is_success, 120)  # noqa: B023

    def _write(self, count=1):
        """Once the app has its size, a write replaces a note."""
        serials = itertools.islice(self._serials, count)
        texts = {str(n % self.size): f"note{n} {self._prose.passage()}" for n in serials}
        self._caller.call("write", texts=texts)
        self._newest = texts.popitem()


def run(cluster):
    prose = Prose()
    notebooks = [Notebook(cluster.deploy(source("notes")), size, prose) for size in SIZES]
    for notebook in notebooks:
        notebook.first_search_ms()
    measures = {
        (notebook.size, name): partial(median_ms, work, TIMES)
        for notebook in notebooks
        for name, work in notebook.measures().items()
    }
    times = alternate(ROUNDS, measures)

    for size in SIZES:
        ms = {name: values for (of, name), values in times.items() if of == size}
        for name, values in ms.items():
            yield Figure(f"{size:,}: {name}", values, " ms")
        for name, base, target in TARGETS:
            relative = ratios(ms[name], ms[base])
            yield Figure(f"{size:,}: {name} ÷ {base.lower()}", relative, "×", at_most=target)
    small, large = SIZES
    growth = ratios(times[large, WRITE_SEARCH], times[small, WRITE_SEARCH])
    yield Figure(f"{WRITE_SEARCH}, {large:,} ÷ {small:,}", growth, "×", at_most=1.5)
    for notebook in notebooks:
        yield from _restarts(notebook)


def _restarts(notebook):
    """These rounds don't alternate, as every replica would have to rebuild between them."""
    notebook.index_everywhere()
    kept = [notebook.restart_ms(keep_index=True) for _ in range(RESTARTS)]
    lost = [notebook.restart_ms(keep_index=False) for _ in range(RESTARTS)]
    size = f"{notebook.size:,}"
    yield Figure(f"{size}: First search after a restart", kept, " ms")
    yield Figure(f"{size}: The same with a rebuild", lost, " ms")
    yield Figure(f"{size}: Rebuild ÷ restart", ratios(lost, kept), "×", at_least=5)
