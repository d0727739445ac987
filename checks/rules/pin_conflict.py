"""`pin-conflict`: each requirement can be met, but not together."""

from collections.abc import Iterator

from checks.context.check import Check, Trait
from checks.context.diagnosis import Diagnosis
from checks.context.install import InstallContext
from checks.matrix.requirement_walk import Conflict
from checks.model.finding import Finding, Level, Severity
from checks.model.policy import OwnProject
from checks.model.wording import listing

CHECK = Check("pin-conflict", traits=(Trait.CONFLICT,))


@CHECK.on_failure
def in_target(diagnosis: Diagnosis) -> Iterator[Finding]:
    yield from (_describe(conflict, diagnosis.watch.policy.project) for conflict in diagnosis.conflicts)
    if diagnosis.unexplained:
        targets = [builds[0] for builds in diagnosis.pins.values()]
        summary = f"{listing(map(str, targets))} cannot be installed, though each requirement can be met on its own"
        evidence = (f"The installer explains it: {diagnosis.watch.evidence.command(diagnosis.cell, targets)}",)
        fix = "Loosen the pins that the installer names, or publish builds that agree on them."
        yield CHECK.error(next(iter(diagnosis.pins), None), summary, evidence, fix)


@CHECK.on_install(Level.METADATA)
def among_given(context: InstallContext) -> Iterator[Finding]:
    """An installer would refuse such files together. An environment that has them may work all the same."""
    install = context.install
    severity, state = (Severity.INFO, "installed") if context.environment else (Severity.WARNING, "given")
    for parent, requirements in install.requires.items() if context.is_given else ():
        for wanted in requirements:
            if (build := install.builds.get(wanted.name)) and not wanted.matches(build):
                summary = f"{install.builds[parent]} requires {wanted}, but {build.version} is {state}"
                fix = f"Use {wanted}, or change the requirement."
                yield Finding(CHECK.name, severity, wanted.name, summary, fix=fix)


def _describe(conflict: Conflict, project: OwnProject | None) -> Finding:
    demands, root = conflict.demands, project.label if project else "the command"
    wants = [f"{demand.path[-1].name if demand.path else root} needs {demand.requirement}" for demand in demands]
    chains = list(map(str, demands))
    if len(demands) == 1:
        wants.append(f"the target is {conflict.target}")
        chains.append(f"The command is meant to get {conflict.target}")
    requirers = listing(dict.fromkeys(demand.path[-1].name for demand in demands if demand.path)) or "the command"
    fix = f"Rebuild {requirers} against one version of {conflict.package}, or loosen the pin."
    if project and (own := [str(demand.requirement) for demand in demands if not demand.path]):
        fix = f"Loosen {listing(own)} in {project.label}, at least for the job that installs the nightlies."
    return CHECK.error(conflict.package, ", but ".join(wants[:3]), tuple(chains), fix)
