"""The answer to "is tonight's build good?" for one watch, and whether that answer is still fresh."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import Literal

from checks.model.cell import Verdict
from checks.model.finding import Finding, Severity
from checks.model.report import CellReport, WatchReport
from checks.model.wording import count
from monitor.config.cadence import next_slot
from monitor.config.watch import Watch
from monitor.web.wording import day

State = Literal["none", "error", "unknown", "muted", "warning", "ok"]

LEAST_GRACE = timedelta(seconds=10)
MOST_GRACE = timedelta(hours=1)


def deadline(watch: Watch, scanned_at: datetime, seconds: float = 0) -> datetime:
    """When the scan after one that took `seconds` is overdue: about one interval after it falls due."""
    due = next_slot(watch.every, scanned_at)
    grace = max(LEAST_GRACE, min(MOST_GRACE, next_slot(watch.every, due) - due))
    return due + grace + timedelta(seconds=2 * seconds)


@dataclass(frozen=True)
class Status:
    watch: Watch
    report: WatchReport | None
    now: datetime

    @property
    def name(self) -> str:
        return self.watch.name

    @property
    def cells(self) -> tuple[CellReport, ...]:
        return self.report.cells if self.report else ()

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.report.findings if self.report else ()

    @cached_property
    def verdicts(self) -> Counter[Verdict]:
        return Counter(each.verdict for each in self.cells)

    @property
    def judged(self) -> int:
        return len(self.cells) - self.verdicts[Verdict.RETIRED]

    @property
    def bad(self) -> int:
        return sum(number for verdict, number in self.verdicts.items() if verdict.is_bad)

    @cached_property
    def deadline(self) -> datetime | None:
        return deadline(self.watch, self.report.scanned_at, self.report.seconds) if self.report else None

    @property
    def is_old(self) -> bool:
        return self.deadline is not None and self.now > self.deadline

    @cached_property
    def state(self) -> State:
        if not self.report:
            return "none"
        if self._unmuted(Severity.ERROR):
            return "error"
        if self.verdicts[Verdict.UNKNOWN] or not self.report.complete or not self.judged:
            return "unknown"
        if self.bad or any(finding.severity is Severity.ERROR for finding in self.findings):
            return "muted"
        return "warning" if self._unmuted(Severity.WARNING) else "ok"

    @property
    def headline(self) -> str:
        target = self.report and self.report.target
        build = f"build of {day(target, self.now)}" if target else "newest build"
        match self.state:
            case "none":
                return "No scan has been stored yet"
            case "error" | "muted" if self.bad:
                return self._bad_commands + (" (muted)" if self.state == "muted" else "")
            case "error":
                return f"The {build} has {count(self._unmuted(Severity.ERROR), 'error')}"
            case "muted":
                return f"The {build} has errors, all of them muted"
            case "unknown" if unknown := self.verdicts[Verdict.UNKNOWN]:
                return f"{unknown} of {count(self.judged, 'install command')} could not be judged"
            case "unknown":
                return "The build could not be judged"
            case "warning":
                return f"The {build} is good, with {count(self._unmuted(Severity.WARNING), 'warning')}"
        return f"The {build} is good"

    @property
    def tonight(self) -> str:
        """How far the night after the due one has come."""
        if not self.report:
            return ""
        due = self.report.due
        night = due + timedelta(days=1)
        when = f"at {self.watch.ready_by:%H:%M} UTC" if self.watch.ready_by else "by midnight UTC"
        arrived = sum(each.night is not None and each.night > due for each in self.cells)
        uploading = arrived or self.verdicts[Verdict.PENDING]
        progress = f", and in {arrived} of {count(self.judged, 'cell')} so far" if uploading else ""
        return f"{day(night, self.now)} is due {when}{progress}"

    @property
    def brief(self) -> str:
        """The headline in the few words of a badge or a tab."""
        if self.state == "error":
            return f"{self.bad} of {self.judged} bad" if self.bad else count(self._unmuted(Severity.ERROR), "error")
        if self.state == "warning":
            return f"good, {count(self._unmuted(Severity.WARNING), 'warning')}"
        return {"none": "no scan yet", "unknown": "unknown", "muted": "errors muted", "ok": "good"}[self.state]

    @property
    def _bad_commands(self) -> str:
        if self.judged == 1:
            return "The install command does not get a good build"
        if self.bad == self.judged:
            return f"None of the {self.judged} install commands gets a good build"
        return f"{self.bad} of {self.judged} install commands {'does' if self.bad == 1 else 'do'} not get a good build"

    def _unmuted(self, severity: Severity) -> int:
        return sum(finding.severity is severity and finding.muted is None for finding in self.findings)
