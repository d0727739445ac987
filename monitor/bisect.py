"""Finding the first night on which a user's command fails, and the package at fault."""

import logging
import os
import shutil
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cache
from pathlib import Path
from typing import Any

from uv import find_uv_bin

from checks.bisection.culprits import find_culprits
from checks.bisection.nights import Outcome, find_boundary
from checks.model.build import Install
from checks.model.resolution import Resolution
from checks.model.wording import count, listing
from monitor.config.default_index import default_index
from monitor.diff import CellNights, NightDiff, open_nights
from monitor.errors import UsageError
from monitor.lookup import Query
from monitor.machine import local_platform
from monitor.smoke.environment import Environment
from monitor.smoke.errors import InstallError
from monitor.smoke.installer import Installer
from monitor.smoke.settings import GIGABYTE

log = logging.getLogger(__name__)

SKIP_STATUS = 125  # as for `git bisect run`
STDERR = 2  # where the command's output goes, since standard output holds the report


@dataclass(frozen=True)
class Bisection:
    culprits: Sequence[str]
    runs: int  # of the command
    skipped: Sequence[date]  # nights between the two that could not be tried, so any of them may be the first bad one
    diff: NightDiff  # from the last good night to the first bad one

    def to_json(self) -> dict[str, Any]:
        return {
            "last_good": self.diff.old.isoformat(),
            "first_bad": self.diff.new.isoformat(),
            "culprits": list(self.culprits),
            "runs": self.runs,
            "skipped": [night.isoformat() for night in self.skipped],
            "diff": self.diff.to_json(),
        }


class CommandRunner:
    """Runs the user's command in one install after another, with no sandbox, and once for each distinct install."""

    def __init__(self, installer: Installer, command: Sequence[str], tools: Sequence[str]) -> None:
        self._installer, self._command, self._tools = installer, list(command), tools
        self._results: dict[Resolution, tuple[Outcome, str]] = {}
        self.runs = 0

    def run(self, resolution: Resolution) -> tuple[Outcome, str]:
        """Return the outcome, and a few words on it."""
        if resolution not in self._results:
            try:
                with self._installer.install(resolution) as environment:
                    self._results[resolution] = self._run_in(environment)
            except InstallError as error:
                self._results[resolution] = Outcome.SKIPPED, str(error)
        return self._results[resolution]

    def _run_in(self, environment: Environment) -> tuple[Outcome, str]:
        variables = environment.variables(os.environ)
        if self._tools:
            self._add_tools(environment)
        program = shutil.which(self._command[0], path=variables["PATH"])
        if program is None and not self.runs:
            hint = "; a command with arguments is not put in quotes" if " " in self._command[0] else ""
            raise UsageError(f"there is no command {self._command[0]}, in the install or on PATH{hint}")
        if program is None:  # a script of the install that this night lacks
            return Outcome.BAD, f"there is no command {self._command[0]}"
        if not self.runs and _runs_another_python(Path(program), environment):
            log.warning("%s has a Python of its own, which will not see the nights; install it with --with", program)
        self.runs += 1
        try:
            command = environment.activated([program, *self._command[1:]])
            status = subprocess.run(command, env=variables, stdout=STDERR, check=False).returncode
        except OSError as error:
            raise UsageError(f"{program} cannot be run: {error.strerror}") from None
        outcome = {0: Outcome.GOOD, SKIP_STATUS: Outcome.SKIPPED}.get(status, Outcome.BAD)
        return outcome, f"exit status {status}" if status >= 0 else f"signal {-status}"

    def _add_tools(self, environment: Environment) -> None:
        """uv leaves alone what is installed, unless a tool's own requirements rule it out."""
        command = [find_uv_bin(), "pip", "install", "--quiet", "--python", str(environment.prefix), "--", *self._tools]
        settings = os.environ | {"UV_DEFAULT_INDEX": default_index(prefer_uv=True)}  # uv does not read pip's
        done = subprocess.run(command, env=settings, capture_output=True, text=True, errors="replace", check=False)
        if done.returncode:
            problem = f"{listing(self._tools)} could not be installed: {' '.join(done.stderr.split())[:300]}"
            raise InstallError(problem) if self.runs else UsageError(f"--with: {problem}")


def _runs_another_python(program: Path, environment: Environment) -> bool:
    """Whether a script, such as a `pytest` on the user's PATH, names an interpreter outside the environment."""
    if program.is_relative_to(environment.prefix) or not os.access(program, os.R_OK):
        return False
    with program.open("rb") as script:
        first_word = script.readline(500).removeprefix(b"#!").split()[:1]
    return any(word.startswith(b"/") and word.rpartition(b"/")[2].startswith(b"python") for word in first_word)


def bisect_nights(
    query: Query,
    good: date | None,
    bad: date | None,
    command: Sequence[str],
    tools: Sequence[str] = (),
    report: Callable[[str], None] = log.info,
) -> Bisection:
    """Search the nights, then the packages, telling `report` of each step. Raises NotAsStated or UsageError."""
    if query.machine.platform != local_platform():
        raise UsageError(f"--platform: bisect runs the command on this machine, which is {local_platform()}")
    if good and bad and good >= bad:
        raise UsageError(f"--good: {good} must be before the bad night, {bad}")
    with open_nights(query, {"--good": good, "--bad": bad}) as cell:
        if good == cell.nights[-1]:
            raise UsageError(f"--good: {good} is the newest night, so no later one can be bad")
        installer = Installer(cell.source.session.http, query.progress, int(query.config.smoke_store_gb * GIGABYTE))
        runner = CommandRunner(installer, command, tools)
        install_of = cache(cell.install)

        def try_night(night: date, steps: int | None) -> Outcome:
            left = f"about {count(steps, 'step')} left after it" if steps else "the last step"
            left = "no good night is known yet" if steps is None else left
            report(f"Trying {night} of {cell.cell.name}; {left}")
            found = install_of(night)
            outcome, remark = (
                (Outcome.SKIPPED, found.problem) if found.problem else runner.run(cell.resolution(found.install))
            )
            report(f"{night} is {outcome} ({remark})")
            return outcome

        boundary = find_boundary(cell.nights, try_night, good, bad)
        old, new = install_of(boundary.last_good), install_of(boundary.first_bad)
        diff = cell.compare(old, new)
        culprits = _culprits(cell, runner, old.install, new.install, diff, report)
        return Bisection(culprits, runner.runs, boundary.skipped, diff)


def _culprits(
    cell: CellNights, runner: CommandRunner, good: Install, bad: Install, diff: NightDiff, report: Callable[[str], None]
) -> list[str]:
    changed = [change.name for change in diff.diff.packages if change.old and change.new]

    def fails(mixed: Install) -> bool:
        taken = listing(name for name in changed if mixed.builds[name] is bad.builds[name])
        report(f"Trying {diff.old} with {taken} of {diff.new}; {count(len(changed), 'package')} changed")
        outcome, remark = runner.run(cell.resolution(mixed))
        report(f"That is {outcome} ({remark})")
        return outcome is Outcome.BAD

    return find_culprits(good, bad, changed, fails)
