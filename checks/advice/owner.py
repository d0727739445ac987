"""The findings of an installed environment, put in order for its owner."""

from collections.abc import Sequence
from dataclasses import replace

from checks.advice.repair import unmet_requirements
from checks.context.check import Trait
from checks.engine.registry import has_trait
from checks.model.build import Install
from checks.model.finding import Finding, Severity
from checks.model.level import Level


def causes_first(findings: Sequence[Finding], install: Install) -> list[Finding]:
    """Sort by severity, and then by level, since what breaks the import comes before what it would meet later.

    A requirement that a failing package lacks goes with that failure, as its likeliest cause.
    """
    failing = {finding.package for finding in findings if finding.is_error and finding.package}
    lacked = {need.name for name in failing for need in unmet_requirements(install, name)}

    def is_cause(finding: Finding) -> bool:
        return finding.package in lacked and any(has_trait(finding.check, t) for t in (Trait.UNMET, Trait.CONFLICT))

    ranked = (replace(finding, severity=Severity.WARNING) if is_cause(finding) else finding for finding in findings)
    return sorted(ranked, key=lambda found: (-found.severity.rank, not found.breaks, list(Level).index(found.level)))
