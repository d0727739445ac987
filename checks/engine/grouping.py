"""From what each cell found to one finding for each cause."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import date

from checks.engine import registry
from checks.model.finding import Finding, FindingPart, Level, Severity
from checks.model.groups import grouped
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
    kept = (one for one in found if not (one.cells and all((*one.key, cell) in superseded for cell in one.cells)))
    groups = grouped((finding.key, finding) for finding in kept)
    position = {name: number for number, name in enumerate(cells)}
    return sorted((_as_one(group, position) for group in groups.values()), key=_precedence)


def _precedence(finding: Finding) -> tuple[object, ...]:
    """The headline is the fault that breaks the most cells. Among equals, what stops an install comes first."""
    broken = len(finding.cells) if finding.breaks or finding.level is Level.METADATA else 0
    depth = list(Level).index(finding.level)
    return -finding.severity.rank, -broken, -len(finding.cells), depth, finding.check, finding.package or ""


def _fault(finding: Finding) -> object:
    """Identify a fault across variants, whose summaries name different builds."""
    return finding.causes[0]._replace(line=None) if finding.causes else finding.summary


def _as_one(group: Sequence[Finding], position: Mapping[str, int]) -> Finding:
    by_fault, weight = Counter[object](), Counter[str]()
    for finding in group:
        by_fault[_fault(finding)] += len(finding.cells)
        weight[finding.summary] += len(finding.cells)
    first, *others = sorted(group, key=lambda one: (-one.severity.rank, -by_fault[_fault(one)], -weight[one.summary]))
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
