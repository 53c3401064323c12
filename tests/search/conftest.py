import pytest

from tests.search.fakes import Notes


@pytest.fixture
def notes(tmp_path):
    return Notes(tmp_path / "search indexes")


@pytest.fixture(params=["checkpoint", "recent"])
def holding(request, tmp_path):
    """Makes notes whose entities are all in the checkpoint, or all written after it."""

    def make(entities, *spec):
        notes = Notes(tmp_path, *spec)
        if request.param == "recent":
            notes.search("anything")
        notes.write(entities)
        return notes

    return make
