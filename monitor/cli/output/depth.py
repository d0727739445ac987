"""What was checked, and what was not, in words."""

import logging
import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from checks.model.cell import Verdict
from checks.model.finding import Level, Skip
from checks.model.report import WatchReport
from checks.model.wording import count, listing

LONGEST_REASON = 110


def is_metadata_only(report: WatchReport) -> bool:
    return report.levels == {Level.METADATA}


def depth_of_scan(report: WatchReport) -> str:
    """Say in how many cells each level ran."""
    cells = [cell for cell in report.cells if cell.verdict is not Verdict.RETIRED]
    ran = Counter(level for cell in cells for level in cell.checked)
    if ran and is_metadata_only(report):
        return "Checked: metadata only. A cell that installs may still fail to import; --inspect reads its files."
    parts = (level + f" in {count(ran[level], 'cell')}" * (ran[level] < len(cells)) for level in Level.in_order(ran))
    return f"Checked: {listing(parts) or 'nothing'}."


def skips_of_scan(report: WatchReport) -> Iterator[str]:
    """Leave out what a cell's verdict explains already, unless all is asked for."""
    cells = [cell for cell in report.cells if _is_verbose() or cell.gets]
    skips = Counter(skip for cell in cells for skip in cell.skipped)
    never_ran = {skip for cell in cells for skip in cell.skipped if skip.level not in cell.checked}
    ordered = sorted(skips, key=lambda skip: (skip not in never_ran, -skips[skip]))
    return _not_checked({skip: f", {count(skips[skip], 'cell')}" for skip in ordered})


def skips_of_inspection(skips: Sequence[Skip]) -> Iterator[str]:
    return _not_checked(dict.fromkeys(skips, ""))


def _is_verbose() -> bool:
    return logging.getLogger("monitor").isEnabledFor(logging.DEBUG)


def _not_checked(skips: Mapping[Skip, str]) -> Iterator[str]:
    """Yield one line, with the first skip and the number of doubts; or a line for each. `skips` tells where each is."""
    if _is_verbose():
        for skip, where in skips.items():
            names = f": {', '.join(skip.doubts)}" if skip.doubts else ""
            yield f"Not checked ({skip.level}{where}): {skip.reason}{names}"
        return
    left_out = [skip for skip in skips if not skip.doubts]
    doubts = {name for skip in skips for name in skip.doubts}
    parts, has_more = [], bool(doubts or left_out[1:])
    for skip in left_out[:1]:
        reason = textwrap.shorten(skip.reason, LONGEST_REASON, placeholder=" …", break_on_hyphens=False)
        parts.append(f"{reason} ({skip.level}{skips[skip]})")
        has_more |= len(skip.reason) > LONGEST_REASON
    parts += [f"{count(len(left_out) - 1, 'other thing')}"] if left_out[1:] else []
    parts += [f"{count(len(doubts), 'name')} that only --smoke can confirm"] if doubts else []
    if parts:
        yield f"Not checked: {'; '.join(parts)}." + (" -v lists all." if has_more else "")
