"""The life of incidents, as pure functions of a scan and its clock."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from monitor.alerts.model import JOIN_WITHIN, Event, Incident, Kind, Sighting, Spot, State, Step, Streak
from monitor.alerts.reading import Reading
from monitor.config.alerts import Alerts


def advance(
    incidents: Sequence[Incident], waiting: Iterable[Sighting], scan: Reading, rules: Alerts
) -> tuple[list[Step], list[Sighting]]:
    """What a scan does to a watch's incidents, and what is left waiting for `open_after`."""
    steps = _follow_all([each for each in incidents if not each.closed_at], scan, rules)
    sightings = _count(waiting, scan, _claims([step.incident for step in steps], scan.now))
    ripe = defaultdict(list)
    still_waiting = []
    for sighting in sightings:
        if sighting.spots <= scan.present[sighting.check] and sighting.streak.reaches(rules.open_after, scan.now):
            ripe[sighting.check].append(sighting)
        else:
            still_waiting.append(sighting)
    for check, group in ripe.items():
        spots = frozenset(spot for sighting in group for spot in sighting.spots)
        since = min(sighting.streak.since for sighting in group)
        steps += _reopen(incidents, check, spots, since, scan) or [_open(check, spots, since, scan)]
    return steps, still_waiting


class Merger(NamedTuple):
    steps: list[Step]
    heirs: dict[str, str]  # the uid of each incident that turned out to be an earlier one, to that one's uid


def merge(
    found: Sequence[Incident], unfiled: Sequence[Incident], filed: Sequence[Incident], scan: Reading, rules: Alerts
) -> Merger:
    """Puts incidents `found` in issues through the latest scan, which opened `unfiled` in ignorance of them."""
    lasting = [each if each.spots else _claim_all(each, scan) for each in found if not each.closed_at]
    followed = _follow_all(lasting, scan, rules, besides=[each for each in filed if not each.closed_at])
    steps = {each.uid: Step(each) for each in found} | {step.incident.uid: step for step in followed}
    heirs = {}
    for local in unfiled:
        owners = [
            step.incident
            for step in followed
            if step.incident.check == local.check and step.incident.claims(scan.now) & local.spots
        ]
        rest = local.spots.difference(*(owner.claims(scan.now) for owner in owners))
        closed = [steps[each.uid].incident for each in found if each.closed_at]
        if not rest:
            heirs[local.uid] = owners[0].uid
        elif not local.closed_at and (returns := _reopen(closed, local.check, rest, local.started_at, scan)):
            steps |= {step.incident.uid: step for step in returns}
            heirs[local.uid] = returns[0].incident.uid
        elif owners:
            steps[local.uid] = Step(scan.describe(replace(local, spots=rest, findings=())))
    return Merger(list(steps.values()), heirs)


def _claim_all(incident: Incident, scan: Reading) -> Incident:
    """For a marker that had no room for its cells."""
    spots = scan.present[incident.check] | scan.muted[incident.check]
    return replace(incident, spots=frozenset(spots or [Spot("", "")]))


def _claims(incidents: Iterable[Incident], now: datetime) -> dict[str, set[Spot]]:
    claimed: dict[str, set[Spot]] = defaultdict(set)
    for incident in incidents:
        claimed[incident.check] |= incident.claims(now)
    return claimed


def _follow_all(lasting: list[Incident], scan: Reading, rules: Alerts, besides: Iterable[Incident] = ()) -> list[Step]:
    claimed = _claims([*lasting, *besides], scan.now)
    steps = []
    for incident in lasting:
        joining = set()
        if scan.now - incident.started_at <= JOIN_WITHIN:
            packages = {spot.package for spot in incident.claims(scan.now)}
            unclaimed = scan.present[incident.check] - claimed[incident.check]
            joining = {spot for spot in unclaimed if spot.package in packages}
            claimed[incident.check] |= joining
        steps.append(_follow(incident, joining, scan, rules))
    return steps


def _follow(incident: Incident, joining: set[Spot], scan: Reading, rules: Alerts) -> Step:
    claims = incident.claims(scan.now)
    loud = claims & scan.present[incident.check] | joining
    if seen := loud | claims & scan.muted[incident.check]:
        return _last(incident, seen, joining, bool(loud), scan)
    if scan.undecided(incident.check, incident.spots):
        return Step(incident)
    clean = _longer(incident.clean, scan.now)
    if not clean.reaches(rules.close_after, scan.now):
        return Step(replace(incident, clean=clean))
    closed = replace(incident, state=State.CLOSED, closed_at=scan.now, clean=None)
    return Step(closed, (Event(Kind.RECOVERED, scan.ending(incident)),))


def _last(before: Incident, seen: frozenset[Spot], joining: set[Spot], loud: bool, scan: Reading) -> Step:
    """The cause is still there."""
    spots = seen | {spot for spot in before.spots - seen if scan.undecided(before.check, [spot])}
    left = {spot: before.left.get(spot, scan.now) for spot in before.claims(scan.now) - spots}
    state = State.OPEN if loud else State.MUTED
    incident = scan.describe(replace(before, spots=spots, left=left, clean=None, state=state))
    events = []
    if state is not before.state:
        events.append(Event(Kind.UNMUTED, "The mute has ended.") if loud else Event(Kind.MUTED, _mute_text(incident)))
    if joining and not before.has_spread:
        incident = replace(incident, has_spread=True)
        events.append(Event(Kind.SPREAD, f"It has spread to {scan.scope(joining) or 'the whole watch'}."))
    if loud and incident.severity.rank > before.peak.rank:
        incident = replace(incident, peak=incident.severity)
        events.append(
            Event(Kind.WORSENED, f"The severity rose from {before.peak} to {incident.peak}: {incident.title}")
        )
    return Step(incident, tuple(events), confirmed=loud)


def _mute_text(incident: Incident) -> str:
    reason = next(filter(None, (finding.muted for finding in incident.findings)), None)
    return f"Muted: {reason}" if reason else "Muted."


def _count(waiting: Iterable[Sighting], scan: Reading, claimed: dict[str, set[Spot]]) -> list[Sighting]:
    """Sightings after this scan: those of spots that no incident claims, and those that it could not judge."""
    earlier = {(each.check, each.package): each for each in waiting}
    cells = defaultdict(list)
    for check, spots in scan.present.items():
        for spot in sorted(spots - claimed[check]):
            cells[check, spot.package].append(spot.cell)
    seen = [
        Sighting(*key, tuple(names), _longer(earlier[key].streak if key in earlier else None, scan.now))
        for key, names in cells.items()
    ]
    return seen + [
        each
        for key, each in earlier.items()
        if key not in cells and not each.spots & claimed[each.check] and scan.undecided(each.check, each.spots)
    ]


def _longer(streak: Streak | None, now: datetime) -> Streak:
    return Streak(streak.scans + 1, streak.since) if streak else Streak(1, now)


def _open(check: str, spots: frozenset[Spot], since: datetime, scan: Reading) -> Step:
    # Not random, so that a dry run prints the very marker that a scan would send.
    uid = hashlib.sha256(repr((scan.report.name, check, scan.now.isoformat(), sorted(spots))).encode()).hexdigest()
    incident = scan.describe(Incident(uid[:16], scan.report.name, check, since, scan.now, spots))
    return Step(replace(incident, peak=incident.severity), (Event(Kind.OPENED, incident.title),), confirmed=True)


def _reopen(
    incidents: Iterable[Incident], check: str, spots: frozenset[Spot], since: datetime, scan: Reading
) -> list[Step]:
    """The closed incidents that the cause has returned to. Spots that are new go with the last to have closed."""
    closed = [each for each in incidents if each.closed_at and each.check == check]
    shares = []
    for incident in sorted(closed, key=lambda each: each.closed_at or since, reverse=True):
        if share := spots & incident.claims(since):
            shares.append((incident, share))
            spots -= share
    steps = []
    for before, share in shares:
        fresh = Incident(before.uid, before.watch, check, since, scan.now, share | spots, before.title)
        spots = frozenset()
        incident = scan.describe(replace(fresh, severity=before.severity, episode=before.episode + 1))
        event = Event(Kind.RETURNED, return_text(incident))
        steps.append(Step(replace(incident, peak=incident.severity), (event,), confirmed=True))
    return steps


def return_text(incident: Incident) -> str:
    return f"It is back: {incident.title}"
