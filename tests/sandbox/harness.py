"""Runs an app over a state in memory, as a replica would."""

import io
import json
import textwrap
import zipfile

from msgspec.structs import replace

from shoal.errors import Failure
from shoal.runs import Outcome, Run, Step
from shoal.sandbox import Program
from shoal.settings import Settings

HEADER = "from dataclasses import *; from typing import *; from shoal.sdk import *; app = App()"


class MemoryState:
    def __init__(self):
        self.spaces = {}
        self.reads = 0  # of rows

    def apply(self, writes):
        for space, key, value in writes:
            rows = self.spaces.setdefault(space, {})
            rows[key] = value
            if value is None:
                del rows[key]
            if not rows:
                del self.spaces[space]

    def get(self, space, key):
        self.reads += 1
        return self.spaces.get(space, {}).get(key)

    def scan(self, space, start, stop, limit, reverse):
        rows = sorted(self.spaces.get(space, {}).items(), reverse=reverse)
        rows = [row for row in rows if start <= row[0] and (stop is None or row[0] < stop)][:limit]
        self.reads += len(rows)
        return rows

    def count(self, space):
        return len(self.spaces.get(space, {}))


def zipped(files, compression=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def bundle(source):
    """`source` begins with a line break, so its first line of code is line 2 of app.py."""
    return zipped({"app.py": HEADER + textwrap.dedent(source)})


def run(method, /, **args):
    return Run(method, json.dumps(args).encode())


class Driver:
    def __init__(self, app, *, views=False, state=None, search=None, **settings):
        """`app` is source text, a bundle, or an App to run natively."""
        app = bundle(app) if isinstance(app, str) else app
        make = Program.load if isinstance(app, bytes) else Program.native
        self.program = make(app, Settings(**settings).plain(), views=views)
        self.state = state or MemoryState()
        self.search = search

    def batch(self, runs, warm=True):
        outcomes = []
        while len(outcomes) < len(runs):
            some = self.program.run(
                runs[len(outcomes) :], self.state, warm=warm, search=self.search
            )
            assert some
            for outcome in some:
                self.state.apply(outcome.staged + outcome.writes)
            outcomes += some
        return outcomes

    def outcome(self, method, /, **args):
        return self.batch([run(method, **args)])[0]

    def call(self, method, /, **args):
        outcome = self.outcome(method, **args)
        assert outcome.failure is None, (outcome.failure, outcome.log)
        return json.loads(outcome.result)

    def failure(self, method, /, **args):
        outcome = self.outcome(method, **args)
        assert outcome.failure, outcome
        assert not (outcome.writes or outcome.staged or outcome.events)
        return outcome.failure


def results(outcomes):
    """Each outcome's result, or its failure's code."""
    return [o.failure.code if o.failure else json.loads(o.result) for o in outcomes]


def settle(driver, started, answer):
    """Replays a run until it ends. Gives its outcome, and the asks of each abandoned attempt.

    `answer` gives an ask's result, or its Failure. A call to a method named `write` has an effect.
    """
    rounds, steps = [], list(started.steps)
    while True:
        [outcome] = driver.batch([replace(started, steps=steps)])
        if not outcome.asks:
            return outcome, rounds
        assert outcome == Outcome(asks=outcome.asks)
        rounds.append(outcome.asks)
        steps += [step(ask, answer(ask)) for ask in outcome.asks]


def step(ask, answer=None):
    if isinstance(answer, Failure):
        return Step(ask.id, failure=answer)
    wrote = getattr(ask, "endpoint", "").endswith(".write")
    return Step(ask.id, json.dumps(answer).encode(), wrote=wrote)
