"""The answer to "is tonight's build good?" for one watch, and whether that answer is still fresh."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import cached_property

from checks.model.cell import Verdict
from checks.model.finding import Severity
from checks.model.status import CellStatus, Health
from checks.model.wording import count
from monitor.config.cadence import next_slot
from monitor.config.watch import Watch
from monitor.history.calendar import Pace
from monitor.web.matrix import by_variant_and_platform
from monitor.web.tally import Tally
from monitor.web.wording import day

LEAST_GRACE = timedelta(seconds=10)
MOST_GRACE = timedelta(hours=1)
DROPPED_RUN = timedelta(hours=6)


def deadline(watch: Watch, scanned_at: datetime, seconds: float = 0) -> datetime:
    """Tell when the scan after one that took `seconds` is overdue: about one interval after it falls due."""
    due = next_slot(watch.every, scanned_at)
    grace = max(LEAST_GRACE, min(MOST_GRACE, next_slot(watch.every, due) - due))
    return due + grace + timedelta(seconds=2 * seconds)


@dataclass(frozen=True)
class WatchStatus(Tally):
    """A watch's latest scan, with today's mutes applied."""

    watch: Watch
    now: datetime
    scanned_every: timedelta | None = None  # in place of the watch's `every`

    @property
    def name(self) -> str:
        return self.watch.name

    @property
    def pace(self) -> Pace:
        return Pace.of(self.watch)

    @cached_property
    def variants(self) -> list[str]:
        return list(dict.fromkeys(status.cell.variant for status in self.cells))

    @cached_property
    def groups(self) -> dict[tuple[str, str], list[CellStatus]]:
        return by_variant_and_platform(self.cells)

    @cached_property
    def deadline(self) -> datetime | None:
        if self.report and self.scanned_every:  # a hosted runner may start late, or drop a run
            return self.report.scanned_at + self.scanned_every + min(self.scanned_every, DROPPED_RUN) + MOST_GRACE
        return deadline(self.watch, self.report.scanned_at, self.report.seconds) if self.report else None

    @property
    def is_old(self) -> bool:
        return self.deadline is not None and self.now > self.deadline

    @property
    def headline(self) -> str:
        night = self.night_of_build
        build = f"build of {day(night, self.now)}" if night else "newest build"
        match self.state:
            case "none":
                return "No scan has been stored yet"
            case "error" | "muted" if self.bad:
                return self._bad_commands + (" (muted)" if self.state == "muted" else "")
            case "error":
                return f"The {build} has {count(self.unmuted(Severity.ERROR), 'error')}"
            case "muted":
                return f"The {build} has errors, all of them muted"
            case "unknown" if unknown := self.healths[Health.UNKNOWN]:
                return f"{unknown} of {count(self.judged, 'install command')} could not be judged"
            case "unknown":
                return "The build could not be judged"
            case "warning":
                return f"The {build} is good, with {count(self.unmuted(Severity.WARNING), 'warning')}"
        return f"The {build} is good"

    @property
    def tonight(self) -> str:
        """How far the night after the due one has come."""
        if not self.report:
            return ""
        due = self.report.due
        night = due + timedelta(days=1)
        when = f"at {self.watch.ready_by:%H:%M} UTC" if self.watch.ready_by else "by midnight UTC"
        arrived = sum(cell.night is not None and cell.night > due for cell in self.report.cells)
        uploading = arrived or self.verdicts[Verdict.PENDING]
        progress = f", and in {arrived} of {count(self.judged, 'cell')} so far" if uploading else ""
        return f"{day(night, self.now)} is due {when}{progress}"

    @property
    def night_of_build(self) -> date | None:
        """The target night, or a later one that every cell gets already: the checks judged that one."""
        if not (self.report and self.report.target):
            return None
        nights = [status.report.night or date.min for status in self.cells if status.health is not Health.RETIRED]
        return max(self.report.target, min(nights, default=date.min))

    @property
    def _bad_commands(self) -> str:
        if self.judged == 1:
            return "The install command does not get a good build"
        if self.bad == self.judged:
            return f"None of the {self.judged} install commands gets a good build"
        return f"{self.bad} of {self.judged} install commands {'does' if self.bad == 1 else 'do'} not get a good build"
