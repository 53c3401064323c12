"""A tantivy index on disk, and the applied index that it reflects.

A collection's folder holds a manifest, and the generation that it names: a folder of tantivy's
files. A generation never changes. The next one starts as hard links to its files and takes over
when the manifest is replaced, so a crash leaves the one or the other. The manifest has a checksum
of every file, since tantivy checks none. So it needs no fsync: what a power cut tears is rebuilt.
"""

import os
import shutil
import tempfile
import zlib
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import msgspec
import tantivy

from shoal.search.documents import KEY, KEY_HASH, Document, digest, length
from shoal.values import encode

MANIFEST = "manifest"
_WRITER_HEAP_BYTES = 24_000_000  # held only while a generation is written
_READ_BYTES = 256 * 1024

Change = tuple[str, Document | None]  # None deletes the key


class Manifest(msgspec.Struct):
    identity: str  # stands for all that must be the same for the files to be of use
    position: int
    generation: str
    checksums: dict[str, int]
    # Of every document ever added, for the average length of a column.
    documents: int
    lengths: dict[str, int]


class Checkpoint:
    """Stays searchable after a newer one has replaced it, because its files are mapped."""

    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self._folder = folder
        self.manifest = manifest
        self.searcher = tantivy.Index.open(str(folder / manifest.generation)).searcher()

    @classmethod
    def open(cls, folder: Path, identity: str) -> "Checkpoint | None":
        """None if it is missing, damaged or of another identity."""
        if (manifest := read_manifest(folder, identity)) is None:
            return None
        try:
            _verify(folder, manifest, manifest.checksums)
            return cls(folder, manifest)
        except (OSError, ValueError):
            return None

    @classmethod
    def build(
        cls,
        folder: Path,
        identity: str,
        schema: tantivy.Schema,
        changes: Iterable[Change],
        position: int,
    ) -> "Checkpoint":
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True, exist_ok=True)
        files = Path(tempfile.mkdtemp(dir=folder))
        tantivy.Index(schema, str(files))
        return _write(files, Manifest(identity, 0, files.name, {}, 0, {}), changes, position)

    def extended(self, changes: Iterable[Change], position: int) -> "Checkpoint":
        files = Path(tempfile.mkdtemp(dir=self._folder))
        for name in self.manifest.checksums:
            os.link(self._folder / self.manifest.generation / name, files / name)
        return _write(files, self.manifest, changes, position)

    def advance(self, position: int) -> None:
        """Record that the collection is still the same at `position`."""
        if position != self.manifest.position:
            manifest = msgspec.structs.replace(self.manifest, position=position)
            _write_manifest(self._folder, manifest)
            self.manifest = manifest

    def key(self, address: tantivy.DocAddress) -> str:
        key: bytes = self.searcher.doc(address)[KEY][0]
        return key.decode()


def read_manifest(folder: Path, identity: str) -> Manifest | None:
    try:
        checksum, _, body = (folder / MANIFEST).read_bytes().partition(b"\n")
        manifest = msgspec.json.decode(body, type=Manifest)
    except (OSError, ValueError):
        return None
    intact = checksum == digest(body).encode()
    return manifest if intact and manifest.identity == identity else None


def _write_manifest(folder: Path, manifest: Manifest) -> None:
    body = encode(manifest)
    draft = folder / f"{MANIFEST}.new"
    draft.write_bytes(digest(body).encode() + b"\n" + body)
    draft.replace(folder / MANIFEST)


def _write(files: Path, old: Manifest, changes: Iterable[Change], position: int) -> Checkpoint:
    """Apply `changes` to `files`, a copy of the generation `old`, and make it the current one."""
    folder = files.parent
    try:
        documents, lengths = _commit(files, old, changes)
        checksums = {
            # tantivy writes a segment's files once, and replaces only its JSON files.
            path.name: (path.suffix != ".json" and old.checksums.get(path.name)) or _checksum(path)
            for path in files.iterdir()
            if path.suffix != ".lock"
        }
        # A merge would copy damage into a new file, which gets a good checksum.
        _verify(folder, old, old.checksums.keys() - checksums.keys())
        manifest = Manifest(old.identity, position, files.name, checksums, documents, lengths)
        checkpoint = Checkpoint(folder, manifest)
        _write_manifest(folder, manifest)
    except BaseException:
        shutil.rmtree(files, ignore_errors=True)
        raise
    for path in folder.iterdir():
        if path.is_dir() and path != files:
            shutil.rmtree(path, ignore_errors=True)
    return checkpoint


def _commit(files: Path, old: Manifest, changes: Iterable[Change]) -> tuple[int, dict[str, int]]:
    documents, lengths = old.documents, Counter(old.lengths)
    writer = tantivy.Index.open(str(files)).writer(_WRITER_HEAP_BYTES, num_threads=1)
    try:
        for key, document in changes:
            key_hash = digest(key.encode())
            if old.documents:
                writer.delete_documents_by_term(KEY_HASH, key_hash)
            if document is None:
                continue
            added = tantivy.Document()
            added.add_bytes(KEY, key.encode())
            added.add_text(KEY_HASH, key_hash)
            for column, terms in document.items():
                added.add_text(column, terms)
                lengths[column] += length(terms)
            writer.add_document(added)
            documents += 1
        writer.commit()
    finally:
        # Also frees the writer's heap and threads, which dropping it would do with the GIL held.
        writer.wait_merging_threads()
    return documents, dict(lengths)


def _verify(folder: Path, manifest: Manifest, names: Iterable[str]) -> None:
    for name in names:
        path = folder / manifest.generation / name
        if _checksum(path) != manifest.checksums[name]:
            raise ValueError(f"{name} is damaged")


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb", buffering=0) as file:
        while block := file.read(_READ_BYTES):
            checksum = zlib.crc32(block, checksum)
    return checksum
