"""What one report says about incidents: where a cause is present, where it cannot tell, and the evidence."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from datetime import date

from checks.model.cell import Verdict, as_globs
from checks.model.finding import UNREACHABLE, Finding
from checks.model.policy import Mute
from checks.model.report import CellReport, WatchReport
from checks.model.wording import count, listing
from monitor.alerts.model import CellFacts, Incident, Spot
from monitor.text import printable

_UNSETTLED = (Verdict.UNKNOWN, Verdict.PENDING)


def spots_of(finding: Finding) -> frozenset[Spot]:
    return frozenset(Spot(finding.package or "", cell) for cell in (*finding.cells, *finding.gaps) or ("",))


def muted_spots(watch: str, finding: Finding, mutes: Iterable[Mute], today: date) -> frozenset[Spot]:
    own = [mute for mute in mutes if mute.concerns(watch, finding, today)]
    return frozenset(spot for spot in spots_of(finding) if any(mute.covers(spot.cell or "*/*/*") for mute in own))


def is_muted(incident: Incident, mutes: Sequence[Mute], today: date) -> bool:
    """By the mutes as they are now, which no scan may have seen yet."""
    findings = incident.findings
    return bool(findings) and all(
        spots_of(each) == muted_spots(incident.watch, each, mutes, today) for each in findings
    )


class Reading:
    """`present` and `muted` give spots by check. `mutes` are for findings that they cover only in part."""

    def __init__(self, report: WatchReport, mutes: Sequence[Mute] = ()) -> None:
        self.report, self.now = report, report.scanned_at
        self.present: dict[str, set[Spot]] = defaultdict(set)
        self.muted: dict[str, set[Spot]] = defaultdict(set)
        self._findings = [finding for finding in report.findings if self._counts(finding)]
        for finding in self._findings:
            spots = spots_of(finding)
            muted = muted_spots(report.name, finding, mutes, self.now.date()) if finding.muted is None else spots
            self.muted[finding.check] |= muted
            self.present[finding.check] |= spots - muted

    def _counts(self, finding: Finding) -> bool:
        cells = self._reports(finding.cells)
        settled = any(cell.verdict not in _UNSETTLED for cell in cells)
        return settled or not cells or bool(finding.gaps) or finding.check == UNREACHABLE

    def _reports(self, names: Iterable[str]) -> list[CellReport]:
        return [self.report.by_name[name] for name in names if name in self.report.by_name]

    def undecided(self, check: str, spots: Iterable[Spot]) -> bool:
        """Gaps, and cells that a new database has never seen, are judged only by a scan that read every listing."""
        names = {spot.cell for spot in spots}
        known = names & self.report.by_name.keys()
        return (bool(known) and self.report.undecided(check, known)) or (
            known != names and self.report.undecided(check, ())
        )

    def scope(self, spots: Collection[Spot]) -> str:
        """As in `12 cells (cu126/*/*)`; empty for a finding that names none."""
        names = {spot.cell for spot in spots} - {""}
        cells = {name for name in names if "*" not in name}
        globs = as_globs(cells, self.report.by_name) if cells else []
        where = listing([*globs, *sorted(names - cells)], 4)
        return f"{count(len(cells), 'cell')} ({where})" if len(cells) > 1 else where

    def describe(self, incident: Incident) -> Incident:
        """With this scan's evidence. What the scan could not judge keeps its earlier evidence."""
        earlier = {finding.package: finding for finding in incident.findings}
        own = [each for each in self._findings if each.check == incident.check and spots_of(each) & incident.spots]
        findings = [self._cut(each, incident.spots, earlier.get(each.package)) for each in own]
        unjudged = {spot.package for spot in incident.spots} - {each.package or "" for each in own}
        findings += [each for each in incident.findings if (each.package or "") in unjudged]
        if not findings:
            return incident
        loud = [each for each in findings if each.muted is None] or findings
        title = _title(loud)
        if any(not spots_of(each) <= incident.spots for each in own):  # the words are also about other cells
            title += f", in {self.scope(incident.spots)}"
        return replace(
            incident,
            title=printable(title),
            severity=max((each.severity for each in loud), key=lambda severity: severity.rank),
            findings=tuple(findings),
            cells=self._facts(findings, incident.cells),
        )

    def _cut(self, finding: Finding, spots: frozenset[Spot], earlier: Finding | None) -> Finding:
        """The part of a finding that is one incident's. Its date and workaround may be those of other cells."""
        if spots_of(finding) <= spots:
            return finding
        mine = {spot.cell for spot in spots_of(finding) & spots}
        cells = tuple(cell for cell in finding.cells if cell in mine)
        return replace(
            finding,
            cells=cells,
            gaps=tuple(gap for gap in finding.gaps if gap in mine),
            since=earlier.since if earlier else None,
            workaround=next((cell.last_good.command for cell in self._reports(cells) if cell.last_good), None),
        )

    def _facts(self, findings: list[Finding], earlier: Iterable[CellFacts]) -> tuple[CellFacts, ...]:
        facts = {each.name: each for each in earlier}
        names = dict.fromkeys(cell for finding in findings for cell in finding.cells)
        examples = {finding.cells[0] for finding in findings if finding.cells}
        for cell in self._reports(names):
            name = cell.cell.name
            if cell.verdict not in _UNSETTLED or name not in facts:
                gets = {package: got.version for package, got in (cell.gets or {}).items()}
                good = cell.last_good.install if cell.last_good else {}
                first = next(iter(cell.tracked or good), "")
                got, last_good = (f"{first} {each[first]}" if first in each else "" for each in (gets, good))
                facts[name] = CellFacts(name, cell.verdict, got, last_good, cell.command if name in examples else "")
        return tuple(facts[name] for name in names if name in facts)

    def ending(self, incident: Incident) -> str:
        """The closing note. A finding also ends when its cells are retired, or when another cause takes over."""
        names = {spot.cell for spot in incident.spots}
        cells = self._reports(names)
        bad = {each.cell.name for each in cells if each.verdict.is_bad}
        judged = {each.cell.name for each in cells if each.verdict is not Verdict.RETIRED}
        retired = {name for name in names if name and "*" not in name} - judged
        if incident.check == UNREACHABLE:
            return "Recovered: the sources answer again."
        if not (bad or retired):
            return f"Recovered: {incident.check} is no longer found{self._within(names)}."
        parts = [f"Closed: {incident.check} is no longer reported."]
        if bad:
            causes = dict.fromkeys(each.check for each in self.report.findings if bad.intersection(each.cells))
            reason = f": see {listing(causes)}" if causes else ""
            parts.append(f"The install is still wrong{self._within(bad)}{reason}.")
        if retired:
            parts.append(f"Nothing is judged any more{self._within(retired)}: retired, or no longer watched.")
        if good := judged - bad:
            parts.append(f"The install is good{self._within(good)}.")
        return " ".join(parts)

    def _within(self, names: Iterable[str]) -> str:
        scope = self.scope([Spot("", name) for name in names])
        return scope and f" in {scope}"


def _title(findings: list[Finding]) -> str:
    """The cause, with every package named as far as a title can."""
    first, *others = findings
    packages = list(dict.fromkeys(each.package for each in findings if each.package))
    if others and len(packages) > 1:
        return f"{first.check}: {listing(packages, 5)}"
    return first.summary if (first.package or "") in first.summary[:150] else f"{first.package}: {first.summary}"
