from datetime import UTC, datetime, timedelta, timezone

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shoal.sdk import key
from shoal.sdk.keys import span

seeded = settings(derandomize=True, deadline=None, max_examples=200)
words = st.text('\0 !"#$a\ud7ff\ue000\U0010ffff', max_size=3)
zones = st.sampled_from([UTC, timezone(timedelta(hours=5))])
times = st.datetimes(datetime(900, 1, 1), datetime(9000, 1, 1), timezones=zones)
parts = st.tuples(words, st.integers(-(2**53), 2**53) | st.integers(-2, 2), times)


@seeded
@given(parts, parts, st.integers(1, 3))
def test_keys_sort_as_their_parts_do(one, other, length):
    one = one[:length]
    assert (key(*one) < key(*other)) == (one < other)
    assert key(*other).startswith(key(*one)) == (other[:length] == one)


@pytest.mark.parametrize("part", [1.5, None, 10**16, datetime(2026, 1, 1)])
def test_a_part_that_would_sort_wrongly_is_refused(part):
    with pytest.raises(TypeError, match="part must be"):
        key(part)


@seeded
@given(words, st.none() | words, st.booleans(), words)
def test_a_span_holds_the_keys_with_the_prefix_that_come_after(prefix, after, reverse, rest):
    start, stop = span(prefix, after, reverse)
    (stop or "").encode()
    for candidate in (rest, prefix + rest):
        beyond = after is None or (candidate < after if reverse else candidate > after)
        within = start <= candidate and (stop is None or candidate < stop)
        assert within == (candidate.startswith(prefix) and beyond)
