"""The findings of an installed environment, put in order for its owner."""

from collections.abc import Sequence
from dataclasses import replace

from checks.advice.repair import depth_of, unmet_requirements
from checks.context.check import Trait
from checks.engine.registry import has_trait
from checks.model.build import Install
from checks.model.finding import Finding, Severity


def causes_first(findings: Sequence[Finding], install: Install) -> list[Finding]:
    """Sort by severity and depth. A requirement that a failing package lacks is a warning, as the likeliest cause."""
    failing = {finding.package for finding in findings if finding.is_error and finding.package}
    lacked = {need.name for name in failing for need in unmet_requirements(install, name)}

    def is_cause(finding: Finding) -> bool:
        return finding.package in lacked and any(has_trait(finding.check, t) for t in (Trait.UNMET, Trait.CONFLICT))

    ranked = (replace(finding, severity=Severity.WARNING) if is_cause(finding) else finding for finding in findings)
    return sorted(ranked, key=lambda found: (-found.severity.rank, depth_of(found)))
