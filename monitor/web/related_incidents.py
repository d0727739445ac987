"""The incidents that a page links from a finding, or from a refusal of the GPU form."""

from collections.abc import Iterable

from checks.advice.answers import Advice, NothingFits
from checks.model.finding import Finding
from monitor.alerts.queries import IncidentView


def incidents_of(finding: Finding, incidents: Iterable[IncidentView]) -> list[IncidentView]:
    """Select the incidents that hold a finding. There are several if it spread after its first day."""
    return [incident for incident in incidents if any(held.key == finding.key for held in incident.findings)]


def incidents_behind(found: Advice | NothingFits, incidents: Iterable[IncidentView]) -> list[IncidentView]:
    """Select the incidents of the findings that keep a build from the machine."""
    if isinstance(found, Advice):
        return []
    keys = {finding.key for finding in found.findings}
    return [
        incident
        for incident in incidents
        if any(finding.key in keys for finding in incident.findings)
        and (not found.cells or not set(found.cells).isdisjoint(incident.cell_names))
    ]
