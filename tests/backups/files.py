"""Taking backups apart, and putting others together."""

import itertools

from shoal.backups import Decoder, encode
from tests.harness import App, ok

_numbers = itertools.count()


def new_name():
    return f"restored{next(_numbers)}"


def taken(app, **options):
    response = app.get("/backup", **options)
    assert response.status_code == 200, response.text
    return response.content


def parts_of(backup):
    decoder = Decoder()
    parts = list(decoder.feed(backup))
    decoder.finish()
    return parts


def joined(parts):
    return b"".join(encode(iter(parts)))


def with_parts(backup, *more):
    *first, end = parts_of(backup)
    return joined([*first, *more, end])


def restore(cluster, backup, key=None, **params):
    return cluster.post("/restore", content=backup, key=key, params=params)


def restored(cluster, backup, **params):
    params.setdefault("name", new_name())
    return App(cluster, ok(restore(cluster, backup, **params))["name"])


def groups(cluster):
    found = {folder.name for folder in cluster.data.glob("nodes/*/groups/*")}
    assert found, "there is the directory at least"
    return found
