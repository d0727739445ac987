"""How a check declares itself."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from checks.model.cell import Cell
from checks.model.evidence import BadFile, Defect
from checks.model.finding import Finding, Level, Skip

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
_Rule = TypeVar("_Rule", bound=Callable[..., object])


class Trait(Enum):
    """What code outside `checks.rules` may need to know of a check."""

    OUTAGE = auto()  # it says that a source did not answer, and nothing about builds
    SOME_GPUS = auto()  # the build works, except on the GPUs that it names
    STOPS_UPLOAD = auto()  # even its warning fails `gate`
    UNMET = auto()  # a requirement has no candidate
    CONFLICT = auto()  # requirements cannot be met together
    VERIFIES = auto()  # it has not run until the tracked files' hashes are verified
    WRONG_VARIANT = auto()  # its error means that the command installs another variant than it asks for


@dataclass(eq=False)
class Check:
    """A check's name, and the functions that its file registers for each scope."""

    name: str
    supersedes: tuple[str, ...] = ()  # checks whose findings follow from this one's, in the same cell and package
    in_any_variant: bool = False  # it also runs on an install of another variant than the cell's
    traits: tuple[Trait, ...] = ()
    defect: Defect | None = None  # the kind of BadFile that it reports
    install_rules: dict[Level, InstallRule] = field(default_factory=dict, init=False)
    reviews: dict[Level, Review] = field(default_factory=dict, init=False)
    failure_rule: FailureRule | None = field(default=None, init=False)
    watch_rule: WatchRule | None = field(default=None, init=False)
    bad_file_rule: BadFileRule | None = field(default=None, init=False)

    def on_install(self, level: Level) -> Callable[[InstallRule], InstallRule]:
        """Run on every install that is checked at `level`, which names the facts that the function may read."""
        return lambda rule: self._register(self.install_rules, level, rule)

    def after(self, level: Level) -> Callable[[Review], Review]:
        """Run once `level` has, and replace all of the install's findings so far with those returned."""
        return lambda review: self._register(self.reviews, level, review)

    def on_failure(self, rule: FailureRule) -> FailureRule:
        """Run on each cell whose command fails, or gets something other than its target."""
        self._refuse_second(self.failure_rule)
        self.failure_rule = rule
        return rule

    def on_watch(self, rule: WatchRule) -> WatchRule:
        """Run once a scan, after the cells. Its findings name their own cells."""
        self._refuse_second(self.watch_rule)
        self.watch_rule = rule
        return rule

    def on_bad_file(self, rule: BadFileRule) -> BadFileRule:
        """Word each BadFile of this check's `defect`, wherever it was met."""
        self._refuse_second(self.bad_file_rule)
        self.bad_file_rule = rule
        return rule

    def _register(self, rules: dict[Level, _Rule], level: Level, rule: _Rule) -> _Rule:
        self._refuse_second(rules.get(level))
        rules[level] = rule
        return rule

    def _refuse_second(self, first: Callable[..., object] | None) -> None:
        if first:
            raise TypeError(f"{self.name} already has {first.__name__}() for this scope and level; call both from one")
