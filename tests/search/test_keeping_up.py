import json
import random
import shutil
from pathlib import Path

import pytest
import tantivy

from shoal.errors import ShoalError
from shoal.search import Indexes, IndexStatus, Spec, checkpoint, index, ranking
from tests.search.fakes import Notes, Store

# Each spelling, with its folded form and its English stem.
VOCABULARY = {
    "run": ("run", "run"),
    "Running": ("running", "run"),
    "runway": ("runway", "runway"),
    "Café": ("cafe", "cafe"),
    "cafe\u0301s": ("cafes", "cafe"),
    "ΟΔΌΣ": ("οδοσ", "οδοσ"),
    "οδος": ("οδοσ", "οδοσ"),
    "東京": ("東京", "東京"),
    "大阪": ("大阪", "大阪"),
}


def brute_force(store, typed, prefix, rooms, stemmed):
    def matches(entity):
        forms = [VOCABULARY[word] for word in [*entity["title"].split(), *entity["body"]]]
        return (
            all(any(f[stemmed] == VOCABULARY[word][stemmed] for f in forms) for word in typed)
            and (not prefix or any(f[0].startswith(prefix) for f in forms))
            and (rooms is None or entity["room"] in rooms)
        )

    return sorted(key for key, value in store.rows.items() if matches(json.loads(value)))


def damage(path, rng):
    """Replaces the file, since cutting one short that is still mapped would end the process."""
    data = bytearray(path.read_bytes())
    path.unlink()
    at = rng.randrange(len(data))
    data[at] ^= 1 << rng.randrange(8)
    if kept := rng.choice([data, data, data[:at], None]):
        path.write_bytes(kept)


@pytest.mark.parametrize("seed", range(6))
def test_search_equals_a_scan_whatever_happened_before(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(index, "MAX_RECENT", 8)
    rng, stemmed = random.Random(seed), seed % 2
    spec = Spec(["title", "body"], ["room"], "english" if stemmed else None)
    notes = Notes(tmp_path, spec, ring=12)

    def some(most, least=0):
        return rng.sample(list(VOCABULARY), rng.randint(least, most))

    def write():
        entity = {"title": " ".join(some(2)), "body": some(4), "room": rng.randrange(3)}
        notes.write({f"k{rng.randrange(40)}": rng.choice([entity, entity, None])})

    found = 0
    for _ in range(150):
        for _ in range(rng.choices([0, 1, 3, 10, 13], [6, 14, 6, 2, 1])[0]):
            write()
        if rng.random() < 0.1:
            notes.keep_up()
        if rng.random() < 0.04 and notes.files():
            damage(rng.choice(notes.files()), rng)
        if rng.random() < 0.1:
            notes.restart()
        typed, rooms = some(2, 1), rng.choice([None, None, [0], [1, 2]])
        prefix = rng.choice(["", "", "", "ru", "runn", "caf", "οδ"])
        syntax = not prefix and rng.random() < 0.1
        where = {"room": rooms} if rooms else {}
        text = " ".join([*typed, prefix])
        hits = notes.search(text, limit=50, where=where, partial=bool(prefix), syntax=syntax)
        expected = brute_force(notes.store, typed, prefix, rooms, stemmed)
        assert sorted(hit.key for hit in hits) == expected
        assert hits == sorted(hits, key=lambda hit: -hit.score)
        assert all("<b>" in hit.snippet for hit in hits)
        assert notes.status.position == notes.store.index
        found += len(hits)
    assert found > 200


def test_deleting_a_key_leaves_similar_keys(holding):
    notes = holding({key: {"body": "x"} for key in ("A-1", "a 1", "a", "", "a\0")})
    assert len(notes.keys("x")) == 5
    notes.keep_up()
    notes.write({"a": None})
    assert notes.keys("x") == ["", "A-1", "a\0", "a 1"]
    notes.keep_up()
    notes.restart()
    assert notes.keys("x") == ["", "A-1", "a\0", "a 1"]


def test_a_write_is_found_at_once_a_thousand_times(notes):
    for n in range(1000):
        notes.write({f"k{n % 300}": {"body": f"word{n}"}})
        assert notes.keys(f"word{n}") == [f"k{n % 300}"]
        assert n < 300 or notes.keys(f"word{n - 300}") == []
    assert notes.status == IndexStatus(1000, 1)


@pytest.fixture
def saved(notes):
    """Closed, with a checkpoint at 1."""
    notes.write({"a": {"body": "fish"}})
    notes.search("fish")
    notes.restart()
    return notes


def test_keep_up_never_starts_a_first_build(notes):
    notes.write({"a": {"body": "fish"}})
    notes.keep_up()
    assert notes.status == IndexStatus(None, 0)
    assert not notes.folder.exists()


def test_keep_up_saves_a_rebuild_although_the_ring_moves_on(saved):
    assert saved.status == IndexStatus(1, 0)
    for entities in ({"b": {"body": "fish"}}, {}, {}):
        for _ in range(3000):
            saved.write(entities)
        saved.keep_up()
        saved.restart()
    assert saved.keys("fish") == ["a", "b"]
    assert saved.status == IndexStatus(9001, 0)


@pytest.mark.parametrize("change", ["lineage", "spec", "format", "ahead", "ring", "missing"])
def test_an_outdated_checkpoint_is_rebuilt(saved, monkeypatch, change):
    saved.store = Store()  # at the same index, so that catching up would change nothing
    saved.store.write({"a": {"body": "cat"}, "b": {"body": "fish"}})
    if change == "spec":
        saved.spec = Spec(["body"])
    elif change == "format":
        monkeypatch.setattr(index, "FORMAT", index.FORMAT + 1)
    elif change in ("ahead", "ring"):
        saved.store.index = 0 if change == "ahead" else 9000
    elif change == "missing":
        shutil.rmtree(saved.folder)
    saved.restart("second" if change == "lineage" else "first")
    assert saved.keys("fish") == ["b"]
    assert saved.status.rebuilds == 1


def test_damage_to_any_file_is_noticed(saved):
    rng = random.Random(0)
    for n in range(len(saved.files())):
        damage(sorted(saved.files(), key=lambda path: path.suffix)[n], rng)
        saved.restart()
        assert saved.keys("fish") == ["a"]
        assert saved.status.rebuilds == 1


def test_a_panic_is_an_error_and_forces_no_rebuild(saved, monkeypatch):
    def panic(checkpoint, *_):
        checkpoint.searcher.search(tantivy.Query.all_query(), limit=0)

    with monkeypatch.context() as patch:
        patch.setattr(ranking, "rank_saved", panic)
        with pytest.raises(ShoalError, match="INTERNAL") as raised:
            saved.search("fish")
    assert type(raised.value.__cause__).__name__ == "Panic"
    assert saved.keys("fish") == ["a"]
    assert saved.status.rebuilds == 0


@pytest.mark.parametrize(
    ("owner", "step", "position"),
    [
        (checkpoint, "_commit", 1),
        (checkpoint, "_write_manifest", 1),
        (Path, "replace", 1),
        (shutil, "rmtree", 2),
    ],
)
def test_a_crash_leaves_a_checkpoint_whose_position_is_true(
    saved, tmp_path, monkeypatch, owner, step, position
):
    real = getattr(owner, step)

    def copy_the_disk_first(*args, **options):
        shutil.copytree(saved.folder, tmp_path / "crashed")
        return real(*args, **options)

    saved.write({"a": None, "b": {"body": "fish"}})
    with monkeypatch.context() as patch:
        patch.setattr(owner, step, copy_the_disk_first)
        saved.keep_up()
    saved.folder = tmp_path / "crashed"
    saved.restart()
    assert saved.status.position == position
    assert saved.keys("fish") == ["b"]
    assert saved.status.rebuilds == 0


def test_the_index_of_a_dropped_collection_is_deleted(saved):
    Indexes(saved.folder, {}, "first").keep_up(saved.store)
    assert saved.files() == []
