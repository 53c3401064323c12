"""A bundle is a zip of Python source with app.py at its root, or a WebAssembly component."""

import io
import os
import zipfile
import zlib
from collections.abc import Iterator
from importlib.util import decode_source
from pathlib import Path, PurePosixPath

from shoal.errors import ShoalError

MAIN = "app.py"
MAX_FILES = 10_000


def is_component(bundle: bytes) -> bool:
    return bundle.startswith(b"\0asm")


def pack(path: Path) -> bytes:
    """The bundle for a .py file, a folder with app.py, a .zip or a .wasm.

    The same source gives the same bytes, wherever and whenever it was saved.
    """
    try:
        if path.is_dir():
            if not (path / MAIN).is_file():
                raise ShoalError("BAD_BUNDLE", f"The folder {path} has no {MAIN}")
            return _zip({file.relative_to(path).as_posix(): file for file in _modules(path)})
        content = path.read_bytes()
        if path.suffix.lower() in (".zip", ".wasm"):
            return content
        if path.suffix.lower() == ".py":
            return _zip({MAIN: path})
    except OSError as error:
        raise ShoalError("BAD_BUNDLE", f"Can't read {error.filename}: {error.strerror}") from None
    raise ShoalError(
        "BAD_BUNDLE", f"{path} is not an app: give a .py file, a folder, a .zip or a .wasm"
    )


def sources(bundle: bytes, max_bytes: int) -> dict[str, str]:
    """The text of each Python file in a zip, by its path from the folder of app.py."""
    try:
        with zipfile.ZipFile(io.BytesIO(bundle)) as archive:
            entries = archive.infolist()
            if len(entries) > MAX_FILES or sum(entry.file_size for entry in entries) > max_bytes:
                raise ShoalError(
                    "TOO_LARGE",
                    f"A bundle may unpack to {max_bytes:,} bytes in {MAX_FILES:,} files at most",
                )
            files = {
                path: _read(archive, entry)
                for entry in entries
                if (path := PurePosixPath(entry.filename.replace("\\", "/"))).suffix == ".py"
                and not any(map(_skipped, path.parts))
            }
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise ShoalError(
            "BAD_BUNDLE", f"The bundle is neither a readable zip nor a component: {error}"
        ) from None
    # Zipping a folder, rather than its content, puts everything one level down.
    tops = {path.parts[0] for path in files}
    top = tops.pop() if len(tops) == 1 and tops != {MAIN} else ""
    if PurePosixPath(top, MAIN) not in files:
        raise ShoalError("BAD_BUNDLE", f"The bundle has no {MAIN} at its root")
    names = {str(path.relative_to(top)): content for path, content in files.items()}
    return {name: _text(name, content) for name, content in names.items()}


def _skipped(name: str) -> bool:
    return name.startswith(".") or name in ("__pycache__", "__MACOSX", "node_modules")


def _modules(folder: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if _may_hold_modules(Path(parent, name))]
        yield from (
            Path(parent, name) for name in files if name.endswith(".py") and not _skipped(name)
        )


def _may_hold_modules(folder: Path) -> bool:
    links_back = any(folder.samefile(parent) for parent in folder.parents)
    return not (_skipped(folder.name) or links_back or (folder / "pyvenv.cfg").exists())


def _zip(files: dict[str, Path]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, file in sorted(files.items()):
            # A bare ZipInfo has a fixed date, and no compression, whose output varies by library.
            archive.writestr(zipfile.ZipInfo(name), file.read_bytes())
    return buffer.getvalue()


def _read(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bytes:
    # An entry may understate its size. Only these methods, and only a sized read, stop in time.
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{entry.filename} must be stored or deflated")
    with archive.open(entry) as file:
        return file.read(entry.file_size)


def _text(name: str, content: bytes) -> str:
    try:
        return decode_source(content)
    except (SyntaxError, UnicodeError, LookupError) as error:
        line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise ShoalError(
            "BAD_BUNDLE", f"{name}:{line}: save this file as UTF-8 ({error})", file=name, line=line
        ) from None
