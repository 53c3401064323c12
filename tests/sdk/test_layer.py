from hypothesis import given, settings
from hypothesis import strategies as st

from shoal.sdk.layer import Layer
from tests.sandbox.harness import MemoryState

keys = st.text("ab\0", max_size=3)
writes = st.lists(st.tuples(st.just("s"), keys, st.none() | st.integers(0, 9)), max_size=30)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(writes, writes, writes, keys, st.none() | keys, st.integers(0, 8), st.booleans())
def test_layers_read_like_a_state_with_their_writes_applied(
    stored, lower, upper, start, stop, limit, reverse
):
    base, expected = MemoryState(), MemoryState()
    base.apply(stored)
    expected.apply(stored)
    layer = base
    for some in (lower, upper):
        layer = Layer(layer)
        for write in some:
            layer.put(*write)
            expected.apply([write])
            scan = ("s", start, stop, limit, reverse)
            assert layer.scan(*scan) == expected.scan(*scan)
        assert layer.count("s") == expected.count("s")
        assert layer.get("s", start) == expected.get("s", start)


def test_a_layer_stays_true_when_its_base_takes_in_its_writes():
    base = MemoryState()
    layer = Layer(base)
    layer.put("s", "a", b"1")
    assert layer.count("s") == 1
    base.apply([("s", "a", b"1")])
    assert layer.count("s") == 1
    assert layer.scan("s", "", None, 5, False) == [("a", b"1")]
