"""Installing shoal outside the checkout, with no registry."""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

ROOT = Path(__file__).parents[2]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def copy_of_source(folder):
    """Building leaves files beside the source."""
    litter = shutil.ignore_patterns("__pycache__")
    for name in ("shoal", "actors", "serve"):
        shutil.copytree(ROOT / name, folder / name, symlinks=True, ignore=litter)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)
    return folder


def wheel(folder):
    source = copy_of_source(folder / "source")
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, source)
    shutil.rmtree(source)
    return next(folder.glob("*.whl"))


def git_url(folder):
    source = copy_of_source(folder / "source")
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for words in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "All"]):
        run(*git, *words, cwd=source)
    return f"git+{source.as_uri()}"


def install(requirement, venv):
    """The `shoal` program of a new venv, which borrows this one's libraries but not its shoal."""
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    (packages,) = venv.glob("lib/*/site-packages")
    # Python reads no .pth file in a folder that is added so, and an editable install is one.
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib") + "\n")
    python = venv / "bin" / "python"
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir"]
    run(python, "-m", "pip", "install", "--ignore-installed", *offline, requirement, cwd=venv)
    found = run(python, "-c", "import shoal.serve; print(shoal.serve.__file__)", cwd=venv)
    assert Path(found.strip()).resolve().is_relative_to(packages.resolve())
    return venv / "bin" / "shoal"
