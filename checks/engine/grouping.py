"""From what each cell found to one finding for each cause."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import date

from checks.matrix.context import WatchContext
from checks.model.cell import Cell, Verdict, matches_any
from checks.model.evidence import Unknown
from checks.model.finding import CHECKS, UNREACHABLE, Finding, Severity
from checks.model.report import CellReport
from checks.model.variant import parse_variant
from checks.model.wording import count

MOST_EVIDENCE = 16

# A check -> the checks whose findings follow from it, in the same cell and for the same package.
_CONSEQUENCES = {"no-gpu-code": {"size-jump"}, "gpu-dropped": {"size-jump"}, "bad-metadata": {"metadata-divergence"}}


def merge(context: WatchContext, found: Iterable[Finding], cells: Mapping[str, CellReport]) -> list[Finding]:
    """One finding for each check and package, worst first, with its start, a workaround and any mute."""
    found = list(found)
    follows = {
        (check, each.package, cell)
        for each in found
        for check in _CONSEQUENCES.get(each.check, ())
        for cell in each.cells
    }
    groups: dict[tuple[str, str | None], list[Finding]] = {}
    for finding in found:
        if not (finding.cells and all((*finding.key, cell) in follows for cell in finding.cells)):
            groups.setdefault(finding.key, []).append(finding)
    merged = (_muted(context, _completed(context, _as_one(group, cells), cells)) for group in groups.values())
    return sorted(
        merged,
        key=lambda each: (each.muted is not None, -each.severity.rank, CHECKS.index(each.check), each.package or ""),
    )


def _as_one(group: Sequence[Finding], cells: Mapping[str, CellReport]) -> Finding:
    weight = Counter[str]()
    for finding in group:
        weight[finding.summary] += len(finding.cells)
    first, *others = sorted(group, key=lambda each: (-each.severity.rank, -weight[each.summary]))
    lines = [*first.evidence]
    for finding in others:
        lines += (
            finding.evidence if finding.summary == first.summary else (f"Also: {finding.summary}", *finding.evidence)
        )
    evidence = _varied(list(dict.fromkeys(lines)))
    named = {cell for finding in group for cell in finding.cells}
    return replace(
        first,
        evidence=tuple(evidence),
        since=min((each.since for each in group if each.since), default=None),
        cells=tuple(name for name in cells if name in named),
        gaps=tuple(dict.fromkeys(gap for finding in group for gap in finding.gaps)),
    )


def _varied(lines: list[str]) -> list[str]:
    """Many cells say the same of different files; two of each sort tell the story."""
    sorts = Counter[str]()
    kept = []
    for line in lines:
        words = line.split()
        sort = " ".join(word for word in words if not any(mark in word for mark in (".whl", ".conda", ".tar.", "://")))
        sorts[sort] += 1
        if sorts[sort] <= 2:
            kept.append(line)
    kept = kept[:MOST_EVIDENCE]
    return [*kept, f"… and {count(len(lines) - len(kept), 'more line')} like these"] if len(kept) < len(lines) else kept


def _completed(context: WatchContext, finding: Finding, cells: Mapping[str, CellReport]) -> Finding:
    affected = [cells[name] for name in finding.cells]
    since = context.memory.since.get(finding.key) or finding.since or _start(context, finding, affected)
    workaround = finding.workaround or _workaround(context, finding, affected, list(cells.values()))
    return replace(finding, since=since, workaround=workaround, docs=f"{context.policy.docs}#{finding.check}")


def _start(context: WatchContext, finding: Finding, affected: Sequence[CellReport]) -> date:
    """The first night after the last good one. A fault in every night began unseen, or since the last scan."""
    starts = []
    for each in affected if finding.severity is Severity.ERROR else ():
        good = each.last_good.night if each.last_good else None
        if good or context.memory.scanned_at is None:
            starts += sorted(night for night in each.nights if night > (good or date.min))[:1]
    return min([*starts, context.policy.today])


def _workaround(
    context: WatchContext, finding: Finding, affected: Sequence[CellReport], cells: Sequence[CellReport]
) -> str | None:
    """The last good build of an affected cell; failing that, of the most similar cell that has one."""
    if offer := next((each.last_good for each in affected if each.last_good), None):
        return offer.command
    places = [each.cell for each in affected] or [Cell.parse(gap) for gap in finding.gaps]
    if finding.check == UNREACHABLE or not places:
        return None
    wanted = places[0]

    def likeness(other: CellReport) -> tuple[object, ...]:
        mine, theirs = parse_variant(wanted.variant), parse_variant(other.cell.variant)
        older = theirs.version <= mine.version  # an older toolkit runs on the driver that the user has
        return (
            theirs.family == mine.family,
            other.cell.python == wanted.python,
            theirs.family == "cpu",
            older,
            theirs.version,
        )

    usable = [
        each
        for each in cells
        if each.last_good and each.verdict is not Verdict.RETIRED and matches_any(each.cell.platform, [wanted.platform])
    ]
    if (best := max(usable, key=likeness, default=None)) and best.last_good:
        return f"{best.last_good.command}  # {best.cell.variant} on Python {best.cell.python}, the nearest that works"
    if affected and finding.check in ("unresolvable-pin", "pin-conflict"):
        return f"{affected[0].command} --no-deps  # no listed build resolves: add its dependencies yourself"
    return None


def _muted(context: WatchContext, finding: Finding) -> Finding:
    """Muted only if mutes cover all of its cells: a fault that spreads beyond them is news."""
    policy = context.policy
    mutes = [mute for mute in policy.mutes if mute.concerns(policy.name, finding, policy.today)]
    places = (*finding.cells, *finding.gaps) or ("*/*/*",)
    covering = [next((mute for mute in mutes if mute.covers(place)), None) for place in places]
    if all(covering):
        return replace(
            finding, muted="; ".join(dict.fromkeys(mute.reason for mute in covering if mute and mute.reason))
        )
    if any(covering):
        rest = [place for place, mute in zip(places, covering, strict=True) if not mute and place in finding.cells]
        return replace(
            finding, evidence=(*finding.evidence, f"A mute covers some of these cells, but not {context.where(rest)}")
        )
    return finding


def unreachable(read_errors: Sequence[Unknown], cells: Sequence[Cell], gaps: Sequence[str]) -> Finding:
    answers = list(dict.fromkeys(map(str, read_errors)))
    more = f" (and {len(answers) - 1} more)" if answers[1:] else ""
    return Finding(
        UNREACHABLE,
        Severity.WARNING,
        None,
        f"Could not read {answers[0]}{more}",
        tuple(answers),
        "Check the host, and the watch's address and credentials. This says nothing about the builds.",
        cells=tuple(cell.name for cell in cells),
        gaps=tuple(gaps),
    )
