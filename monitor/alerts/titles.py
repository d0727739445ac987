"""An incident's title: what is wrong and what users suffer, then its own cells and its first night."""

from collections.abc import Sequence

from checks.model.finding import Finding, FindingPart
from checks.model.wording import listing
from monitor.receivers.wording import clip
from monitor.text import printable

_LONGEST_CAUSE = 160  # so that GitHub has room for the cells and the night


def own_parts(finding: Finding, cells: set[str]) -> list[FindingPart]:
    """Cut a finding's parts down to these cells and gaps, in the finding's order."""
    parts = (part._replace(cells=tuple(cell for cell in part.cells if cell in cells)) for part in finding.parts)
    return [part for part in parts if part.cells]


def title(findings: Sequence[Finding], where: str) -> str:
    """Word the title of findings that are cut down to one incident. It names every package, as far as it can."""
    first = findings[0]
    others = [finding.package for finding in findings[1:] if finding.package]
    also = clip(f"; also {listing(others, 4)}", 100) if others else ""
    cause, room = (first.parts[0].headline if first.parts else first.summary).rstrip("."), _LONGEST_CAUSE - len(also)
    if first.package and first.package not in clip(cause, room):
        cause = f"{first.package}: {cause}"
    facts = [where] if where else []
    if starts := [(finding.since, not finding.since_or_earlier) for finding in findings if finding.since]:
        night, is_sure = min(starts)
        facts.append(f"since {night}" if is_sure else f"since {night} or earlier")
    return printable(clip(cause, room) + also + (f" ({', '.join(facts)})" if facts else ""))
