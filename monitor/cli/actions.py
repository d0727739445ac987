"""What `action.yml` needs beside the command: a plan before it, and the job's summary and annotations from it.

They pass through files in a folder that the action names, so that the log can be kept from acting on outside text.
"""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date
from pathlib import Path

from checks.model.finding import Finding, Severity
from checks.model.plain import digest_of
from checks.model.report import WatchReport
from monitor.cli.terminal import tell
from monitor.config.load import config_or_defaults
from monitor.config.settings import Config
from monitor.errors import MonitorError
from monitor.fetch.cache import Cache
from monitor.project.reading import project_folder

FOLDER_VARIABLE, CONFIG_VARIABLE = "MONITOR_FILES", "MONITOR_CONFIG"
LONGEST_SUMMARY = 1 << 20  # bytes; GitHub shows nothing of a longer one
_LEVELS = {Severity.ERROR: "error", Severity.WARNING: "warning", Severity.INFO: "notice"}


def tell_runner(reports: Sequence[WatchReport], markdown: Iterable[str]) -> None:
    """Write the summary, from its paragraphs, and the annotations."""
    if not (folder := os.environ.get(FOLDER_VARIABLE)):
        return
    summary = "\n\n".join(markdown).encode()
    too_long = b"The report is too long for a summary. It is in the log."
    if reports:
        Path(folder, "summary.md").write_bytes((summary if len(summary) < LONGEST_SUMMARY else too_long) + b"\n")
    watches = [watch for watch in _config().watch if watch.name in {report.name for report in reports}]
    projects = {watch.name: project_folder(watch.project, watch.kind) for watch in watches if watch.project}
    findings = ((report.name, finding) for report in reports for finding in report.findings if finding.muted is None)
    lines = (line for name, finding in findings for line in _annotation(finding, projects.get(name)))
    Path(folder, "annotations").write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def open_pull_request(pins: Mapping[Path, date], body: str) -> None:
    """Propose the pin files. A failure also fails the action's job, which a finding does not."""
    from monitor.branch.pull_request import propose

    try:
        tell(propose(pins, body))
    except MonitorError:
        if folder := os.environ.get(FOLDER_VARIABLE):
            Path(folder, "failed").touch()
        raise


def _annotation(finding: Finding, project: Path | None) -> Iterator[str]:
    """Mark the finding's line, if its file is in the checkout: the watched project's, or the publisher's source."""
    if not ((place := finding.place) and place.file and place.line):
        return
    top = Path.cwd().resolve()
    folders = [project] if project and place.in_project else [top, top / "src"]
    for path in ((folder / place.file).resolve() for folder in folders):
        if path.is_relative_to(top) and path.is_file():
            file = _escaped(path.relative_to(top).as_posix(), ":,")
            message = _escaped("\n".join(filter(None, [finding.summary, finding.fix])))
            yield f"::{_LEVELS[finding.severity]} file={file},line={place.line},title={finding.check}::{message}"
            return


def _escaped(text: str, also: str = "") -> str:
    return "".join(f"%{ord(letter):02X}" if letter in f"%\r\n{also}" else letter for letter in text)


def _config() -> Config:
    """`gate --preset` and a scan of a name need no file."""
    path = Path(os.environ[CONFIG_VARIABLE])
    return config_or_defaults(path if path.exists() else None)


def outputs() -> Iterator[str]:
    """Yield a step's outputs. Actions' caches are immutable, so a cache is saved under a digest of what it holds."""
    config = _config()
    entries = Cache(config.cache).path("").parent  # not the packages of smoke tests, which take gigabytes
    names = sorted(entry.name for entry in entries.iterdir())
    yield f"cache={entries}"
    yield f"contents={digest_of(names, 20)}"
    yield f"smoke={str(config.sandbox != 'none' and any(watch.smoke for watch in config.watch)).lower()}"


if __name__ == "__main__":
    try:
        print("\n".join(outputs()))
    except MonitorError as error:
        sys.exit(f"error: {error}")
