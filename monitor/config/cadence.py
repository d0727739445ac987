"""The times at which a watch's `every` falls due. They depend on the clock alone, so all processes agree on them."""

from datetime import UTC, datetime, timedelta

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SECOND = timedelta(seconds=1)


def latest_slot(every: timedelta | str, moment: datetime) -> datetime:
    """The last time due at or before `moment`. An interval of 15 minutes falls due at :00, :15, :30 and :45 UTC."""
    if isinstance(every, timedelta):
        return moment - (moment - _EPOCH) % every
    from croniter import croniter

    slot: datetime = croniter(every, _whole_second(moment) + _SECOND).get_prev(datetime)
    return slot


def next_slot(every: timedelta | str, moment: datetime) -> datetime:
    """The first time due after `moment`."""
    if isinstance(every, timedelta):
        return latest_slot(every, moment) + every
    from croniter import croniter

    slot: datetime = croniter(every, _whole_second(moment)).get_next(datetime)
    return slot


def _whole_second(moment: datetime) -> datetime:
    return moment.astimezone(UTC).replace(microsecond=0)
