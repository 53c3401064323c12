import json

import rfc8785
from hypothesis import given, settings
from hypothesis import strategies as st

from shoal import values

TEXTS = st.text(st.characters(codec="utf-8") | st.sampled_from("\ufb33\U0001f600\x7f\x1f\u2028"))
SCALARS = st.none() | st.booleans() | TEXTS | st.floats(allow_nan=False, allow_infinity=False)
INTEGERS = st.integers(-values.MAX_INTEGER, values.MAX_INTEGER)
VALUES = st.recursive(SCALARS | INTEGERS, lambda of: st.lists(of) | st.dictionaries(TEXTS, of))


@settings(derandomize=True, deadline=None, max_examples=200)
@given(VALUES)
def test_any_i_json_value_is_parsed_and_has_the_canonical_form_of_the_rfc(value):
    text = json.dumps(value).encode()
    assert values.parse(text, name="value", code="INVALID_ARGS", max_nesting=64) == value
    assert values.canonical(text) == rfc8785.dumps(value)
