"""Backups with sound checksums, and contents that shoal would never write."""

from math import nan

import pytest
from msgspec import msgpack
from msgspec.structs import replace

from shoal.backups import Answers, Bundle, End, Header, Kept, Letter, Letters, Rows
from shoal.blobs import Blob
from shoal.directory.tables import Deployment
from shoal.errors import ShoalError
from shoal.runs import Event
from shoal.serve.intake import Intake
from shoal.settings import Settings
from tests.backups.files import joined, new_name, parts_of, restore, restored, with_parts
from tests.harness import error_of, zipped

LETTER = Letter("small.count", b"{}", 0, [])
KEPT = Kept("owner", "key", "digest", 0, b"null")


def letters(**fields):
    return Letters([replace(LETTER, **fields)])


CRAFTED = {
    "a subscription": Rows("!subscribers", [("x y", b'["sync","bank","0","hear"]')]),
    "other code": Rows("!bundle", [("000000", b'""')]),
    "a secret": Rows("!secrets", [("name", b'"value"')]),
    "a staged row": Rows("!7/notes", [("a", b"1")]),
    "a value that is no JSON": Rows("notes", [("a", b'1,"b":2')]),
    "a value that is no I-JSON": Rows("counts", [("a", b"9" * 30)]),
    "a deep value": Rows("notes", [("a", b"[" * 100_000 + b"]" * 100_000)]),
    "a huge value": Rows("notes", [("a", b'"%b"' % (b"x" * 5_000_000))]),
    "too many rows": Rows("counts", [("a", b"1")] * 3000),
    "a due row without a time": Rows("~due", [("soon", b"0")]),
    "a blob's due row without a time": Rows("!blobs:due", [("soon", b"")]),
    "a blob that is none": Rows("!blobs", [("0" * 64, b"\xc1")]),
    "an endless blob": Rows("!blobs", [("0" * 64, msgpack.encode(Blob(2**60, "0" * 32)))]),
    "a schedule from the end of time": Rows("!schedules", [("", b"1e300")]),
    "a call of a reserved method": letters(endpoint="bank.__subscribe"),
    "arguments that are a list": letters(args=b"[]"),
    "a time that is no number": letters(due=nan),
    "a parked message without an error": letters(due=None),
    "an error whose trail is a number": letters(due=None, error=b'{"code":"LOOP","trail":1}'),
    "a result that is no JSON": Answers([replace(KEPT, result=b"{")]),
    "an event that is no JSON": Answers([replace(KEPT, events=[Event("kind", b"\n\ndata:")])]),
}


@pytest.mark.parametrize("part", CRAFTED.values(), ids=CRAFTED)
def test_it_is_refused(part):
    app = Deployment("id", "small", "", "owner", "members", [], 0)
    intake = Intake("small", app, False, Settings())
    assert intake.entry(letters())
    assert intake.entry(Answers([KEPT]))
    backup = joined([Header("small", "members", None, [], 1, {}), part, End()])
    with pytest.raises(ShoalError, match="BAD_BACKUP"):
        intake.entry(parts_of(backup)[1])


@pytest.mark.parametrize("part", [CRAFTED["a subscription"], Bundle(b"a late piece")])
def test_its_refusal_leaves_no_app(other, small, part):
    name = new_name()
    assert error_of(restore(other, with_parts(small, part), name=name)) == (400, "BAD_BACKUP")
    assert error_of(other.get(f"/apps/{name}")) == (404, "APP_NOT_FOUND")


def test_its_bundle_is_checked_as_any_other(other, small):
    backup = joined([parts_of(small)[0], Bundle(zipped("def broken(")), End()])
    assert error_of(restore(other, backup)) == (400, "BAD_BUNDLE")


def test_rows_that_its_code_cant_read_fail_only_the_runs_that_read_them(other, small):
    rows = [Rows("counts", [("odd", b'"text"')]), Rows("~due", [(f"{0:016}:gone:key", b"0")])]
    with restored(other, with_parts(small, *rows)) as app:
        assert error_of(app.intent("count", {"name": "odd"}))[0] == 422
        assert app.call("count", name="even") == 1
        assert app.view("find", text="little") == ["a", "b"]
        assert app.status()["replicas"][0]["problem"] is None
