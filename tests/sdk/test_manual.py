import re
import subprocess
import sys
from pathlib import Path

from tests.sandbox.harness import Driver, zipped

ROOT = Path(__file__).parents[2]
EXAMPLE = re.search(r"```python\n(.*?)```", (ROOT / "docs/apps.md").read_text(), re.S)[1]


def test_the_manuals_example_runs():
    driver = Driver(zipped({"app.py": EXAMPLE}))
    assert driver.call("place", id="o1", customer="ann")["status"] == "open"
    assert driver.failure("place", id="o1", customer="bob").details["appCode"] == "EXISTS"
    driver.call("pay", id="o1")
    assert driver.call("of_customer", customer="ann")["o1"]["status"] == "paid"


def test_mypy_accepts_the_example_and_sees_through_its_decorators(tmp_path):
    mistakes = 'orders["a"].stauts = "paid"\nplace(id=1)\n'
    (tmp_path / "app.py").write_text(EXAMPLE + mistakes)
    command = [sys.executable, "-m", "mypy", "--strict", "--config-file=", tmp_path / "app.py"]
    command += ["--cache-dir", tmp_path / "cache"]
    report = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    last = EXAMPLE.count("\n")
    assert {int(n) for n in re.findall(r":(\d+): error", report)} == {last + 1, last + 2}, report
