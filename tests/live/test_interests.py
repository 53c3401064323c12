from hypothesis import given, settings
from hypothesis import strategies as st

from shoal.replica import reads
from shoal.replica.interests import POINT_BYTES, Interests, Spans
from shoal.replica.reads import Reads
from shoal.sdk.layer import Layer

examples = settings(derandomize=True, deadline=None, max_examples=100)
keys = st.builds(
    str.__add__, st.sampled_from(["", "a" * POINT_BYTES]), st.text("\0abé😀", max_size=3)
)
spans = st.tuples(keys, st.none() | keys).filter(lambda s: s[1] is None or s[0] < s[1])


class Empty:
    def get(self, space, key):
        return None

    def scan(self, *_):
        return []

    def count(self, space):
        return 0


@examples
@given(st.lists(spans, unique=True), st.integers(0, 5), st.lists(keys, max_size=8))
def test_the_spans_around_a_key_are_found(added, removed, probes):
    tree = Spans()
    for span in added:
        tree.add(span)
    for span in added[:removed]:
        tree.remove(span)
    for key in probes + [end for span in added for end in span if end is not None]:
        around = [s for s in added[removed:] if s[0] <= key and (s[1] is None or key < s[1])]
        assert sorted(tree.around(key), key=str) == sorted(around, key=str)


@examples
@given(st.sets(keys), spans, st.integers(1, 3), st.booleans(), st.sets(keys, max_size=8))
def test_a_write_that_changes_a_scan_finds_its_reader(stored, span, limit, reverse, probes):
    state, noted, interests = Layer(Empty()), Reads(), Interests()
    for key in stored:
        state.put("s", key, b"old")
    rows = noted.over(state).scan("s", *span, limit, reverse)
    interests.add("reader", noted)
    for key in stored | probes:
        after = Layer(state)
        after.put("s", key, b"new")
        changed = after.scan("s", *span, limit, reverse) != rows
        assert interests.of_write("s", key, after.count) == ["reader"] * changed


def test_a_large_read_set_is_widened_and_loses_nothing():
    noted, interests = Reads(), Interests()
    state = noted.over(Empty())
    state.get("small", "key")
    for number in range(10_000):
        state.get("large", str(number))
    assert sum(space.size for space in noted.spaces.values()) < reads.MAX_BYTES
    interests.add("reader", noted)
    assert interests.of_write("large", "9999", state.count) == ["reader"]
    assert interests.of_write("small", "key", state.count) == ["reader"]
    assert interests.of_write("small", "other", state.count) == []
    interests.discard("reader")
    assert interests.of_write("large", "9999", state.count) == []

    for number in range(10_000):
        state.get(f"space{number}", "key")
    assert noted.partial and len(noted.spaces) < 1000
