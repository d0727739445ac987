"""Every check, found by importing each file of `checks.rules`. All lists of checks derive from this one."""

import pkgutil
from importlib import import_module

from checks import rules
from checks.context.check import Check, Trait
from checks.model.evidence import BadFile
from checks.model.finding import Finding
from checks.model.level import Level

_DECLARED: list[Check] = [
    import_module(f"{rules.__name__}.{module.name}").CHECK for module in pkgutil.iter_modules(rules.__path__)
]

CHECKS = {check.name: check for check in _DECLARED}
AT_LEVEL = {level: [check for check in _DECLARED if level in check.install_rules] for level in Level}
OF_DEFECT = {check.defect: check for check in _DECLARED if check.defect}
OF_FILES = frozenset(check.name for check in _DECLARED if check.bad_file_rule)
OF_FAILURES = [check for check in _DECLARED if check.failure_rule]
OF_WATCHES = [check for check in _DECLARED if check.watch_rule]


def has_trait(check: str, trait: Trait) -> bool:
    return check in CHECKS and trait in CHECKS[check].traits


def names_with(trait: Trait) -> set[str]:
    return {check.name for check in _DECLARED if trait in check.traits}


def names_at(level: Level) -> set[str]:
    """Name the checks that need an install, and `level`, to run."""
    names = {check.name for check in AT_LEVEL[level]}
    return names | OF_FILES if level is Level.METADATA else names


def describe_bad_file(fault: BadFile) -> Finding:
    describe = OF_DEFECT[fault.defect].bad_file_rule
    assert describe
    return describe(fault)
