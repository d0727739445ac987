"""From what each cell found to one finding for each cause."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import date

from checks.engine import registry
from checks.engine.onset import OnsetFinder
from checks.matrix.context import WatchContext
from checks.model.cell import Cell, Verdict, matches_any
from checks.model.finding import UNREACHABLE, Finding, FindingPart, Severity
from checks.model.level import Level
from checks.model.report import CellReport
from checks.model.variant import parse_variant
from checks.model.wording import count

MOST_EVIDENCE = 16
MOST_MORE_EVIDENCE = 300
MOST_CAUSES = 20


def merge(found: Iterable[Finding], cells: Iterable[str]) -> list[Finding]:
    """Make one finding of each check and package, worst first. `cells` gives the order in which cells are named."""
    found = list(found)
    superseded = {
        (check, finding.package, cell)
        for finding in found
        for check in registry.CHECKS[finding.check].supersedes
        for cell in finding.cells
    }
    groups: dict[tuple[str, str | None], list[Finding]] = {}
    for finding in found:
        if not (finding.cells and all((*finding.key, cell) in superseded for cell in finding.cells)):
            groups.setdefault(finding.key, []).append(finding)
    position = {name: number for number, name in enumerate(cells)}
    return sorted((_as_one(group, position) for group in groups.values()), key=_precedence)


def findings_of_watch(
    watch: WatchContext, found: Iterable[Finding], cells: Mapping[str, CellReport], onsets: OnsetFinder
) -> list[Finding]:
    """Merge a scan's findings, and give each its start, a workaround and the address of its docs."""
    working = [cell for cell in cells.values() if cell.last_good and cell.verdict is not Verdict.RETIRED]
    findings = []
    for finding in merge(found, cells):
        affected = [cells[name] for name in finding.cells]
        onset, docs = onsets.of(finding), watch.policy.docs and f"{watch.policy.docs}#{finding.check}"
        finding = replace(finding, since=onset.night, since_or_earlier=onset.or_earlier, docs=docs)
        findings.append(finding if finding.workaround else _with_workaround(finding, affected, working))
    return findings


def _precedence(finding: Finding) -> tuple[object, ...]:
    """What stops an install comes before what is wrong inside it, and a wide fault before a narrow one."""
    depth = list(Level).index(finding.level)
    return -finding.severity.rank, depth, -len(finding.cells), finding.check, finding.package or ""


def _as_one(group: Sequence[Finding], position: Mapping[str, int]) -> Finding:
    weight = Counter[str]()
    for finding in group:
        weight[finding.summary] += len(finding.cells)
    first, *others = sorted(group, key=lambda finding: (-finding.severity.rank, -weight[finding.summary]))
    # The first finding's lines may be a traceback, so they stay whole and in order.
    seen, more = set(first.evidence), []
    for summary, evidence in dict.fromkeys((finding.summary, finding.evidence) for finding in others):
        for line in evidence if summary == first.summary else (f"Also: {summary}", *evidence):
            if line not in seen:
                seen.add(line)
                more.append(line)
    shown, hidden = _varied(first.evidence, more)
    # A cell in which the fault is only a note is not named by the error of the others.
    named = (finding for finding in group if finding.severity is not Severity.INFO or first.severity is Severity.INFO)
    earliest = min(group, key=lambda finding: (finding.since or date.max, not finding.since_or_earlier))
    return replace(
        first,
        evidence=(*shown, f"… and {count(len(hidden), 'more line')} like these") if hidden else tuple(shown),
        more_evidence=tuple(hidden[:MOST_MORE_EVIDENCE]),
        causes=tuple(dict.fromkeys(cause for finding in (first, *others) for cause in finding.causes))[:MOST_CAUSES],
        since=earliest.since,
        since_or_earlier=earliest.since_or_earlier,
        cells=tuple(sorted({cell for finding in named for cell in finding.cells}, key=position.__getitem__)),
        gaps=tuple(dict.fromkeys(gap for finding in group for gap in finding.gaps)),
        parts=_parts([first, *others]) if len(weight) > 1 or first.parts else (),
    )


def _parts(group: Sequence[Finding]) -> tuple[FindingPart, ...]:
    """Keep the words and the first night of each set of cells, which merging would lose."""
    cells: dict[tuple[str, date | None], list[str]] = {}
    for finding in group:
        for part in finding.parts or [FindingPart(finding.summary, (*finding.cells, *finding.gaps), finding.since)]:
            cells.setdefault((part.headline, part.since), []).extend(part.cells)
    return tuple(FindingPart(headline, tuple(names), since) for (headline, since), names in cells.items())


def _varied(first: Sequence[str], more: Sequence[str]) -> tuple[list[str], list[str]]:
    """Split lines into those shown and those left out. Many cells say the same of different files; two of each do."""

    def sort_of(line: str) -> str:
        marks = (".whl", ".conda", ".tar.", "://")
        return " ".join(word for word in line.split() if not any(mark in word for mark in marks))

    shown, hidden = list(first), []
    sorts = Counter(map(sort_of, first))
    for line in more:
        if len(shown) < MOST_EVIDENCE and sorts[sort := sort_of(line)] < 2:
            sorts[sort] += 1
            shown.append(line)
        else:
            hidden.append(line)
    return shown, hidden


def _with_workaround(finding: Finding, affected: Sequence[CellReport], working: Sequence[CellReport]) -> Finding:
    """Offer the last good build of an affected cell; failing that, of the most similar cell that has one."""
    if offer := next((cell.last_good for cell in affected if cell.last_good), None):
        if finding.severity is not Severity.ERROR:  # it holds no build back, so that one may have it too
            return finding
        return replace(finding, workaround=offer.command, workaround_cell=offer.cell.name)
    places = [report.cell for report in affected[:1]] or [Cell.parse(gap) for gap in finding.gaps]
    if finding.check == UNREACHABLE or not places:
        return finding
    wanted, variant = places[0], parse_variant(places[0].variant)

    def likeness(other: CellReport) -> tuple[object, ...]:
        theirs = parse_variant(other.cell.variant)
        older = theirs.version <= variant.version  # an older toolkit runs on the driver that the user has
        same_python = other.cell.python == wanted.python
        return theirs.family == variant.family, same_python, theirs.family == "cpu", older, theirs.version

    usable = (report for report in working if matches_any(report.cell.platform, [wanted.platform]))
    if (best := max(usable, key=likeness, default=None)) and best.last_good:
        command = (
            f"{best.last_good.command}  # {best.cell.variant} on Python {best.cell.python}, the nearest that works"
        )
        return replace(finding, workaround=command, workaround_cell=best.cell.name)
    if affected and finding.check in ("unresolvable-pin", "pin-conflict"):
        command = f"{affected[0].command} --no-deps  # no listed build resolves: add its dependencies yourself"
        return replace(finding, workaround=command, workaround_cell=affected[0].cell.name)
    return finding
