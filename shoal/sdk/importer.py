"""Imports a bundle's modules from memory, since the sandbox has no files."""

import importlib
import linecache
import sys
from importlib.machinery import ModuleSpec
from pathlib import PurePosixPath
from types import ModuleType

from shoal.sdk.app import App
from shoal.sdk.errors import DeclarationError


class Importer:
    def __init__(self, sources: dict[str, str]) -> None:
        self._sources = sources
        self._folders = {str(folder) for file in sources for folder in PurePosixPath(file).parents}

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        stem = name.replace(".", "/")
        file = self._file(stem)
        if file is None and stem not in self._folders:
            return None
        return ModuleSpec(name, self, origin=file, is_package=file != f"{stem}.py")  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        if file := self._file(module.__name__.replace(".", "/")):
            source = self._sources[file]
            module.__file__ = file
            lines = [line + "\n" for line in source.split("\n")]
            linecache.cache[file] = (len(source), None, lines, file)  # for tracebacks
            exec(compile(source, file, "exec", dont_inherit=True), vars(module))

    def import_app(self) -> App:
        # The whole standard library is imported already. As anywhere, the app's own `email.py`
        # must come before it.
        tops = {file.partition("/")[0].removesuffix(".py") for file in self._sources}
        own = {top for top in tops if self._file(top)} - {"shoal", *sys.builtin_module_names}
        if not own.isdisjoint(sys.modules):
            for name in [name for name in sys.modules if name.partition(".")[0] in own]:
                del sys.modules[name]
        sys.meta_path.insert(0, self)
        app = getattr(importlib.import_module("app"), "app", None)
        if not isinstance(app, App):
            raise DeclarationError("app.py must define `app = App()`, with App from shoal.sdk")
        return app

    def _file(self, stem: str) -> str | None:
        return next((f for f in (f"{stem}/__init__.py", f"{stem}.py") if f in self._sources), None)
