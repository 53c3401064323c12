import pytest

from shoal import ShoalError
from shoal.cli.arguments import parse


def never_text(name, text):
    return False


def test_plain_words_need_no_abi():
    assert parse(["title=a b", "body=", "tags:=[1]"], is_text=None) == {
        "title": "a b",
        "body": "",
        "tags": [1],
    }


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["title"], "give name=value"),
        (["=5"], "give name=value"),
        (["a=1", "a:=2"], "a is given twice"),
        (["a:=yes"], "a is not JSON"),
        (["{'a': 1}"], "args is not JSON"),
        (['{"a": NaN}'], r"args\.a is not a finite number"),
        (["a:=12345678901234567890"], "a is an integer beyond"),
    ],
)
def test_bad_arguments_are_refused_with_the_reason(words, said):
    with pytest.raises(ShoalError, match=said):
        parse(words, never_text)
