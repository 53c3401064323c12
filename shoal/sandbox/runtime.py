"""The one component that runs every Python app: built on first use, then cached."""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from importlib import metadata, resources
from pathlib import Path

import platformdirs
from wasmtime import WasmtimeError
from wasmtime.component import Component

from shoal.errors import ShoalError
from shoal.sandbox.engine import ENGINE

HERE = Path(__file__).parent

# Several versions of shoal may share a cache.
KEPT_RUNTIMES = 4


def cache_folder() -> Path:
    return Path(os.environ.get("SHOAL_CACHE") or platformdirs.user_cache_dir("shoal")).absolute()


def prepare(progress: Callable[[str], None] = lambda step: None) -> None:
    """Make sure that the runtime is in the cache. `progress` hears of each slow step."""
    component(progress)


def component(progress: Callable[[str], None] = lambda step: None) -> Component:
    path = cache_folder() / f"runtime-{_fingerprint()}.cwasm"
    if cached := _open(path):
        return cached

    from filelock import FileLock  # slow to import, and rarely needed

    try:
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        with FileLock(path.with_name("runtime.lock")):
            if cached := _open(path):  # another process built it meanwhile
                return cached
            _build(path, progress)
            runtimes = sorted(path.parent.glob("runtime-*.cwasm"), key=os.path.getmtime)
            for old in runtimes[:-KEPT_RUNTIMES]:
                old.unlink()
            return Component.deserialize_file(ENGINE, str(path))
    except OSError as error:
        raise ShoalError(
            "INTERNAL", f"Can't cache the sandbox's runtime ({error}): set SHOAL_CACHE to a folder"
        ) from error


def _open(path: Path) -> Component | None:
    try:
        return Component.deserialize_file(ENGINE, str(path))
    except WasmtimeError:  # missing or damaged
        return None


def _inputs() -> dict[str, bytes]:
    """The files that the runtime is built from."""
    sdk = sorted((HERE.parent / "sdk").glob("*.py"))
    return {
        "app.wit": (HERE / "app.wit").read_bytes(),
        "shoal_entry.py": (HERE / "entry.py").read_bytes(),
        "shoal/__init__.py": b"",
        **{f"shoal/sdk/{file.name}": file.read_bytes() for file in sdk},
    }


@cache
def _fingerprint() -> str:
    # Compiled code names wasmtime's version, the engine's settings and the processor's features.
    compiler = bytes(Component(ENGINE, "(component)").serialize())
    versions = [metadata.version(name) for name in ("componentize-py", "tzdata", "wasmtime")]
    return hashlib.sha256(repr((compiler, versions, _inputs())).encode()).hexdigest()[:32]


def _build(path: Path, progress: Callable[[str], None]) -> None:
    progress("Building the sandbox's Python runtime (only this once)")
    with tempfile.TemporaryDirectory(prefix="shoal-runtime-") as folder:
        wasm = _componentize(Path(folder))
    progress("Compiling the runtime for this machine")
    draft = path.with_name("runtime.draft")
    with draft.open("wb") as file:
        file.write(Component(ENGINE, wasm).serialize())
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def _componentize(folder: Path) -> bytes:
    source = folder / "source"
    for name, content in _inputs().items():
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).write_bytes(content)
    shutil.copytree(str(resources.files("tzdata")), source / "tzdata")
    # An empty environment keeps the packages that are installed here out of the build.
    (folder / "venv/lib/site-packages").mkdir(parents=True)
    done = subprocess.run(
        [
            *(sys.executable, "-c", "from componentize_py import script; script()"),
            *("--wit-path", "source/app.wit", "--world", "app", "componentize", "shoal_entry"),
            *("--python-path", "source", "--output", "runtime.wasm"),
        ],
        cwd=folder,
        env={**os.environ, "VIRTUAL_ENV": str(folder / "venv")},
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise ShoalError("INTERNAL", f"The sandbox's runtime didn't build:\n{done.stderr}")
    return (folder / "runtime.wasm").read_bytes()
