"""How a check declares itself."""

from collections.abc import Callable, Iterable, Sequence
from enum import Enum, auto
from typing import TYPE_CHECKING, Concatenate, ParamSpec, TypeVar

from msgspec import Struct, field

from checks.model.evidence import BadFile, Defect
from checks.model.finding import Finding, Level, Severity, Skip

if TYPE_CHECKING:
    from checks.context.diagnosis import Diagnosis
    from checks.context.install import InstallContext
    from checks.context.scan import ScanContext


class NotChecked(Exception):
    """The check could not run, so its open findings stay open. The message can follow "not checked:"."""


# A Skip says that part of a level was left out. The check has still run, so it may end a finding.
InstallRule = Callable[["InstallContext"], Iterable[Finding | Skip]]
Review = Callable[["InstallContext", Sequence[Finding]], Iterable[Finding]]
FailureRule = Callable[["Diagnosis"], Iterable[Finding]]
WatchRule = Callable[["ScanContext"], Iterable[Finding]]
_Rule = TypeVar("_Rule", bound=Callable[..., object])
_Fields = ParamSpec("_Fields")


class Trait(Enum):
    """What code outside `checks.rules` may need to know of a check."""

    OUTAGE = auto()  # it says that a source did not answer, and nothing about builds
    SOME_GPUS = auto()  # the build works, except on the GPUs that it names
    STOPS_UPLOAD = auto()  # even its warning fails `gate`
    UNMET = auto()  # a requirement has no candidate
    CONFLICT = auto()  # requirements cannot be met together
    WRONG_VARIANT = auto()  # its error means that the command installs another variant than it asks for


class Rules(list[_Rule]):
    """The functions of one check for one scope. As a decorator, it adds another."""

    def __call__(self, rule: _Rule) -> _Rule:
        self.append(rule)
        return rule


def _method(
    make: Callable[Concatenate[str, Severity, _Fields], Finding], severity: Severity
) -> Callable[Concatenate["Check", _Fields], Finding]:
    return lambda check, /, *fields, **named: make(check.name, severity, *fields, **named)


class Check(Struct, eq=False):
    """A check's name, and the functions that its file registers for each scope."""

    name: str
    supersedes: tuple[str, ...] = ()  # checks whose findings follow from this one's, in the same cell and package
    in_any_variant: bool = False  # it also runs on an install of another variant than the cell's
    traits: tuple[Trait, ...] = ()
    defect: Defect | None = None  # the kind of BadFile that it reports, wherever that is met
    defect_fix: str = ""  # `{}` stands for the package
    # Run on each cell whose command fails, or gets something other than its target.
    on_failure: Rules[FailureRule] = field(default_factory=Rules)
    # Run once a scan, after the cells. Their findings name their own cells.
    on_watch: Rules[WatchRule] = field(default_factory=Rules)
    _install_rules: dict[Level, Rules[InstallRule]] = {}
    _reviews: dict[Level, Rules[Review]] = {}

    # Each makes a finding of this check, from the fields that follow `severity`.
    error = _method(Finding, Severity.ERROR)
    warning = _method(Finding, Severity.WARNING)
    note = _method(Finding, Severity.INFO)

    def on_install(self, level: Level) -> Rules[InstallRule]:
        """Run on every install that is checked at `level`, which names the facts that the function may read."""
        return self._install_rules.setdefault(level, Rules())

    def after(self, level: Level) -> Rules[Review]:
        """Run once `level` has, and replace all of the install's findings so far with those returned."""
        return self._reviews.setdefault(level, Rules())

    def describe(self, fault: BadFile) -> Finding:
        name, summary, evidence = fault.build.name, f"{fault.build} {fault.problem}", fault.evidence
        if fault.defect is Defect.WRONG_LINK:  # its problem gives the address
            summary = f"{name} {fault.problem}"
        else:
            evidence = (f"File: {fault.build.file}", *evidence)
        return self.error(name, summary, evidence, self.defect_fix.format(name))
