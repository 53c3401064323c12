import re
import subprocess
import sys
from pathlib import Path

from tests.sandbox.harness import Driver, run, settle, zipped

ROOT = Path(__file__).parents[2]
EXAMPLE = "".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/apps.md").read_text(), re.S))
WIRING = """
from shoal.sdk import Change, LoopException

@app.effect(on="store.orders.updated", when=lambda c: c.after["note"], unchained=True)
async def notify(ctx: Context, event: Change) -> int:
    async with ctx.lock(event.key):
        try:
            ctx.cancel(ctx.delay(pay, {"id": event.key}, interval=5))
            return (await ctx.fetch("http://localhost", json=ctx.trail)).status
        except LoopException as error:
            return len(error.trail)

app.event("paid", on="updated", when=lambda c: c.after["status"] == "paid")
app.routes("/orders", readonly=False).route("GET", "/{id}", approve)
"""


def test_the_manuals_example_runs():
    driver = Driver(zipped({"app.py": EXAMPLE + WIRING}))
    assert driver.call("place", id="o1", customer="ann")["status"] == "open"
    assert driver.failure("place", id="o1", customer="bob").details["appCode"] == "EXISTS"
    driver.call("pay", id="o1")
    assert driver.call("of_customer", customer="ann")["o1"]["status"] == "paid"
    outcome, _ = settle(driver, run("approve", id="o1"), lambda ask: 3)
    assert [task.endpoint for task in outcome.tasks] == ["accounts.charge"]


def test_mypy_accepts_the_example_and_sees_through_its_decorators(tmp_path):
    mistakes = 'orders["a"].stauts = "paid"\nplace(id=1)\napp.effect(evry=1)\n'
    (tmp_path / "app.py").write_text(EXAMPLE + WIRING + mistakes)
    command = [sys.executable, "-m", "mypy", "--strict", "--config-file=", tmp_path / "app.py"]
    command += ["--cache-dir", tmp_path / "cache"]
    report = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    last = (EXAMPLE + WIRING).count("\n")
    assert {int(n) - last for n in re.findall(r":(\d+): error", report)} == {1, 2, 3}, report
