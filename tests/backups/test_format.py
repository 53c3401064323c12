import pytest

from shoal.backups import Bundle, Decoder, End, Header, Rows
from shoal.errors import ShoalError
from tests.backups.files import joined, parts_of

HEADER = Header("app", "members", None, [], 3, {})
PARTS = [HEADER, Bundle(b"code"), Rows("a", [("k", b"1")]), Rows("a", [("l", b"2")]), End()]
BACKUP = joined(PARTS)


def refusal(backup):
    with pytest.raises(ShoalError) as raised:
        parts_of(backup)
    assert raised.value.code == "BAD_BACKUP"
    return raised.value.message


def test_the_bytes_may_come_in_any_pieces():
    decoder = Decoder()
    assert [part for byte in BACKUP for part in decoder.feed(bytes([byte]))] == PARTS
    assert decoder.finish() == HEADER


def test_a_backup_that_is_cut_short_anywhere_is_refused():
    for size in range(len(BACKUP)):
        assert ("breaks off" if size >= 15 else "not a backup") in refusal(BACKUP[:size])


def test_any_changed_bit_is_refused():
    for bit in range(8 * len(BACKUP)):
        damaged = bytearray(BACKUP)
        damaged[bit // 8] ^= 1 << bit % 8
        refusal(bytes(damaged))


def test_a_whole_part_that_is_left_out_is_missed():
    first, second = len(joined(PARTS[:2])), len(joined(PARTS[:3]))
    assert f"damaged after byte {first}" in refusal(BACKUP[:first] + BACKUP[second:])


def test_nothing_may_follow_the_end():
    assert "damaged" in refusal(BACKUP + b"\n")


def test_a_newer_format_is_named_as_such():
    assert "format 2, and this shoal reads 1" in refusal(BACKUP.replace(b"1\n", b"2\n", 1))


@pytest.mark.parametrize("parts", [PARTS[1:], [HEADER, *PARTS]])
def test_there_is_one_header_and_it_is_first(parts):
    assert "one header" in refusal(joined(parts))
