"""The answer to "is tonight's build good?", and whether it is fresh. Headlines, badges and metrics come from here."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import cache, cached_property, partial
from typing import Literal

from checks.advice.locks import cell_lock, variant_constraints
from checks.model.cell import Verdict, as_globs, cell_order
from checks.model.finding import Finding, Level, Severity, Skip
from checks.model.groups import grouped
from checks.model.report import WatchReport
from checks.model.status import CellStatus, Health, cell_statuses
from checks.model.wording import count
from monitor.config.watch import Watch, next_slot
from monitor.errors import NotFoundError
from monitor.history.calendar import is_nightly, last_night
from monitor.history.nights import DAY, night_judged
from monitor.text import redact

State = Literal["none", "error", "unknown", "muted", "warning", "ok"]
LEAST_GRACE = timedelta(seconds=10)
MOST_GRACE = timedelta(hours=1)
DROPPED_RUN = timedelta(hours=6)


@dataclass(frozen=True)
class Tally:
    report: WatchReport | None

    @cached_property
    def by_name(self) -> dict[str, CellStatus]:
        return cell_statuses(self.report) if self.report else {}

    @cached_property
    def cells(self) -> list[CellStatus]:
        return list(self.by_name.values())

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.report.findings if self.report else ()

    @property
    def unchecked(self) -> tuple[Finding, ...]:
        """The open findings that the scan could not look for."""
        return self.report.unchecked if self.report else ()

    @cached_property
    def healths(self) -> Counter[Health]:
        return Counter(status.health for status in self.cells)

    @cached_property
    def verdicts(self) -> Counter[Verdict]:
        return Counter(status.report.verdict for status in self.cells)

    @property
    def judged(self) -> int:
        return len(self.cells) - self.healths[Health.RETIRED]

    @property
    def bad(self) -> int:
        return self.healths[Health.BAD]

    @cached_property
    def checked(self) -> dict[Level, int]:
        """In how many cells each level ran, for those that ran anywhere."""
        cells = Counter(level for status in self.cells for level in status.report.checked)
        return {level: cells[level] for level in Level if cells[level]}

    @cached_property
    def skipped(self) -> dict[Skip, list[str]]:
        """The cells in which each thing was left out."""
        return grouped((skip, name) for name, status in self.by_name.items() for skip in status.report.skipped)

    @cached_property
    def state(self) -> State:
        if not self.report:
            return "none"
        if self.unmuted(Severity.ERROR):
            return "error"
        if self.healths[Health.UNKNOWN] or not self.report.complete or not self.judged:
            return "unknown"
        if self.bad or any(finding.severity is Severity.ERROR for finding in self.findings):
            return "muted"
        return "warning" if self.unmuted(Severity.WARNING) else "ok"

    def unmuted(self, severity: Severity) -> int:
        return sum(finding.severity is severity and finding.muted is None for finding in self.findings)

    @cached_property
    def globs(self) -> Callable[[tuple[str, ...]], list[str]]:
        """Names cells by a few globs. That looks at every cell, and each cell's page asks for it, so it is kept."""
        return cache(partial(as_globs, among=self.by_name))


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
    first_night: date | None = None  # the oldest on record

    @property
    def name(self) -> str:
        return self.watch.name

    @property
    def is_nightly(self) -> bool:
        return is_nightly(self.watch)

    @cached_property
    def variants(self) -> list[str]:
        return list(dict.fromkeys(status.cell.variant for status in self.cells))

    @cached_property
    def nights(self) -> list[date]:
        """Those that have a page, oldest first."""
        if not self.report:
            return []
        first = min(self.first_night or date.max, self.report.due)
        return [first + offset * DAY for offset in range((last_night(self.report) - first).days + 1)]

    def cell(self, *parts: str) -> CellStatus:
        """Find a cell by its name, or by the parts of that."""
        if (name := "/".join(parts)) not in self.by_name:
            raise NotFoundError(f"The watch {self.name} has no cell {name!r}.")
        return self.by_name[name]

    def constraints(self, variant: str, cells: Iterable[CellStatus]) -> str:
        return redact(variant_constraints(self.name, variant, cells))

    def lock(self, cell: CellStatus) -> str:
        return redact(cell_lock(self.name, self.watch.kind, cell))

    def first_bad_night(self, finding: Finding) -> date | None:
        """Choose the night whose page shows an open error begin. That is never one which no scan has judged yet."""
        if not (self.report and finding.since and finding.severity is Severity.ERROR):
            return None
        cells = filter(None, map(self.report.by_name.get, finding.cells))
        judged = max((night_judged(self.report, cell) for cell in cells), default=self.report.due)
        return max(min(finding.since, judged), self.nights[0])

    @property
    def missed(self) -> int:
        """How many nights have fallen due with no build at all since the newest."""
        if not (self.report and self.report.complete and self.night_of_build and self.is_nightly):
            return 0
        return max(0, (self.report.due - self.night_of_build).days)

    @property
    def brief(self) -> str:
        """The state in the few words of a badge or a tab."""
        if self.is_old:
            return "old data"
        if self.state == "error":
            return f"{self.bad} of {self.judged} bad" if self.bad else count(self.unmuted(Severity.ERROR), "error")
        if self.state not in ("ok", "warning"):
            return {"none": "no scan yet", "unknown": "unknown", "muted": "errors muted"}[self.state]
        warnings = [count(self.unmuted(Severity.WARNING), "warning")] if self.state == "warning" else []
        return ", ".join(["good", *warnings, *([f"{count(self.missed, 'night')} not built"] if self.missed else [])])

    @cached_property
    def groups(self) -> dict[tuple[str, str], list[CellStatus]]:
        ordered = sorted(self.cells, key=lambda status: cell_order(status.cell))
        return grouped((status.cell[:2], status) for status in ordered)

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
        build = f"build of {night}" if night else "newest build"
        match self.state:
            case "none":
                return "No scan has been stored yet"
            case "error" | "muted" if self.bad:
                commands = f"{self.bad} of {self.judged} install commands {'does' if self.bad == 1 else 'do'} not get"
                if self.judged == 1:
                    commands = "The install command does not get"
                elif self.bad == self.judged:
                    commands = f"None of the {self.judged} install commands gets"
                return f"{commands} a good build" + (" (muted)" if self.state == "muted" else "")
            case "error":
                return f"The {build} has {count(self.unmuted(Severity.ERROR), 'error')}"
            case "muted":
                return f"The {build} has errors, all of them muted"
            case "unknown" if unknown := self.healths[Health.UNKNOWN]:
                waits = all(cell.label == "waiting" for cell in self.cells if cell.health is Health.UNKNOWN)
                why = "not yet fully checked" if waits else "could not be judged"
                return f"{unknown} of {count(self.judged, 'install command')} {why}"
            case "unknown":
                return "The build could not be judged"
        warnings = f", with {count(self.unmuted(Severity.WARNING), 'warning')}" if self.state == "warning" else ""
        return f"The {build} is good{warnings}" + (", but nothing was built since" if self.missed else "")

    @property
    def tonight(self) -> str:
        """How far the night after the due one has come."""
        if not self.report:
            return ""
        due = self.report.due
        when = f"at {self.watch.ready_by:%H:%M} UTC" if self.watch.ready_by else "by midnight UTC"
        arrived = sum(cell.night is not None and cell.night > due for cell in self.report.cells)
        uploading = arrived or self.verdicts[Verdict.PENDING]
        progress = f", and in {arrived} of {count(self.judged, 'cell')} so far" if uploading else ""
        return f"{due + DAY} is due {when}{progress}"

    @property
    def night_of_build(self) -> date | None:
        """The target night, or a later one that every cell gets already: the checks judged that one."""
        if not (self.report and self.report.target):
            return None
        nights = [status.report.night or date.min for status in self.cells if status.health is not Health.RETIRED]
        return max(self.report.target, min(nights, default=date.min))
