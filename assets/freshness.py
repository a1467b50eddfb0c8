"""How old the published assets may get before Dagster calls them late."""

from datetime import timedelta

import dagster as dg

from em_pipeline.config.model import Schedule

HOUR, DAY, WEEK, MONTH, YEAR = (timedelta(hours=hours) for hours in (1, 24, 7 * 24, 31 * 24, 366 * 24))
NAMED_PERIODS = {"@hourly": HOUR, "@daily": DAY, "@midnight": DAY, "@weekly": WEEK, "@monthly": MONTH}
# For the fields after the minute, in a cron line's order: the schedule repeats no sooner if that field is restricted.
FIELD_PERIODS = [DAY, MONTH, YEAR, WEEK]
PERIODS_TO_WARN = 1.25  # which leaves a run the time to finish
PERIODS_TO_FAIL = 2


def freshness_policy(schedule: Schedule) -> dg.FreshnessPolicy | None:
    """A warning once a run is missed, and a failure when the next is due too. Without a schedule, nothing is late."""
    if not schedule.enabled:
        return None
    period = _period(schedule.cron)
    return dg.FreshnessPolicy.time_window(fail_window=PERIODS_TO_FAIL * period, warn_window=PERIODS_TO_WARN * period)


def _period(cron: str) -> timedelta:
    """The hour, day, week, month or year within which the schedule always fires."""
    if cron.startswith("@"):
        return NAMED_PERIODS.get(cron, YEAR)
    fields = zip(cron.split()[1:], FIELD_PERIODS, strict=False)  # a malformed line is reported by the schedule
    return max((period for field, period in fields if field != "*"), default=HOUR)
