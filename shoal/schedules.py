"""When a method with `every` or `cron` is due."""

import math
import time
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from shoal.abi import Method

MIN_EVERY_SECONDS = 0.05
MAX_EVERY_SECONDS = 100 * 365 * 86_400
MAX_CRON_LENGTH = 256
# A schedule waits for a clock that has gone back by less, and so repeats no due time.
SET_BACK_S = 600


def next_due(method: Method, anchor: float, after: float) -> float | None:
    """The first due time strictly after `after`, if there is one. `every` counts from `anchor`."""
    if method.every is not None:
        # Rounding can put the quotient on either side of a whole number, so try the neighbours.
        beats = math.floor((after - anchor) / method.every)
        while (due := anchor + beats * method.every) <= after:
            beats += 1
        return due
    if method.cron is None:
        return None

    from cronsim import CronSim  # few apps need it

    start = datetime.fromtimestamp(math.floor(after), ZoneInfo(method.zone) if method.zone else UTC)
    # In an hour that the clock repeats, cronsim gives a time of day's first occurrence, even if
    # that has passed.
    times = (moment.timestamp() for moment in CronSim(method.cron, start))
    return next((due for due in times if due > after), None)


def fault(method: Method) -> str | None:
    """What is wrong with a method's schedule, if anything."""
    if method.every is not None and method.cron is not None:
        return "give every or cron, not both"
    if method.every is not None and not MIN_EVERY_SECONDS <= method.every <= MAX_EVERY_SECONDS:
        return f"every must be a number of seconds, from {MIN_EVERY_SECONDS} up to 100 years"
    if method.cron is None:
        return None if method.zone is None else "zone goes only with cron"
    if len(method.cron) > MAX_CRON_LENGTH:
        return f"cron may have {MAX_CRON_LENGTH} characters"
    try:
        ZoneInfo("UTC" if method.zone is None else method.zone)
    except (KeyError, ValueError, OSError):
        return f"there is no time zone {method.zone!r:.100}: use a name such as 'Europe/Berlin'"

    from cronsim import CronSimError

    try:
        if next_due(method, 0, time.time()) is None:
            return f"cron={method.cron!r} is never due"
    except CronSimError as error:
        return (
            f"cron={method.cron!r} is not valid ({error}): give minute, hour, day, month and "
            "weekday, as in '0 9 * * MON'"
        )
    return None
