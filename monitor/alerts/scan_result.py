"""What one report says about incidents: where a cause is present, where it cannot tell, and the evidence."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from datetime import date, timedelta

from checks.engine.muting import covering_mutes, mute_finding
from checks.model.cell import Verdict, as_globs
from checks.model.finding import UNREACHABLE, Finding
from checks.model.policy import Mute
from checks.model.report import CellReport, EndReason, WatchReport
from checks.model.wording import count, listing
from monitor.incident import AffectedCell, AlertKey, Incident
from monitor.receivers.wording import clip
from monitor.text import printable

_UNSETTLED = (Verdict.UNKNOWN, Verdict.PENDING)
_LONGEST_CAUSE = 140  # so that GitHub has room for the cells and the night


def keys_of(finding: Finding) -> frozenset[AlertKey]:
    return frozenset(AlertKey(finding.package or "", cell) for cell in (*finding.cells, *finding.gaps) or ("",))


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
        return settled or not cells or bool(finding.gaps) or finding.check == UNREACHABLE

    def cells(self, names: Iterable[str]) -> list[CellReport]:
        return [self.report.by_name[name] for name in names if name in self.report.by_name]

    def undecided(self, check: str, keys: Iterable[AlertKey]) -> bool:
        """Tell whether the check did not run there. Gaps and unknown cell names need a scan that read every listing."""
        names = {key.cell for key in keys}
        known = names & self.report.by_name.keys()
        return (bool(known) and self.report.undecided(check, known)) or (
            known != names and self.report.undecided(check, ())
        )

    def end_reason(self, incident: Incident) -> EndReason:
        """Say why an incident's cause is absent, unless that is `undecided`."""
        cells = [key.cell for key in incident.keys if key.cell and "*" not in key.cell]
        return self.report.end_reason(incident.level, cells)

    def scope(self, keys: Collection[AlertKey]) -> str:
        """Name cells as in `12 cells (cu126/*/*)`; empty for a finding that names none."""
        cells = {key.cell for key in keys if key.cell and "*" not in key.cell}
        return f"{count(len(cells), 'cell')} ({self._globs(keys, 4)})" if len(cells) > 1 else self._globs(keys, 4)

    def _globs(self, keys: Iterable[AlertKey], most: int) -> str:
        names = {key.cell for key in keys} - {""}
        cells = {name for name in names if "*" not in name}
        return listing([*(as_globs(cells, self.report.by_name) if cells else []), *sorted(names - cells)], most)

    def describe(self, incident: Incident) -> Incident:
        """Give an incident this scan's evidence. What the scan could not judge keeps its earlier evidence."""
        own = [found for found in self._findings if found.check == incident.check and keys_of(found) & incident.keys]
        earlier = {finding.package: finding.since for finding in incident.findings}
        findings = [self._own_part(found, incident, earlier.get(found.package, incident.first_night)) for found in own]
        unjudged = {key.package for key in incident.keys} - {finding.package or "" for finding in own}
        findings += [finding for finding in incident.findings if (finding.package or "") in unjudged]
        if not findings:
            return incident
        unmuted = [finding for finding in findings if finding.muted is None] or findings
        first_night = min((finding.since for finding in findings if finding.since), default=None)
        return replace(
            incident,
            title=printable(self._title(unmuted, incident.keys, first_night)),
            severity=max((finding.severity for finding in unmuted), key=lambda severity: severity.rank),
            level=unmuted[0].level,
            first_night=first_night,
            findings=tuple(findings),
            cells=self._affected(findings, incident.cells),
        )

    def _own_part(self, finding: Finding, incident: Incident, known_since: date | None) -> Finding:
        """Cut a finding down to one incident's cells, with their own first night and workaround."""
        if keys_of(finding) <= incident.keys:
            # The finding's night may be that of other cells, which have recovered since.
            since = max(filter(None, (known_since, finding.since)), default=None)
            return replace(finding, since=since, since_or_earlier=finding.since_or_earlier and since == finding.since)
        mine = {key.cell for key in keys_of(finding) & incident.keys}
        cells = self.cells(cell for cell in finding.cells if cell in mine)
        since = known_since or self._first_bad_night(finding, cells, incident)
        part = replace(
            finding,
            cells=tuple(cell for cell in finding.cells if cell in mine),
            gaps=tuple(gap for gap in finding.gaps if gap in mine),
            since=since,
            since_or_earlier=finding.since_or_earlier and since == finding.since,
        )
        if finding.workaround_cell not in mine:
            offer = next(filter(None, (cell.last_good for cell in cells)), None)
            command, cell = (offer.command, offer.cell.name) if offer else (None, None)
            part = replace(part, workaround=command, workaround_cell=cell, links=())
        return mute_finding(self.report.name, part, self._mutes, self.now.date()) if part.muted is None else part

    def _first_bad_night(self, finding: Finding, cells: list[CellReport], incident: Incident) -> date:
        """Return the night after the cells' last good one, and no later than the day on which the fault was seen."""
        good = [cell.last_good.night for cell in cells if cell.last_good and cell.last_good.night]
        night = min([incident.episode.started_at.date(), *(night + timedelta(days=1) for night in good)])
        return max(night, finding.since or night)

    def _title(self, findings: list[Finding], keys: frozenset[AlertKey], first_night: date | None) -> str:
        """Name the cause, with every package as far as a title can, then the incident's cells and first night."""
        first = findings[0]
        packages = list(dict.fromkeys(finding.package for finding in findings if finding.package))
        cause = f"{first.check}: {listing(packages, 5)}" if len(packages) > 1 else first.summary.rstrip(".")
        if len(packages) == 1 and packages[0] not in clip(cause, _LONGEST_CAUSE):
            cause = f"{packages[0]}: {cause}"
        is_vague = any(finding.since_or_earlier and finding.since == first_night for finding in findings)
        where = self._globs(keys, 3)
        facts = ["all cells" if where == "*/*/*" else where]
        if first_night:
            facts.append(f"since {first_night}{' or earlier' * is_vague}")
        return clip(cause, _LONGEST_CAUSE) + (f" ({', '.join(filter(None, facts))})" if any(facts) else "")

    def _affected(self, findings: list[Finding], earlier: Iterable[AffectedCell]) -> tuple[AffectedCell, ...]:
        affected = {cell.name: cell for cell in earlier}
        names = dict.fromkeys(cell for finding in findings for cell in finding.cells)
        examples = {finding.cells[0] for finding in findings if finding.cells}
        for cell in self.cells(names):
            name = cell.cell.name
            if cell.verdict not in _UNSETTLED or name not in affected:
                gets = {package: got.version for package, got in (cell.gets or {}).items()}
                good = cell.last_good.install if cell.last_good else {}
                first = next(iter(cell.tracked or good), "")
                got, last_good = (f"{first} {install[first]}" if first in install else "" for install in (gets, good))
                command = cell.command if name in examples else ""
                affected[name] = AffectedCell(name, cell.verdict, got, last_good, command)
        return tuple(affected[name] for name in names if name in affected)
