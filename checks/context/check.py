"""How a check declares itself."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from checks.model.cell import Cell
from checks.model.evidence import BadFile
from checks.model.finding import Finding
from checks.model.level import Level, Skip

if TYPE_CHECKING:
    from checks.context.diagnosis import Diagnosis
    from checks.context.install import InstallContext
    from checks.context.scan import ScanContext


class NotChecked(Exception):
    """The check could not run, so its open findings stay open. The message can follow "not checked:"."""


class NotCheckedIn(NamedTuple):
    """What a check of a whole watch yields for a cell that it could not judge."""

    cell: Cell


# A Skip says that part of a level was left out. The check has still run, so it may end a finding.
InstallRule = Callable[["InstallContext"], Iterable[Finding | Skip]]
Review = Callable[["InstallContext", Sequence[Finding]], Iterable[Finding]]
FailureRule = Callable[["Diagnosis"], Iterable[Finding]]
WatchRule = Callable[["ScanContext"], Iterable[Finding | NotCheckedIn]]
BadFileRule = Callable[[BadFile], Finding]


@dataclass(eq=False)
class Check:
    """A check's name, and the functions that its file registers for each scope."""

    name: str
    supersedes: tuple[str, ...] = ()  # checks whose findings follow from this one's, in the same cell and package
    in_any_variant: bool = False  # it also runs on an install of another variant than the cell's
    install_rules: dict[Level, InstallRule] = field(default_factory=dict, init=False)
    reviews: dict[Level, Review] = field(default_factory=dict, init=False)
    failure_rule: FailureRule | None = field(default=None, init=False)
    watch_rule: WatchRule | None = field(default=None, init=False)
    bad_file_rule: BadFileRule | None = field(default=None, init=False)

    def on_install(self, level: Level) -> Callable[[InstallRule], InstallRule]:
        """Run on every install that is checked at `level`, which names the facts that the function may read."""
        return lambda rule: self.install_rules.setdefault(level, rule)

    def after(self, level: Level) -> Callable[[Review], Review]:
        """Run once `level` has, and replace all of the install's findings so far with those returned."""
        return lambda review: self.reviews.setdefault(level, review)

    def on_failure(self, rule: FailureRule) -> FailureRule:
        """Run on each cell whose command fails, or gets something other than its target."""
        self.failure_rule = rule
        return rule

    def on_watch(self, rule: WatchRule) -> WatchRule:
        """Run once a scan, after the cells. Its findings name their own cells."""
        self.watch_rule = rule
        return rule

    def on_bad_file(self, rule: BadFileRule) -> BadFileRule:
        """Word each BadFile that names this check, wherever it was met."""
        self.bad_file_rule = rule
        return rule
