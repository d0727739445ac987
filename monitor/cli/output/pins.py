"""What `pin` prints: a scan's report, and where the pin stands."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from checks.model.report import WatchReport, report_json
from monitor.cli.actions import tell_runner
from monitor.cli.logs import safe
from monitor.cli.options import Format
from monitor.cli.output.scans import as_markdown, as_text
from monitor.cli.output.terminal import heading, show_as, spaced
from monitor.pin import PinDecision
from monitor.text import code_block


class Pinned(NamedTuple):
    report: WatchReport
    decision: PinDecision
    moved: bool | None  # None in the job that only tests

    def sentences(self) -> Iterator[str]:
        pin = self.decision.pin
        if pin.night:
            verb = {True: "moved to", False: "stays on", None: "would be on"}[self.moved]
            behind = f"; the newest is {pin.newest}" if pin.newest and pin.newest != pin.night else ""
            yield f"{pin.file} {verb} the night of {pin.night}{behind}."
        else:
            yield f"{pin.file} is left as it is."
        yield from map(safe, filter(None, [pin.why, self.decision.pruning]))

    def output(self) -> list[str]:
        lines = [f"  {line}" for line in self.decision.output]
        return ["The test's last lines:", *lines] if lines else []

    def text(self) -> list[str]:
        return [*as_text(self.report), "", *chain(*map(heading, self.sentences())), *self.output()]

    def markdown(self) -> str:
        return f"{code_block([*self.sentences(), *self.output()])}\n\n{as_markdown(self.report)}"


def show_pins(pinned: Sequence[Pinned], format: Format) -> None:
    content = report_json(reports := [each.report for each in pinned])
    for watch, (_, decision, moved) in zip(content["watches"], pinned, strict=True):
        watch["pin"] |= {"moved": bool(moved), "pruning": decision.pruning, "output": decision.output}
    show_as(format, content, spaced(each.text() if format is Format.TEXT else [each.markdown()] for each in pinned))
    tell_runner(reports, map(Pinned.markdown, pinned))
