"""What the owner of an environment can do about an import that fails."""

from dataclasses import replace

from checks.advice.repairs import Advised, Repair
from checks.context.install import InstallContext
from checks.imports.stdlib import minors_with
from checks.model.finding import Finding
from checks.model.imports import FaultKind


def import_error(context: InstallContext, finding: Finding, kind: str) -> Advised:
    name = finding.package or ""
    faults = (fault for fault in context.imports.trace.faults if fault.chain and fault.chain[-1].package == name)
    fault = next(faults, None)
    upgrade = Repair(kind, upgrade=(name,))
    if fault is None:  # the module that was asked for is not there
        return replace(finding, fix="Install the package that provides it, or correct the module's name."), None
    if fault.kind is FaultKind.SYNTAX:
        return replace(finding, fix=f"Use a Python that this {name} supports, or another release of {name}."), None
    if fault.kind in (FaultKind.NO_MODULE, FaultKind.NO_NAME):
        if fault.provider == "" or (fault.provider is None and minors_with(fault.module)):
            return replace(finding, fix=f"Upgrade {name}, or use a Python that it was made for."), upgrade
        if fault.provider is None:
            top = fault.module.partition(".")[0]
            fix = f"Install the package that provides {top}, which {name} does not declare, or upgrade {name}."
            return replace(finding, fix=fix), upgrade
        if fault.provider != name:
            provider = context.install.builds.get(fault.provider, fault.provider)
            fix = f"This {name} was not made for {provider}. Upgrade {name}, or install another {fault.provider}."
            return replace(finding, fix=fix), upgrade
    return replace(finding, fix=f"This release of {name} is faulty. Upgrade it, or go back to an older one."), upgrade
