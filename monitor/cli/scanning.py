"""The scans of one `scan` or `pin`, and their exit status."""

import gc
import logging
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from checks.context.check import Trait
from checks.engine.registry import has_trait
from checks.model.memory import Memory
from checks.model.report import WatchReport
from monitor.alerts.store import close_removed_watches
from monitor.branch.history import History, open_history
from monitor.cli.terminal import progress_bars
from monitor.config.settings import Config
from monitor.config.watch import RECEIVER_TABLES, Watch
from monitor.errors import MonitorError, StorageError, UsageError
from monitor.history.database import Database
from monitor.scan import AS_CONFIGURED, Depth, NotStored, Scanner

if TYPE_CHECKING:
    from monitor.jobs.smoke_tests import SmokeLedger

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ScanRun:
    config: Config
    now: datetime | None
    keep: bool
    alerts: bool
    depth: Depth = AS_CONFIGURED
    smoke: "SmokeLedger | None" = None
    amend: Callable[[Memory], Memory] = lambda memory: memory

    @contextmanager
    def history(self, watches: Sequence[Watch], branch: str | None) -> Iterator[History]:
        """Open the history, unless the scans would lack a variable. Alerts are delivered once the block has printed."""
        for watch in watches:
            for settings in (watch, *(self.config.receivers(watch) if self.alerts and self.keep else ())):
                settings.require_variables(*RECEIVER_TABLES)
        with open_history(self.config, branch, untouched=not self.keep) as history:
            yield history
            if self.alerts and self.keep:
                history.deliver(self.now or datetime.now(UTC))

    def scan(self, history: History, watches: Sequence[Watch], whole_file: bool) -> tuple[list[WatchReport], int]:
        """Scan and store each watch. With `whole_file`, close the incidents of watches that have left the file."""

        def scan_all(database: Database) -> tuple[list[WatchReport], int]:
            reports, failed = list[WatchReport | None](), False
            with progress_bars() as bars, Scanner(self.config, database, progress=bars, smoke=self.smoke) as scanner:
                for watch in watches:
                    try:
                        reports.append(self._scan(scanner, watch))
                    except UsageError:
                        raise
                    except MonitorError as error:
                        log.error("%s", error)
                        reports.append(error.report if isinstance(error, NotStored) else None)
                        failed = True
            if self.keep and self.alerts and whole_file:
                try:
                    with database.write() as session:
                        close_removed_watches(session, self.config, self.now or datetime.now(UTC))
                except StorageError as error:
                    log.error("alerts wait for the next scan: %s", error)
            made = list(filter(None, reports))
            return made, _exit_status(made) or (3 if failed else 0)

        return history.change(scan_all) if self.keep else scan_all(history.database)

    def _scan(self, scanner: Scanner, watch: Watch) -> WatchReport | None:
        asked = self.depth.applied(watch)
        if reads_files := asked.inspect or asked.smoke or asked.verify_hashes:
            gc.freeze()  # or the first collection walks every imported module
            gc.enable()  # or every cell's libraries would stay in memory
        with one_core() if sys.platform == "linux" and watch.kind == "pip" and not reads_files else nullcontext():
            return scanner.scan(
                watch, now=self.now, keep=self.keep, alerts=self.alerts, depth=self.depth, amend=self.amend
            )


def _exit_status(reports: Sequence[WatchReport]) -> int:
    findings = [finding for report in reports for finding in report.findings if finding.muted is None]
    if any(finding.is_error for finding in findings):
        return 1
    return 3 if any(has_trait(finding.check, Trait.OUTAGE) for finding in findings) else 0


@contextmanager
def one_core() -> Iterator[None]:
    """Threads started in the block stay on the core that this one is on.

    Work on metadata is all Python, so only one thread runs at a time anyway, and handing the interpreter's lock
    between cores adds 19% to a scan's CPU time. Inflating and conda's solver do run side by side: keep them out.
    A thread that wakes also waits for its turn on the core, where it would only find that lock taken.
    """
    allowed, policy = os.sched_getaffinity(0), os.sched_getscheduler(0)
    with suppress(OSError):
        fields = Path("/proc/thread-self/stat").read_text().rpartition(")")[2].split()
        os.sched_setaffinity(0, {int(fields[36])})  # "processor" in proc_pid_stat(5)
        if policy == os.SCHED_OTHER:
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    try:
        yield
    finally:
        with suppress(OSError):
            os.sched_setaffinity(0, allowed)
            os.sched_setscheduler(0, policy, os.sched_getparam(0))
