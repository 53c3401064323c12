import os
import random
import subprocess
import sys
import zipfile

import pytest

from shoal import bundles
from shoal.errors import ShoalError
from shoal.sandbox import prepare, runtime
from tests.sandbox.harness import HEADER, Driver, zipped

HELLO = HEADER + "\n@app.computation\ndef hello(ctx): return 'héllo'\n"


def refusal(app, **settings):
    with pytest.raises(ShoalError) as caught:
        Driver(app, **settings)
    return caught.value


@pytest.mark.parametrize(
    ("source", "line", "message"),
    [
        ("def f(:", 2, "SyntaxError"),
        ("\nimport numpy", 3, "No module named 'numpy'"),
        ("raise SystemExit(3)", 2, "SystemExit"),
        ("del app", 1, "must define `app = App()`"),
        ("def f(): f()\nf()", 2, "RecursionError"),
        ("x = bytearray(10**9)", 2, "out of memory"),
        ("@app.transition(secret=True)\ndef f(ctx): ...", 2, "no option secret"),
        ("@app.transition\ndef f(id: str): ...", 2, "`ctx: Context`"),
        ("@app.transition\ndef f(id): ...", 2, "`ctx: Context`"),
        ("@app.transition\ndef f(ctx, **rest): ...", 2, "**rest"),
        ("@app.transition\ndef f(ctx, x: Nope): ...", 2, "'Nope' is not defined"),
        ("@app.transition\ndef f(ctx) -> complex: ...", 2, "complex has no JSON form"),
        ("@app.transition\ndef __f(ctx): ...", 2, "can't be named __f"),
        ("@app.transition\ndef f(ctx): ...\napp.observation(f)", 4, "two methods named f"),
        ("app.collection('!own', int)", 2, "can't be named"),
        ("app.collection('a', int, secret=True)", 2, "no option secret"),
        ("app.collection('a', int, ttl=0)", 2, "ttl must be"),
        ("app.collection('a', int, language='elvish')", 2, "language must be"),
        ("app.collection('a', int, index=['x'])", 2, "no field 'x'"),
        ("app.collection('a', TypedDict('T', {'x': int}), search=['x'])", 2, "can't be searched"),
        ("app.collection('a', TypedDict('T', {'x': dict}), index=['x'])", 2, "can't be indexed"),
        ("app.collection('a', int)['k'] = 1", 2, "inside a method"),
    ],
)
def test_a_faulty_app_is_refused_with_its_file_and_line(source, line, message):
    error = refusal("\n" + source)
    assert (error.code, error.details) == ("BAD_BUNDLE", {"file": "app.py", "line": line})
    assert error.message.startswith(f"app.py:{line}: ") and message in error.message


def test_a_spin_at_import_is_stopped():
    error = refusal("\nwhile True: pass")
    assert error.code == "BAD_BUNDLE" and "more than 2 s" in error.message


def test_a_fault_in_another_module_is_placed_there():
    error = refusal(zipped({"app.py": "import lib.a", "lib/a.py": "\n\n1 / 0"}))
    assert error.details == {"file": "lib/a.py", "line": 3}


def test_an_apps_modules_import_as_from_a_folder():
    files = {
        "app.py": "from calendar import app\nimport shop.methods",
        "calendar.py": HEADER,  # the name of a standard module
        "shop/__init__.py": "",
        "shop/words.py": "WORD = 'hi'",
        "shop/methods.py": (
            "from app import app\n"
            "@app.computation\ndef hello(ctx):\n from .words import WORD\n return WORD"
        ),
    }
    assert Driver(zipped(files)).call("hello") == "hi"


def test_types_may_be_defined_later_and_in_the_newest_syntax():
    driver = Driver("""
        @app.computation
        def echo(ctx: Context, tree: Tree[int]) -> Pair[Tree[int]]:
            return (tree, tree.children[0])
        type Pair[T] = tuple[T, T]
        @dataclass(slots=True, frozen=True)
        class Tree[T]:
            value: T
            children: list[Tree[T]] = field(default_factory=list)
    """)
    leaf = {"value": 2, "children": []}
    assert driver.call("echo", tree={"value": 1, "children": [{"value": 2}]})[1] == leaf
    failure = driver.failure("echo", tree={"value": 1, "children": [{"value": "2"}]})
    assert failure.message.startswith("args.tree.children[0].value")


@pytest.mark.parametrize(
    "files",
    [
        {"app.py": b"\xef\xbb\xbf" + HELLO.replace("\n", "\r\n").encode()},
        {"my app/app.py": HELLO, "__MACOSX/my app/._app.py": b"\xff", "notes.txt": b"\xff"},
        {"app\\app.py": HELLO},
    ],
)
def test_a_bundle_works_as_people_save_it(files):
    assert Driver(zipped(files)).call("hello") == "héllo"


@pytest.mark.parametrize(
    ("bundle", "message"),
    [
        (b"", "neither a readable zip"),
        (zipped({"main.py": HELLO}), "no app.py"),
        (zipped({"app.py": b"\n\n\n'\xe9'"}), "app.py:4: save this file as UTF-8"),
        (zipped({"app.py": HELLO}, zipfile.ZIP_BZIP2), "stored or deflated"),
        (b"\0asm\1\0\0\0", "not a valid component"),
    ],
    ids=["empty", "no app", "latin-1", "bzip2", "core module"],
)
def test_what_is_no_bundle_is_refused(bundle, message):
    error = refusal(bundle)
    assert error.code == "BAD_BUNDLE" and message in error.message


def test_a_zip_that_unpacks_to_too_much_is_refused():
    assert refusal(zipped({"app.py": "#" * 10**6}), max_bundle_bytes=10**5).code == "TOO_LARGE"


def test_a_damaged_zip_is_refused_or_read_right():
    good, dice = zipped({"app.py": HELLO}), random.Random(1)
    for _ in range(3000):
        damaged = bytearray(good)
        damaged[dice.randrange(len(good))] = dice.randrange(256)
        try:
            assert bundles.sources(bytes(damaged), 10**6) == {"app.py": HELLO}
        except ShoalError as error:
            assert error.code in ("BAD_BUNDLE", "TOO_LARGE")


def test_packing_takes_only_the_apps_source_and_ignores_times(tmp_path):
    folder = tmp_path / "my app"
    others = ["env/pyvenv.cfg", "env/b.py", ".git/c.py", "__pycache__/d.py", ".env"]
    for name in ["app.py", "lib/a.py", *others]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(HELLO)
    (folder / "lib/loop").symlink_to(folder)
    packed = bundles.pack(folder)
    assert list(bundles.sources(packed, 10**6)) == ["app.py", "lib/a.py"]
    os.utime(folder / "app.py", (1e9, 1e9))
    assert bundles.pack(folder) == packed
    assert Driver(bundles.pack(folder / "lib/a.py")).call("hello") == "héllo"


@pytest.mark.parametrize(
    ("name", "message"), [("", "has no app.py"), ("gone.py", "Can't read"), ("a.txt", "not an app")]
)
def test_packing_what_is_no_app_says_why(tmp_path, name, message):
    (tmp_path / "a.txt").touch()
    with pytest.raises(ShoalError, match=message):
        bundles.pack(tmp_path / name)


def test_loading_a_cached_runtime_imports_nothing_slow():
    prepare()
    code = (
        "import sys, shoal.bundles; assert 'wasmtime' not in sys.modules\n"
        "import shoal.sandbox; shoal.sandbox.prepare(sys.exit)\n"
        "assert not {'pydantic', 'componentize_py', 'ray'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_damaged_runtime_is_built_again_once(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOAL_CACHE", str(tmp_path))
    monkeypatch.setattr(runtime, "_componentize", lambda folder: "(component)")  # a quick one
    steps = []
    prepare(steps.append)
    [cached] = tmp_path.glob("*.cwasm")
    cached.write_bytes(cached.read_bytes()[:100])
    prepare(steps.append)
    prepare(steps.append)
    assert len(steps) == 4
