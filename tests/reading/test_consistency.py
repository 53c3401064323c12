"""Whatever befalls the replicas, a search and a `find` equal a scan of the state that they read."""

import asyncio
import random

import pytest

from shoal import values
from shoal.jobs import Call, Job
from tests.rig import Rig, in_loop, until

KEYS = [f"{letter}{joint}{n}" for letter in "aA" for joint in " -" for n in range(6)]
WORDS = ["ash", "birch", "cedar", "elm", "fir"]
SHELVES = ["top", "to", "Top"]
TAGS = ["red", "green", "blue"]
RING = 8
LOG = 24


def scan(books, text, shelf, tag, syntax):
    def keys(test):
        return sorted(key for key, book in books.items() if test(book))

    def matches(book):
        return set(text.split()) <= set(book["text"].lower().split())

    return {
        "words": keys(matches),
        "syntax": keys(matches) if syntax else [],
        "where": keys(lambda b: matches(b) and b["shelf"] == shelf and tag in b["tags"]),
        "shelf": keys(lambda b: b["shelf"] == shelf),
        "tag": keys(lambda b: tag in b["tags"]),
    }


class Story:
    """Random steps on a rig, with a record of the state at each index and of every view."""

    def __init__(self, rig, seed):
        self.rig, self.random = rig, random.Random(seed)
        self.gateways = {name: rig.gateway(name) for name in rig.names}
        self.history = []  # (index, books)
        self.seen = []  # (question, answer)

    async def write(self, entries=1):
        """One batch, so that its entries are applied in a rush."""
        changes = [
            {key: self._book() for key in self.random.sample(KEYS, self.random.randint(1, 4))}
            for _ in range(entries)
        ]
        calls = [Call("change", values.encode({"changes": each})) for each in changes]
        answers = (await self.rig.send(Job("batch", calls)))["answers"]
        for each, answer in zip(changes, answers, strict=True):
            books = (self.history[-1][1] if self.history else {}) | each
            self.history.append((answer["index"], {k: book for k, book in books.items() if book}))

    async def view(self, kind, via=None, min_index=0):
        question = {
            "text": " ".join(self.random.sample(WORDS, self.random.randint(1, 2))),
            "shelf": self.random.choice(SHELVES),
            "tag": self.random.choice(TAGS),
            "syntax": self.random.random() < 0.2,
        }
        floor = self.history[-1][0] if kind == "strong" else min_index
        job = self.rig.job(kind, "survey", question, min_index=min_index)
        answer = await self.rig.send(job, via)
        assert answer["index"] >= floor
        self.seen.append((question, answer))

    async def view_everywhere(self):
        first = self.history[0][0]
        stale = [self.view("stale", self.gateways[name], first) for name in self.rig.replicas]
        await asyncio.gather(self.view("strong"), *stale)

    async def race(self):
        await asyncio.gather(self.write(3), self.view_everywhere())

    async def overflow(self):
        await self.write(2 * RING)

    async def restart(self):
        name = self.random.choice(self.rig.names)
        await self.rig.stop(name)
        await self.write(self.random.choice([1, RING + 1]))
        self.rig.start(name)

    async def change_leader(self):
        await self.rig.make_leader(await self.rig.follower())

    async def snapshot(self):
        await self.rig.settle()
        name, last = await self.rig.follower(), self.history[-1][0]
        await self.rig.stop(name)
        await self.write(2 * LOG)

        async def cut():
            statuses = [await replica.status() for replica in self.rig.replicas.values()]
            return all(status["logStart"] > last + LOG // 2 for status in statuses)

        await until(cut)
        self.rig.start(name)

    def _book(self):
        if self.random.random() < 0.25:
            return None
        return {
            "text": " ".join(self.random.choices(WORDS, k=self.random.randint(0, 5))).title(),
            "shelf": self.random.choice(SHELVES),
            "tags": self.random.choices(TAGS, k=self.random.randint(0, 3)),
        }


@pytest.mark.parametrize("seed", range(2))
@in_loop
async def test_search_and_find_equal_a_scan_at_the_views_index(tmp_path, seed):
    settings = {"touched_ring": RING, "log_entries": LOG, "catch_up_seconds": 20}
    async with Rig(tmp_path, "library.py", **settings) as rig:
        story = Story(rig, seed)
        await story.write()
        await rig.settle()
        steps = [story.write, story.race] * 12 + [story.overflow] * 3
        steps += [story.restart, story.snapshot] * 2 + [story.change_leader]
        story.random.shuffle(steps)
        for step in steps:
            await step()
            await story.view_everywhere()

    for question, answer in story.seen:
        books = [books for index, books in story.history if index <= answer["index"]][-1]
        assert answer["result"] == scan(books, **question), (question, answer["index"])
    assert sum(bool(answer["result"]["where"]) for _, answer in story.seen) > len(steps)
