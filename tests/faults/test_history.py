import pytest

from tests.faults.history import Operation, check

A = Operation("write", 0, 1, "a", 1)


def test_overlapping_operations_may_take_effect_in_any_order():
    history = [
        Operation("write", 0, 5, "a", 2),
        Operation("write", 1, 4, "b", 1),
        Operation("read", 2, 3, value=0),
        Operation("open", 0, 1, "late"),
        Operation("open", 0, 1, "never"),
        Operation("refused", 6, 7, "odd", 2),
        Operation("read", 8, 9, value=3),
    ]
    check(history, ["b", "a", "late"])


@pytest.mark.parametrize(
    ("history", "order", "words"),
    [
        ([A], "aa", "twice"),
        ([A], "", "lost"),
        ([A], "ab", "no call"),
        ([A, Operation("write", 0, 1, "b", 1)], "ab", "misplaced"),
        ([A, Operation("refused", 2, 3, "b")], "ab", "refused call took effect"),
        ([A, Operation("read", 2, 3, value=2)], "a", "never was"),
        ([A, Operation("read", 2, 3, value=0)], "a", "out of order"),
        ([A, Operation("refused", 2, 3, "b", 0)], "a", "out of order"),
        ([A, Operation("read", -2, -1, value=1)], "a", "out of order"),
        ([Operation("write", 0, 1, "a", 2), Operation("write", 2, 3, "b", 1)], "ba", "of order"),
        (
            [
                Operation("open", 0, 1, "a"),
                Operation("read", 2, 3, value=1),
                Operation("read", 4, 5, value=0),
            ],
            "a",
            "out of order",
        ),
    ],
)
def test_a_bad_history_is_rejected(history, order, words):
    with pytest.raises(AssertionError, match=words):
        check(history, list(order))
