"""The diff of two nights, and the result of a bisection. Without `full`, a diff fits one screen."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING

from checks.changes import wording
from checks.changes.diff import Diff
from checks.model.members import FileChanges
from checks.model.wording import count, listing
from monitor.cli.terminal import Format, paint, safe
from monitor.diff import NightDiff
from monitor.text import code_block, code_span

if TYPE_CHECKING:
    from monitor.bisect import Bisection

SCREEN = 36  # lines of all sections together, with their headings


def _sections(diff: Diff, full: bool) -> dict[str, list[str]]:
    """Give the lines under each heading, most telling first."""
    margin = max((len(change.name) for change in diff.packages), default=0) + 2
    sizes = {size.package: f"  ({wording.describe_size(size)})" for size in wording.notable_sizes(diff)}
    packages = [
        change.name.ljust(margin) + wording.describe_versions(change) + sizes.get(change.name, "")
        for change in diff.packages
    ]
    requirements = diff.requirements if full else wording.notable_requirements(diff)
    sections: dict[str, Iterable[str]] = {
        "Packages": packages,
        "Requirements": map(wording.describe_requirement, requirements),
        "Commits": (f"{found.package}  {found.url or wording.short_range(found)}" for found in diff.commits),
        "GPU code": wording.describe_gpu_code(diff),
        "Imported symbols": _symbol_lines(diff),
        "Files": _file_lines(diff),
        "Not compared": (skip.reason for skip in diff.skipped),
    }
    filled = {heading: lines for heading, section in sections.items() if (lines := list(section))}
    return {
        heading: [safe(line).replace("\n", " ") for line in lines]
        for heading, lines in (filled if full or not filled else _shortened(filled)).items()
    }


def _shortened(sections: dict[str, list[str]]) -> dict[str, list[str]]:
    """Deal the screen's lines out in turn, two at a time to the first section, until each has all that it needs."""
    shares, room = Counter[str](), SCREEN - 2 * len(sections)
    for heading in [next(iter(sections)), *sections] * room:
        if shares.total() < room and shares[heading] < len(sections[heading]):
            shares[heading] += 1
    for heading, share in shares.items():
        if (hidden := len(sections[heading]) - share + 1) > 1:
            sections[heading][share - 1 :] = [f"… and {hidden} more; --full prints them"]
    return sections


def _file_lines(diff: Diff) -> Iterator[str]:
    """Yield the files of the tracked packages, then those of the others."""
    tracked = {change.name for change in diff.packages if change.tracked}
    yield from _files_of([files for files in diff.files if files.package in tracked])
    yield from _files_of([files for files in diff.files if files.package not in tracked and any(files[1:])])


def _files_of(packages: Sequence[FileChanges]) -> Iterator[str]:
    """Yield each package's counts, then the removed, added and changed files: Python first, and C headers last."""
    for files in packages:
        kinds = ((files.removed, "removed"), (files.added, "added"), (files.changed, "changed"))
        yield f"{files.package}: " + (", ".join(f"{len(paths)} {verb}" for paths, verb in kinds if paths) or "the same")
    paths = [
        (wording.file_order(path)[0], kind, wording.file_order(path), f"{mark} {path}")
        for files in packages
        for kind, (mark, group) in enumerate([("-", files.removed), ("+", files.added), ("~", files.changed)])
        for path in group
    ]
    yield from (line for *_, line in sorted(paths))


def _symbol_lines(diff: Diff) -> Iterator[str]:
    """Yield each library's counts, then the symbols of all libraries in turn, new ones first."""
    for change in diff.symbols:
        parts = [f"now needs {listing(change.needs_added)}"] if change.needs_added else []
        parts += [f"no longer needs {listing(change.needs_removed)}"] if change.needs_removed else []
        parts += [f"{count(len(change.added), 'symbol')} added"] if change.added else []
        parts += [f"{count(len(change.removed), 'symbol')} removed"] if change.removed else []
        yield f"{change.library}: {', '.join(parts)}"
    for mark, field in (("+", "added"), ("-", "removed")):
        groups = (
            [f"{mark} {symbol} ({change.library.rpartition('/')[2]})" for symbol in getattr(change, field)]
            for change in diff.symbols
        )
        yield from (line for row in zip_longest(*groups) for line in row if line)


def diff_lines(found: NightDiff, format: Format, full: bool) -> Iterator[str]:
    """In Markdown, text from an index is only ever inside code. The links are those that the monitor put together."""
    title, sections = f"{found.watch}, {found.cell.name}: {found.old} → {found.new}", _sections(found.diff, full)
    yield paint(title, bold=True) if format == "text" else f"## {code_span(title)}"
    for heading, lines in sections.items():
        if format == "text":
            yield from ("", paint(heading, bold=True))
            yield from ("  " + paint(line, {"- ": "red", "+ ": "green"}.get(line[:2])) for line in lines)
        else:
            yield from ("", f"### {heading}", "")
            yield from _commit_links(found.diff) if heading == "Commits" else [code_block(lines)]
    yield from () if sections else ("", "Both nights install the same files.")


def _commit_links(diff: Diff) -> Iterator[str]:
    for found in diff.commits:
        label = wording.short_range(found)
        is_plain = found.url and re.fullmatch(r"[\w:/.%~+-]+", found.url, re.ASCII)
        yield f"- {code_span(found.package)} " + (f"[{label}]({safe(found.url or '')})" if is_plain else label)


def bisection_lines(found: "Bisection", format: Format, full: bool) -> Iterator[str]:
    runs = f"The command ran {count(found.runs, 'time')}."
    verdict = [*map(safe, wording.describe_regression(found.regression)), runs]
    yield from verdict if format == "text" else (f"## First bad night: {found.diff.new}", "", code_block(verdict))
    yield from ("", *diff_lines(found.diff, format, full))
