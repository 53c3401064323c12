from datetime import UTC, datetime

import pytest

from shoal.abi import Method
from shoal.schedules import fault, next_due


def method(**schedule):
    return Method("tick", "transition", **schedule)


def due_times(count, after, **schedule):
    """The next times, as day and time in UTC."""
    due, found = datetime.fromisoformat(after + "Z").timestamp(), []
    for _ in range(count):
        due = next_due(method(**schedule), 0, due)
        found.append(f"{datetime.fromtimestamp(due, UTC):%d %H:%M}")
    return found


@pytest.mark.parametrize("every", [0.05, 0.1, 1 / 3, 7])
def test_a_pulse_stays_on_its_grid_and_skips_no_beat(every):
    due = anchor = 1_800_000_000.123
    for beat in range(1, 5000):
        due = next_due(method(every=every), anchor, due)
        assert due == anchor + beat * every


def test_a_late_pulse_goes_on_with_the_next_beat():
    assert next_due(method(every=10), 3, 1004) == 1013


def test_a_method_without_a_schedule_is_never_due():
    assert next_due(method(), 0, 0) is None and fault(method()) is None


def test_cron_is_in_utc_unless_it_has_a_zone():
    assert due_times(2, "2027-01-01T09:00", cron="0 9 * * *") == ["02 09:00", "03 09:00"]
    assert due_times(1, "2027-01-01T08:59:59.9", cron="0 9 * * *") == ["01 09:00"]
    assert due_times(1, "2027-01-01T00:00", cron="0 9 * * *", zone="Europe/Berlin") == ["01 08:00"]


def test_a_time_that_the_clock_skips_is_due_once_right_after_the_gap():
    found = due_times(3, "2027-03-27T00:00", cron="30 2 * * *", zone="Europe/Berlin")
    assert found == ["27 01:30", "28 01:00", "29 00:30"]


def test_a_time_that_the_clock_repeats_is_due_once():
    daily = {"cron": "30 2 * * *", "zone": "Europe/Berlin"}
    assert due_times(3, "2027-10-30T00:00", **daily) == ["30 00:30", "31 00:30", "01 01:30"]
    assert due_times(1, "2027-10-31T01:10", **daily) == ["01 01:30"]  # from the second 02:10


@pytest.mark.parametrize("day", ["03-28", "10-31"])
def test_an_hourly_schedule_is_due_in_every_real_hour(day):
    found = due_times(4, f"2027-{day}T00:00", cron="15 * * * *", zone="Europe/Berlin")
    assert found == [f"{day[3:]} 0{hour}:15" for hour in range(4)]


@pytest.mark.parametrize(
    ("schedule", "message"),
    [
        ({"every": 0.049}, "from 0.05"),
        ({"every": 1, "cron": "* * * * *"}, "not both"),
        ({"every": 1, "zone": "UTC"}, "only with cron"),
        ({"cron": ""}, "not valid"),
        ({"cron": "61 * * * *"}, "Bad minute"),
        ({"cron": "* * * * 1#2/3"}, "not valid"),
        ({"cron": "0 0 */20 2 MON#2"}, "never due"),
        ({"cron": "* * * * *", "zone": "Europe"}, "no time zone"),
        ({"cron": "* * * * *", "zone": "Mars/Base"}, "no time zone"),
        ({"cron": "* * * * *", "zone": ""}, "no time zone"),
    ],
)
def test_a_bad_schedule_is_named(schedule, message):
    assert message in fault(method(**schedule))
