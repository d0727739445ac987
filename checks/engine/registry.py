"""Every check, found by importing each file of `checks.rules`. All lists of checks derive from this one."""

from importlib import import_module
from pkgutil import iter_modules

from checks import rules
from checks.context.check import Check, Trait
from checks.model.evidence import BadFile
from checks.model.finding import Finding, Level

_DECLARED: list[Check] = [import_module(file.name).CHECK for file in iter_modules(rules.__path__, "checks.rules.")]

CHECKS = {check.name: check for check in _DECLARED}
OF_DEFECT = {check.defect: check.name for check in _DECLARED if check.defect}
# The rules of each scope, with their checks.
AT_LEVEL = {level: {rule: check for check in _DECLARED for rule in check.on_install(level)} for level in Level}
OF_FAILURES = {rule: check.name for check in _DECLARED for rule in check.on_failure}
OF_WATCHES = {rule: check.name for check in _DECLARED for rule in check.on_watch}
REVIEWS = {level: [review for check in _DECLARED for review in check.after(level)] for level in Level}


def has_trait(check: str, *any_of: Trait) -> bool:
    return check in CHECKS and any(trait in CHECKS[check].traits for trait in any_of)


def names_with(trait: Trait) -> set[str]:
    return {check.name for check in _DECLARED if trait in check.traits}


def names_at(level: Level) -> set[str]:
    """Name the checks that need an install, and `level`, to run."""
    of_files = OF_DEFECT.values() if level is Level.METADATA else ()
    return {check.name for check in AT_LEVEL[level].values()}.union(of_files)


def describe_bad_file(fault: BadFile) -> Finding:
    return CHECKS[OF_DEFECT[fault.defect]].describe(fault)
