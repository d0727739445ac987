"""The diff of two nights, and the result of a bisection. Without `full`, a diff fits one screen."""

import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING, NamedTuple

from checks.changes import wording
from checks.changes.diff import Diff
from checks.model.members import FileChanges
from checks.model.wording import count, listing
from monitor.cli.logs import safe
from monitor.cli.output.terminal import paint
from monitor.diff import NightDiff
from monitor.text import code_block, code_span

if TYPE_CHECKING:
    from monitor.bisect import Bisection

SCREEN = 36  # lines of all sections together, with their headings


class DiffSection(NamedTuple):
    heading: str
    lines: Sequence[str]  # most telling first
    hidden: int = 0


def _sections(diff: Diff, full: bool) -> list[DiffSection]:
    margin = max((len(change.name) for change in diff.packages), default=0) + 2
    sizes = {size.package: f"  ({wording.describe_size(size)})" for size in wording.notable_sizes(diff)}
    packages = [
        change.name.ljust(margin) + wording.describe_versions(change) + sizes.get(change.name, "")
        for change in diff.packages
    ]
    requirements = diff.requirements if full else wording.notable_requirements(diff)
    commits = [f"{found.package}  {found.url or wording.short_range(found)}" for found in diff.commits]
    sections = [
        DiffSection("Packages", packages),
        DiffSection("Requirements", list(map(wording.describe_requirement, requirements))),
        DiffSection("Commits", commits),
        DiffSection("GPU code", list(wording.describe_gpu_code(diff))),
        DiffSection("Imported symbols", list(_symbol_lines(diff))),
        DiffSection("Files", list(_file_lines(diff))),
        DiffSection("Not compared", [skip.reason for skip in diff.skipped]),
    ]
    sections = [section for section in sections if section.lines]
    return sections if full else _shortened(sections)


def _shortened(sections: Sequence[DiffSection]) -> list[DiffSection]:
    """Deal the screen's lines out in turn, two at a time to the first section, until each has all that it needs."""
    shares, room = [0] * len(sections), SCREEN - 2 * len(sections)
    for position in [0, *range(len(sections))] * room if sections else ():
        if sum(shares) < room and shares[position] < len(sections[position].lines):
            shares[position] += 1
    return [
        DiffSection(heading, lines[: share - 1], len(lines) - share + 1)
        if len(lines) > share
        else DiffSection(heading, lines)
        for (heading, lines, _), share in zip(sections, shares, strict=True)
    ]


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


def _title(found: NightDiff) -> str:
    return f"{found.watch}, {found.cell.name}: {found.old} → {found.new}"


def _lines(section: DiffSection) -> list[str]:
    more = [f"… and {section.hidden} more; --full prints them"] if section.hidden else []
    return [*(safe(line).replace("\n", " ") for line in section.lines), *more]


def diff_text(found: NightDiff, full: bool) -> Iterator[str]:
    yield paint(_title(found), bold=True)
    sections = _sections(found.diff, full)
    for section in sections:
        yield from ("", paint(section.heading, bold=True))
        for line in _lines(section):
            yield "  " + paint(line, {"- ": "red", "+ ": "green"}.get(line[:2]))
    yield from () if sections else ("", "Both nights install the same files.")


def diff_markdown(found: NightDiff, full: bool) -> Iterator[str]:
    """Text from an index is only ever inside code. The links are those that the monitor put together."""
    parts = [f"## {code_span(_title(found))}"]
    for section in _sections(found.diff, full):
        body = "\n".join(_commit_links(found.diff)) if section.heading == "Commits" else code_block(_lines(section))
        parts += (f"### {section.heading}", body)
    yield "\n\n".join(parts if parts[1:] else [*parts, "Both nights install the same files."])


def _commit_links(diff: Diff) -> Iterator[str]:
    for found in diff.commits:
        label = wording.short_range(found)
        is_plain = found.url and re.fullmatch(r"[\w:/.%~+-]+", found.url, re.ASCII)
        yield f"- {code_span(found.package)} " + (f"[{label}]({safe(found.url or '')})" if is_plain else label)


def _verdict(found: "Bisection") -> Iterator[str]:
    yield from map(safe, wording.describe_regression(found.regression))
    yield f"The command ran {count(found.runs, 'time')}."


def bisection_text(found: "Bisection", full: bool) -> Iterator[str]:
    yield from _verdict(found)
    yield ""
    yield from diff_text(found.diff, full)


def bisection_markdown(found: "Bisection", full: bool) -> Iterator[str]:
    yield from (f"## First bad night: {found.diff.new}", "", code_block(list(_verdict(found))), "")
    yield from diff_markdown(found.diff, full)
