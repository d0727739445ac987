"""What one report says about incidents: where a cause is present, where it cannot tell, and the evidence."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from datetime import date, timedelta
from functools import cached_property

from checks.context.check import Trait
from checks.engine.registry import has_trait
from checks.model.cell import Verdict, as_globs
from checks.model.finding import Finding, FindingPart
from checks.model.policy import Mute
from checks.model.report import CellReport, EndReason, Offer, WatchReport
from checks.model.status import CellStatus, Health, cell_statuses, covering_mutes, mute_finding
from checks.model.wording import count, listing
from monitor.incident import AffectedCell, AlertKey, Incident
from monitor.receivers.wording import clip, place, title

_UNSETTLED = (Verdict.UNKNOWN, Verdict.PENDING)


def keys_of(finding: Finding) -> frozenset[AlertKey]:
    return frozenset(AlertKey(finding.package or "", cell) for cell in (*finding.cells, *finding.gaps) or ("",))


def cells_of(keys: Iterable[AlertKey]) -> set[str]:
    """Name the cells among some keys, less the gaps."""
    return {key.cell for key in keys if key.cell and "*" not in key.cell}


def _own_parts(finding: Finding, cells: set[str]) -> list[FindingPart]:
    """Cut a finding's parts down to these cells and gaps, in the finding's order."""
    parts = (part._replace(cells=tuple(cell for cell in part.cells if cell in cells)) for part in finding.parts)
    return [part for part in parts if part.cells]


class ScanResult:
    """`present` and `muted` give keys by check. `mutes` are for findings that they cover only in part."""

    def __init__(self, report: WatchReport, mutes: Sequence[Mute] = ()) -> None:
        self.report, self.now, self._mutes = report, report.scanned_at, mutes
        self.present: dict[str, set[AlertKey]] = defaultdict(set)
        self.muted: dict[str, set[AlertKey]] = defaultdict(set)
        self._findings = [finding for finding in report.findings if self._counts(finding)]
        for finding in self._findings:
            covered = covering_mutes(report.name, finding, mutes, self.now.date())
            for key in keys_of(finding):
                is_muted = finding.muted is not None or key.cell in covered
                (self.muted if is_muted else self.present)[finding.check].add(key)

    def _counts(self, finding: Finding) -> bool:
        cells = self.cells(finding.cells)
        settled = any(cell.verdict not in _UNSETTLED for cell in cells)
        return settled or not cells or bool(finding.gaps) or has_trait(finding.check, Trait.OUTAGE)

    def cells(self, names: Iterable[str]) -> list[CellReport]:
        return [self.report.by_name[name] for name in names if name in self.report.by_name]

    @cached_property
    def statuses(self) -> dict[str, CellStatus]:
        return cell_statuses(self.report)

    def is_good_in(self, incident: Incident) -> bool:
        """Tell whether all of an incident's cells are good. An outage ends with any answer."""
        statuses = map(self.statuses.get, cells_of(incident.keys))
        return has_trait(incident.check, Trait.OUTAGE) or all(status and status.is_good for status in statuses)

    def undecided(self, check: str, keys: Iterable[AlertKey]) -> bool:
        """Tell whether the check did not run there. Gaps and unknown cell names need a scan that read every listing."""
        names = {key.cell for key in keys}
        known = names & self.report.by_name.keys()
        in_known = bool(known) and self.report.undecided(check, known)
        return in_known or (known != names and self.report.undecided(check, ()))

    def end_reason(self, incident: Incident) -> EndReason:
        """Say why an incident's cause is absent, unless that is `undecided`."""
        return self.report.end_reason(incident.level, cells_of(incident.keys))

    def scope(self, keys: Collection[AlertKey]) -> str:
        """Name cells as in `12 cells (cu126/*/*)`; empty for a finding that names none."""
        cells = cells_of(keys)
        return f"{count(len(cells), 'cell')} ({self._globs(keys, 4)})" if len(cells) > 1 else self._globs(keys, 4)

    def closing_sentences(self, incident: Incident) -> Iterable[str]:
        """Say why an incident has ended. It reads "Recovered" only if the check passed and all its cells are good."""

        def within(names: Iterable[str]) -> str:
            scope = self.scope([AlertKey("", name) for name in names])
            return scope and f" in {scope}"

        cells: dict[Health, set[str]] = {health: set() for health in Health}
        for name in cells_of(incident.keys):
            cells[self.statuses[name].health if name in self.statuses else Health.RETIRED].add(name)
        if incident.end_reason is EndReason.UNCHECKED:
            judged = cells_of(incident.keys) - cells[Health.RETIRED]
            yield f"Closed: the watch no longer checks {incident.level}{within(judged)}. The fault may still be there."
        elif incident.episode.has_recovered and has_trait(incident.check, Trait.OUTAGE):
            yield "Recovered: the sources answer again."
        elif incident.episode.has_recovered:
            yield f"Recovered: {incident.check} is no longer found{within(key.cell for key in incident.keys)}."
        else:
            yield f"Closed: {incident.check} is no longer reported."
            if bad := cells[Health.BAD]:
                errors = {error.key: error for name in sorted(bad) for error in self.statuses[name].held_back_by}
                causes = [f"{clip(error.summary, 200).rstrip('.')} ({error.check})" for error in errors.values()]
                yield f"The install is still bad{within(bad)}{f': {listing(causes, 3)}' if causes else ''}."
            if waiting := cells[Health.UNKNOWN]:
                yield f"Other checks have yet to pass{within(waiting)}."
            if retired := cells[Health.RETIRED]:
                yield f"Nothing is judged any more{within(retired)}: retired, or no longer watched."
            if good := cells[Health.GOOD]:
                yield f"The install is good{within(good)}."

    def _recommended(self, cell: str) -> Offer | None:
        return self.statuses[cell].recommended if cell in self.statuses else None

    def _globs(self, keys: Iterable[AlertKey], most: int) -> str:
        names = {key.cell for key in keys} - {""}
        cells = {name for name in names if "*" not in name}
        return listing(map(place, [*as_globs(cells, self.report.by_name), *sorted(names - cells)]), most)

    def describe(self, incident: Incident) -> Incident:
        """Give an incident this scan's evidence. What the scan could not judge keeps its earlier evidence."""
        own = [found for found in self._findings if found.check == incident.check and keys_of(found) & incident.keys]
        findings = [self._own_part(found, incident) for found in own]
        unjudged = {key.package for key in incident.keys} - {finding.package or "" for finding in own}
        findings += [finding for finding in incident.findings if (finding.package or "") in unjudged]
        if not findings:
            return incident
        unmuted = [finding for finding in findings if finding.muted is None] or findings
        first_night = min((finding.since for finding in findings if finding.since), default=None)
        return replace(
            incident,
            title=title(unmuted, self._globs(incident.keys, 3)),
            severity=max((finding.severity for finding in unmuted), key=lambda severity: severity.rank),
            level=unmuted[0].level,
            first_night=first_night,
            findings=tuple(findings),
            cells=self._affected(findings, incident.cells),
        )

    def _own_part(self, finding: Finding, incident: Incident) -> Finding:
        """Cut a finding down to one incident's cells, with their own words, first night and workaround."""
        mine = {key.cell for key in keys_of(finding) & incident.keys}
        is_whole, parts = keys_of(finding) <= incident.keys, _own_parts(finding, mine)
        since = self._first_night(finding, incident, mine, is_whole)
        may_be_earlier = finding.since_or_earlier and bool(since and finding.since and since <= finding.since)
        finding = replace(finding, since=since, since_or_earlier=may_be_earlier, parts=tuple(parts))
        if is_whole:
            return finding
        finding = replace(
            finding,
            summary=parts[0].headline if parts else finding.summary,
            cells=tuple(cell for cell in finding.cells if cell in mine),
            gaps=tuple(gap for gap in finding.gaps if gap in mine),
        )
        if finding.workaround_cell not in mine:  # then its commits, too, are those since another cell's last good build
            offer = next(filter(None, map(self._recommended, finding.cells)), None)
            command, cell = (offer.command, offer.cell.name) if offer else (None, None)
            finding = replace(finding, workaround=command, workaround_cell=cell, links=())
        if finding.muted is None:
            return mute_finding(self.report.name, finding, self._mutes, self.now.date())
        return finding

    def _first_night(self, finding: Finding, incident: Incident, cells: set[str], is_whole: bool) -> date | None:
        """Date the fault in one incident's cells. The finding's night may be that of others, even recovered ones."""
        earlier = next((known for known in incident.findings if known.package == finding.package), None)
        if earlier and earlier.since_or_earlier and is_whole:  # builds that were read since may tell more
            return min(filter(None, (earlier.since, finding.since)), default=None)
        if known := earlier.since if earlier else incident.first_night:
            return known
        nights = [part.since for part in _own_parts(finding, cells) if part.since]
        if not (nights or is_whole):
            good = (offer.night for offer in map(self._recommended, cells) if offer)
            nights = [incident.episode.started_at.date(), *(night + timedelta(days=1) for night in good if night)]
        return max(filter(None, (min(nights, default=None), finding.since)), default=None)

    def _affected(self, findings: list[Finding], earlier: Iterable[AffectedCell]) -> tuple[AffectedCell, ...]:
        affected = {cell.name: cell for cell in earlier}
        names = dict.fromkeys(cell for finding in findings for cell in finding.cells)
        examples = {finding.cells[0] for finding in findings if finding.cells}
        for cell in self.cells(names):
            name = cell.cell.name
            if cell.verdict not in _UNSETTLED or name not in affected:
                gets = {package: got.version for package, got in (cell.gets or {}).items()}
                good = offer.install if (offer := self._recommended(name)) else {}
                first = next(iter(cell.tracked or good), "")
                got, last_good = (f"{first} {install[first]}" if first in install else "" for install in (gets, good))
                command = cell.command if name in examples else ""
                affected[name] = AffectedCell(name, cell.verdict, got, last_good, command)
        return tuple(affected[name] for name in names if name in affected)
