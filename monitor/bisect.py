"""Finding the first night on which a user's command fails, and the package at fault."""

import shlex
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date
from typing import Any, NamedTuple, cast

from checks.bisection import Outcome, Run, find_boundary, find_culprits
from checks.changes.commits import read_tracker
from checks.changes.wording import short_range
from checks.matrix.as_of import NightInstall
from checks.model import plain
from checks.model.build import Build, Install
from checks.model.evidence import BadFile, Unknown
from checks.model.memory import Culprit, Regression
from checks.model.wording import count
from monitor.cleaning import clean
from monitor.diff import CellNights, NightDiff, open_nights
from monitor.errors import UsageError
from monitor.lookup import Query
from monitor.machine import local_platform
from monitor.project.runner import LAST_LINES, Command, CommandRunner
from monitor.sources.base import Source

WIDEST_LINE = 200
LONGEST_COMMAND = 900  # a line of evidence is cut soon after
NOT_HANDED_ON = Run(Outcome.SKIPPED, "the job that tested did not try these builds")

Tell = Callable[[str], None]  # hears of each step


class Bisection(NamedTuple):
    regression: Regression
    diff: NightDiff  # from the last good night to the first bad one
    runs: int = 0  # of the command

    def to_json(self) -> dict[str, Any]:
        found: dict[str, Any] = plain.dump(self.regression)
        culprits = found.pop("culprits")
        named = {"culprits": [culprit["name"] for culprit in culprits], "upstream": culprits}
        return found | named | {"skipped": found.pop("untried"), "runs": self.runs, "diff": self.diff.to_json()}


class NightSearch:
    """Tries a cell's nights, each once, and tells of each step. With no runner, `runs` answers for the watch's test."""

    def __init__(self, cell: CellNights, runner: CommandRunner | None, runs: dict[str, Run], tell: Tell) -> None:
        self._cell, self._runner, self._tell = cell, runner, tell
        self._runs = runs  # by what was tried, in words that are the same on any machine
        self._installs: dict[date, NightInstall] = {}
        self.tried: dict[date, Run] = {}

    def try_install(self, found: NightInstall) -> Outcome:
        """Try a night with this install, in place of the one that it had at the time."""
        known = self._installs.setdefault(found.night, found)
        if self._label(known) == self._label(found):
            return self.try_night(found.night)
        return self._try(found, "").outcome  # other builds of that night were tried

    def try_night(self, night: date, steps: int | None = None) -> Outcome:
        if night not in self.tried:
            left = f"; about {count(steps, 'step')} left after it" if steps else "; the last step"
            self._installs[night] = self._installs.get(night) or self._cell.install(night)
            self.tried[night] = self._try(self._installs[night], "" if steps is None else left)
        return self.tried[night].outcome

    def _try(self, found: NightInstall, left: str) -> Run:
        self._tell(f"Trying {found.night} of {self._cell.cell.name}{left}")
        run = Run(Outcome.SKIPPED, found.problem) if found.problem else self._run(self._label(found), found.install)
        self._tell(f"{found.night} is {run.outcome} ({run.remark})")
        return run

    def _tracked(self, install: Install) -> list[Build]:
        return install.pick(self._cell.context.evidence.tracked_in(self._cell.cell))

    def _label(self, found: NightInstall) -> str:
        return f"{found.night}: {', '.join(map(str, self._tracked(found.install)))}"

    def between(self, good: date | None, bad: date | None) -> Bisection:
        """Search the nights, then the packages. Raises NotAsStated."""
        boundary = find_boundary(sorted({*self._cell.nights, *self._installs}), self.try_night, good, bad)
        old, new = self._installs[boundary.last_good], self._installs[boundary.first_bad]
        diff = self._cell.compare(old, new)
        names, run = self._culprits(old.install, new.install, diff), self.tried[new.night]
        pinned = dict.fromkeys([*self._tracked(new.install), *(new.install.builds[name] for name in names)])
        regression = Regression(
            self._cell.cell.name,
            old.night,
            new.night,
            tuple(self._culprit(name, old.install, new.install, diff) for name in names),
            (*run.output, f"({run.remark})"),
            self._repeat(list(pinned), old.night, new.night),
            boundary.skipped,
        )
        return Bisection(clean(regression), diff)

    def _repeat(self, pinned: Sequence[Build], good: date, bad: date) -> str:
        """Give an installer's command, which upstream can run as it is; failing that, our own."""
        cell, policy, watch = self._cell.cell, self._cell.context.policy, self._cell.query.watch
        words = self._runner.command.words if self._runner and not self._runner.command.is_test else ()
        in_src = f"export PYTHONPATH={policy.project.prefix}" if policy.project and policy.project.prefix else None
        steps = [self._cell.context.evidence.command(cell, pinned), in_src, shlex.join(words) or watch.test]
        if len(command := " && ".join(filter(None, steps))) <= LONGEST_COMMAND and watch.kind == "pip":
            return command
        sources = [word for name in watch.channels if not watch.preset for word in ("--channel", name)]
        subject = ["--watch", watch.name] if self._cell.query.config.path else [watch.name, *sources]
        nights = ["--variant", cell.variant, "--python", cell.python, "--good", str(good), "--bad", str(bad)]
        return shlex.join(["nightly-monitor", "bisect", *subject, *nights, *["--"] * bool(words), *words])

    def _run(self, label: str, install: Install) -> Run:
        if self._runner:
            self._runs.setdefault(label, clean(self._runner.run(self._cell.resolution(install))))
        outcome, remark, output = self._runs.get(label, NOT_HANDED_ON)
        return Run(outcome, clean(remark), tuple(clean(line, WIDEST_LINE) for line in output[-LAST_LINES:]))

    def _culprits(self, good: Install, bad: Install, diff: NightDiff) -> list[str]:
        changed = [change.name for change in diff.diff.packages if change.old and change.new]

        def fails(mixed: Install) -> bool:
            taken = ", ".join(name for name in changed if mixed.builds[name] is bad.builds[name])
            label = f"{diff.old} with {taken} of {diff.new}"
            self._tell(f"Trying {label}; {count(len(changed), 'package')} changed")
            run = self._run(label, mixed)
            self._tell(f"That is {run.outcome} ({run.remark})")
            return run.outcome is Outcome.BAD

        return find_culprits(good, bad, changed, fails)

    def _culprit(self, name: str, good: Install, bad: Install, diff: NightDiff) -> Culprit:
        commits = next((found.url or short_range(found) for found in diff.diff.commits if found.package == name), None)
        context, tracker = self._cell.context, None
        with suppress(Unknown, BadFile):
            tracker = read_tracker(context.evidence, bad.builds[name], context.policy.repositories)
        return Culprit(name, good.builds[name].version, bad.builds[name].version, commits, tracker)


def runner_of(cell: CellNights, command: Command, tools: Sequence[str] = ()) -> CommandRunner:
    query, http = cell.query, cast(Source, cell.context.evidence).session.http
    return CommandRunner(query.config, query.watch, http, query.progress, command, tools)


def bisect_nights(
    query: Query, good: date | None, bad: date | None, command: Command, tools: Sequence[str], tell: Tell
) -> Bisection:
    """Search the nights, then the packages, telling of each step. Raises NotAsStated or UsageError."""
    if query.machine.platform != local_platform():
        raise UsageError(f"--platform: bisect runs the command on this machine, which is {local_platform()}")
    if good and bad and good >= bad:
        raise UsageError(f"--good: {good} must be before the bad night, {bad}")
    with open_nights(query, {"--good": good, "--bad": bad}) as cell:
        if good == cell.nights[-1]:
            raise UsageError(f"--good: {good} is the newest night, so no later one can be bad")
        runner = runner_of(cell, command, tools)
        return NightSearch(cell, runner, {}, tell).between(good, bad)._replace(runs=runner.runs)
