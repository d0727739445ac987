"""What `pin` prints: a scan's report, and where the pin stands."""

import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from checks.model.report import WatchReport, report_json
from monitor.cli.actions import tell_runner
from monitor.cli.logs import safe
from monitor.cli.options import Format
from monitor.cli.output.scans import as_markdown, as_text
from monitor.cli.output.terminal import paint, show, wrap
from monitor.text import code_block


class Pinned(NamedTuple):
    report: WatchReport
    moved: bool
    pruning: str | None
    output: Sequence[str]  # of a test that failed, where no finding shows it


def show_pins(pinned: Sequence[Pinned], format: Format) -> None:
    reports = [each.report for each in pinned]
    if format is Format.JSON:
        content = report_json(reports)
        for watch, each in zip(content["watches"], pinned, strict=True):
            watch["pin"] |= {"moved": each.moved, "pruning": each.pruning, "output": each.output}
        show([json.dumps(content)])
    elif format is Format.MARKDOWN:
        show([pins_markdown(pinned)])
    else:
        for number, each in enumerate(pinned):
            lines = (paint(line, bold=True) for sentence in _sentences(each) for line in wrap(sentence, "", "  "))
            show([*[""] * bool(number), *as_text(each.report), "", *lines, *_output(each)])
    tell_runner(reports, pins_markdown(pinned))


def pins_markdown(pinned: Sequence[Pinned]) -> str:
    return "\n\n".join(
        part for each in pinned for part in (code_block([*_sentences(each), *_output(each)]), *as_markdown(each.report))
    )


def _output(pinned: Pinned) -> list[str]:
    return ["The test's last lines:", *(f"  {line}" for line in pinned.output)] if pinned.output else []


def _sentences(pinned: Pinned) -> Iterator[str]:
    pin = pinned.report.pin
    assert pin
    if pin.night:
        behind = f"; the newest is {pin.newest}" if pin.newest and pin.newest != pin.night else ""
        yield f"{pin.file} {'moved to' if pinned.moved else 'stays on'} the night of {pin.night}{behind}."
    else:
        yield f"{pin.file} is left as it is."
    yield from map(safe, filter(None, [pin.why, pinned.pruning]))
