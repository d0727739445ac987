"""The life of incidents, as pure functions of a scan and its clock."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import NamedTuple

from checks.model.finding import Severity
from checks.model.groups import grouped
from checks.model.plain import digest_of
from checks.model.report import EndReason
from monitor.alerts.scan_result import ScanResult
from monitor.config.alerts import Alerts
from monitor.incident import AlertKey, Episode, Event, EventKind, Incident, IncidentState, Streak, pager_key
from monitor.receivers.wording import length

JOIN_WITHIN = timedelta(days=1)
FLAPPING_WITHIN = timedelta(days=1)  # two reopenings in this time make an incident flapping
FLAPPING_CLOSES_AFTER = timedelta(hours=6)
EVEN_REMINDERS = 3  # after these, each wait is twice the last
MOST_DOUBLINGS = 4
_FLAPPING = "It is flapping, so it now stays open until it has been absent for six hours."


@dataclass(frozen=True)
class PendingAlert:
    """A finding, or its late cells, that has not yet reached `open_after`."""

    check: str
    package: str
    cells: tuple[str, ...]
    streak: Streak

    @property
    def keys(self) -> frozenset[AlertKey]:
        return frozenset(AlertKey(self.package, cell) for cell in self.cells)


class Transition(NamedTuple):
    incident: Incident
    events: tuple[Event, ...] = ()
    confirmed: bool = False  # the scan had its cause, unmuted


def advance(
    incidents: Sequence[Incident], pending: Iterable[PendingAlert], scan: ScanResult, rules: Alerts, unsent: list[str]
) -> tuple[list[Transition], list[PendingAlert]]:
    """Work out what a scan does to a watch's incidents, and what is left waiting for `open_after`.

    `unsent` has the keys of queued notifications. The late end of an old incident must not resolve a new one's alert.
    """
    taken = set(map(pager_key, [*unsent, *(incident.uid for incident in incidents if incident.claims(scan.now))]))
    transitions = _follow_all([incident for incident in incidents if not incident.closed_at], scan, rules)
    ready, still_pending = defaultdict(list), []
    for alert in _count(pending, scan, _claims([transition.incident for transition in transitions], scan.now)):
        if alert.keys <= scan.present[alert.check] and alert.streak.reaches(rules.open_after, scan.now):
            ready[alert.check].append(alert)
        else:
            still_pending.append(alert)
    for check, alerts in ready.items():
        keys = frozenset(key for alert in alerts for key in alert.keys)
        since = min(alert.streak.since for alert in alerts)
        transitions += _reopen(incidents, check, keys, since, scan) or [_open(taken, check, keys, since, scan)]
    return transitions, still_pending


def merge(
    found: Sequence[Incident], unfiled: Sequence[Incident], filed: Sequence[Incident], scan: ScanResult, rules: Alerts
) -> tuple[list[Transition], dict[str, str]]:
    """Put incidents `found` in a tracker through the latest scan, which opened `unfiled` without knowing of them.

    Also map the uid of each of those that turns out to be an earlier incident to that one's uid.
    """
    still_open = [old if old.keys else _claim_all(old, scan) for old in found if not old.closed_at]
    followed = _follow_all(still_open, scan, rules, besides=[incident for incident in filed if not incident.closed_at])
    by_uid = {old.uid: Transition(old) for old in found} | {moved.incident.uid: moved for moved in followed}
    duplicates = {}
    for local in unfiled:
        owners = [old for old, _, _ in followed if old.check == local.check and old.claims(scan.now) & local.keys]
        rest = local.keys.difference(*(owner.claims(scan.now) for owner in owners))
        closed = [by_uid[old.uid].incident for old in found if old.closed_at]
        if not rest:
            duplicates[local.uid] = owners[0].uid
        elif not local.closed_at and (returns := _reopen(closed, local.check, rest, local.episode.started_at, scan)):
            by_uid |= {transition.incident.uid: transition for transition in returns}
            duplicates[local.uid] = returns[0].incident.uid
        elif owners:
            by_uid[local.uid] = Transition(scan.describe(replace(local, keys=rest, findings=(), first_night=None)))
    return list(by_uid.values()), duplicates


def _claim_all(incident: Incident, scan: ScanResult) -> Incident:
    """Give all findings of its check to an incident whose marker had no room for its cells."""
    keys = scan.present[incident.check] | scan.muted[incident.check]
    return replace(incident, keys=frozenset(keys or [AlertKey("", "")]))


def _claims(incidents: Iterable[Incident], now: datetime) -> dict[str, set[AlertKey]]:
    claimed: dict[str, set[AlertKey]] = defaultdict(set)
    for incident in incidents:
        claimed[incident.check] |= incident.claims(now)
    return claimed


def _follow_all(
    incidents: list[Incident], scan: ScanResult, rules: Alerts, besides: Iterable[Incident] = ()
) -> list[Transition]:
    claimed = _claims([*incidents, *besides], scan.now)
    transitions = []
    for incident in incidents:
        joining = set()
        if scan.now - incident.episode.started_at <= JOIN_WITHIN:
            packages = {key.package for key in incident.claims(scan.now)}
            unclaimed = scan.present[incident.check] - claimed[incident.check]
            joining = {key for key in unclaimed if key.package in packages}
            claimed[incident.check] |= joining
        transitions.append(_follow(incident, joining, scan, rules))
    return transitions


def _follow(incident: Incident, joining: set[AlertKey], scan: ScanResult, rules: Alerts) -> Transition:
    claims = incident.claims(scan.now)
    unmuted = claims & scan.present[incident.check] | joining
    if seen := unmuted | claims & scan.muted[incident.check]:
        return _remind(_continue(incident, seen, joining, bool(unmuted), scan), scan.now, rules)
    if scan.undecided(incident.check, incident.keys):
        return Transition(incident)
    clean, reason = _longer(incident.clean, scan.now), scan.end_reason(incident)
    may_return = incident.flapping and reason is EndReason.RECOVERED
    thresholds = [rules.close_after, *([FLAPPING_CLOSES_AFTER] if may_return else [])]
    if not all(clean.reaches(threshold, scan.now) for threshold in thresholds):
        times = (clean.since + threshold for threshold in thresholds if isinstance(threshold, timedelta))
        return Transition(replace(incident, clean=clean, closes_at=max(times, default=None)))
    closed = incident.closed(scan.now, reason, cells_good=scan.is_good_in(incident))
    return Transition(closed, (Event(EventKind.CLOSED, " ".join(scan.closing_sentences(closed))),))


def _continue(
    before: Incident, seen: frozenset[AlertKey], joining: set[AlertKey], is_unmuted: bool, scan: ScanResult
) -> Transition:
    """Update an incident whose cause is still there."""
    keys = seen | {key for key in before.keys - seen if scan.undecided(before.check, [key])}
    left = {key: before.left.get(key, scan.now) for key in before.claims(scan.now) - keys}
    state = IncidentState.OPEN if is_unmuted else IncidentState.MUTED
    incident = scan.describe(replace(before, keys=keys, left=left, clean=None, closes_at=None, state=state))
    events = []
    if state is not before.state and is_unmuted:
        events.append(Event(EventKind.UNMUTED, "The mute has ended."))
    elif state is not before.state:
        reason = next(filter(None, (finding.muted for finding in incident.findings)), None)
        events.append(Event(EventKind.MUTED, f"Muted: {reason}" if reason else "Muted."))
    if joining and not before.has_spread:
        incident = replace(incident, has_spread=True)
        events.append(Event(EventKind.SPREAD, f"It has spread to {scan.scope(joining) or 'the whole watch'}."))
    if is_unmuted and incident.severity.rank > before.peak.rank:
        incident = replace(incident, peak=incident.severity, announced_at=scan.now)
        rise = f"The severity rose from {before.peak} to {incident.peak}: {incident.title}"
        events.append(Event(EventKind.WORSENED, rise))
    return Transition(incident, tuple(events), confirmed=is_unmuted)


def _remind(transition: Transition, now: datetime, rules: Alerts) -> Transition:
    """Add a reminder for an error that this scan has confirmed and no one has acknowledged."""
    incident = transition.incident
    is_unattended = transition.confirmed and incident.severity is Severity.ERROR and not incident.ack
    silence = now - (incident.announced_at or incident.opened_at)
    doublings = min(max(incident.reminders + 1 - EVEN_REMINDERS, 0), MOST_DOUBLINGS)
    if not (is_unattended and rules.remind_after and silence >= rules.remind_after * 2**doublings):
        return transition
    reminded = replace(incident, reminders=incident.reminders + 1, announced_at=now)
    age = length(incident.episode.length(now))
    text = f"Reminder: open for {age}, and no one has acknowledged it: {incident.title}"
    return transition._replace(incident=reminded, events=(*transition.events, Event(EventKind.REMINDER, text)))


def _count(pending: Iterable[PendingAlert], scan: ScanResult, claimed: dict[str, set[AlertKey]]) -> list[PendingAlert]:
    """List what is pending after this scan: keys that no incident claims, and those that it could not judge."""
    earlier = {(alert.check, alert.package): alert for alert in pending}
    unclaimed = ((check, key) for check, keys in scan.present.items() for key in sorted(keys - claimed[check]))
    cells = grouped(((check, key.package), key.cell) for check, key in unclaimed)
    seen = [
        PendingAlert(*cause, tuple(names), _longer(earlier[cause].streak if cause in earlier else None, scan.now))
        for cause, names in cells.items()
    ]
    return seen + [
        alert
        for cause, alert in earlier.items()
        if cause not in cells and not alert.keys & claimed[alert.check] and scan.undecided(alert.check, alert.keys)
    ]


def _longer(streak: Streak | None, now: datetime) -> Streak:
    return Streak(streak.scans + 1, streak.since) if streak else Streak(1, now)


def opening(incident: Incident) -> Event:
    if incident.episode.number == 1:
        return Event(EventKind.OPENED, incident.title)
    return Event(EventKind.RETURNED, f"It is back: {incident.title}" + f". {_FLAPPING}" * incident.flapping)


def _opened(incident: Incident, scan: ScanResult) -> Transition:
    incident = scan.describe(incident)
    events = opening(incident), *([Event(EventKind.FLAPPING, _FLAPPING)] if incident.flapping else [])
    return Transition(replace(incident, peak=incident.severity), events, confirmed=True)


def _open(taken: set[str], check: str, keys: frozenset[AlertKey], since: datetime, scan: ScanResult) -> Transition:
    # Not random, so that a dry run prints the very marker that a scan would send.
    place, time = digest_of((scan.report.name, check, sorted(keys)), 12), digest_of((scan.now.isoformat(),), 12)
    if place in taken:  # another incident began here
        place = digest_of((place, time), 12)
    return _opened(Incident(f"{place}_{time}", scan.report.name, check, (Episode(1, since, scan.now),), keys), scan)


def _reopen(
    incidents: Iterable[Incident], check: str, keys: frozenset[AlertKey], since: datetime, scan: ScanResult
) -> list[Transition]:
    """Reopen the closed incidents that the cause has returned to. Keys that are new go with the last to have closed."""
    closed = [incident for incident in incidents if incident.closed_at and incident.check == check]
    shares = []
    for incident in sorted(closed, key=lambda incident: incident.closed_at or since, reverse=True):
        if share := keys & incident.claims(since):
            shares.append((incident, share))
            keys -= share
    transitions = []
    for before, share in shares:
        episodes = (*before.episodes, Episode(before.episode.number + 1, since, scan.now))
        flapping = before.episode.number > 1 and scan.now - before.opened_at <= FLAPPING_WITHIN
        fresh = Incident(before.uid, before.watch, check, episodes, share | keys, before.title, flapping=flapping)
        keys = frozenset()
        transitions.append(_opened(replace(fresh, severity=before.severity), scan))
    return transitions
