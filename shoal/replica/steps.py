"""shoal's own calls that read what runs write, and so take their turn in the writer's queue."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from shoal import revocations, values, vault
from shoal.errors import ShoalError
from shoal.replica import uploads
from shoal.runs import Outcome, Run, State

if TYPE_CHECKING:
    from shoal.settings import Settings


def _revoke(run: Run, state: State, settings: "Settings") -> Outcome:
    subjects, now = [values.decode(run.args)["subject"]], time.time()
    return Outcome(writes=revocations.revoke(state, subjects, now, now, settings.max_revocations))


def _set_secret(run: Run, state: State, settings: "Settings") -> Outcome:
    try:
        return Outcome(writes=[vault.change(state, **values.decode(run.args), settings=settings)])
    except ShoalError as error:
        return Outcome(failure=error.failure)


STEPS: dict[str, Callable[[Run, State, "Settings"], Outcome]] = {
    **dict.fromkeys(uploads.STEPS, uploads.step),
    "__revoke": _revoke,
    "__set_secret": _set_secret,
}
