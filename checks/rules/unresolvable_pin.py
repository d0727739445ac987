"""`unresolvable-pin`: a requirement of the target, at any depth, has no candidate for the cell."""

import re
from collections.abc import Iterator, Sequence

from checks.context.check import Check, Trait
from checks.context.diagnosis import Diagnosis
from checks.context.install import InstallContext
from checks.matrix.requirement_walk import Demand
from checks.model.build import Build
from checks.model.cell import DEFAULT, Cell, parse_platform
from checks.model.evidence import Defect
from checks.model.finding import Finding, Level
from checks.model.wording import shared_start

_BY_VERSION = "Require {} by its version, from an index."

CHECK = Check("unresolvable-pin", traits=(Trait.UNMET,), defect=Defect.WRONG_LINK, defect_fix=_BY_VERSION)


@CHECK.on_failure
def in_target(diagnosis: Diagnosis) -> Iterator[Finding]:
    return (_unmet(diagnosis, demand) for demand in diagnosis.unmet)


@CHECK.on_install(Level.METADATA)
def in_install(context: InstallContext) -> Iterator[Finding]:
    pinned = {root.name for root in context.evidence.roots(context.cell) if "==" in str(root)}
    for build in context.tracked:
        if build.yanked and build.name in pinned:
            summary = f"{build} has been yanked, and installs only because the command pins it"
            nearest = _nearest(build.version, context.evidence.listed(context.cell, build.name))
            evidence = (f"Nearest listed versions: {nearest or 'none'}",)
            yield CHECK.warning(build.name, summary, evidence, "Pin a release that stands.")


@CHECK.on_install(Level.METADATA)
def in_environment(context: InstallContext) -> Iterator[Finding]:
    """Note what an installed package requires and lacks. Many such environments work all the same."""
    install = context.install
    for parent, requirements in install.requires.items() if context.environment else ():
        for wanted in requirements:
            if wanted.name not in install.builds and not wanted.optional:
                summary = f"{install.builds[parent]} requires {wanted}, which is not installed"
                yield CHECK.note(wanted.name, summary, fix=f"Install {wanted}.")


def _unmet(diagnosis: Diagnosis, demand: Demand) -> Finding:
    wanted, cell, watch = demand.requirement, diagnosis.cell, diagnosis.watch
    listed = watch.evidence.listed(cell, wanted.name)
    matching = list(filter(wanted.matches, reversed(listed)))
    matching.sort(key=lambda build: _distance(build, cell))
    reasons = ((build, watch.evidence.passed_over(cell, build)) for build in matching[:3])
    evidence = [str(demand), *(f"{build.file} {why}" for build, why in reasons if why)]
    index = "index" if cell.variant == DEFAULT else f"{cell.variant} index"
    several = "channels" if watch.policy.kind == "conda" else "indexes" if watch.policy.has_extra_indexes else None
    problem = f"which the {several} do not list" if several else f"which the {index} does not list"
    fix = f"Publish {wanted} there, or require a version that is listed."
    if wanted.name.startswith("__"):
        problem = "which the system that this cell stands for does not have"
        fix = f"Lower the need for {wanted.name}, or set the watch to the systems that the build is meant for."
    elif matching:
        problem = "which has no file that these cells can use"
        fix = (
            f"Publish a file of {wanted} that suits the cells named, or change the requirement. "
            "If they are not supported, list them under `retired`."
        )
    elif listed and not demand.path:
        fix = f"If {wanted} was withdrawn on purpose, have the command ask for a version that is listed."
    asked = re.search(r"\d[\w.]*", str(wanted).lower().replace("_", "-").rpartition("]")[2].removeprefix(wanted.name))
    nearest = _nearest(asked[0] if asked else "", listed)
    evidence.append(f"Nearest listed versions: {nearest}" if nearest else f"No version of {wanted.name} is listed")
    through = f" through {demand.path[-1].name}" if len(demand.path) > 1 else ""
    summary = f"{demand.path[0].name if demand.path else 'the command'} needs {wanted}{through}, {problem}"
    return CHECK.error(wanted.name, summary, tuple(evidence), fix)


def _distance(build: Build, cell: Cell) -> tuple[bool, ...]:
    """Rank a file by how nearly it suits a cell, so that the evidence shows the closest misses."""
    systems = {parse_platform(platform).system for platform in build.fit.platforms}
    return (
        not build.fit.admits(cell.platform, cell.python),
        cell.platform not in build.fit.platforms,
        cell.system not in systems,
        cell.python not in build.fit.pythons,
    )


def _nearest(asked: str, listed: Sequence[Build]) -> str:
    """Name the versions that share the longest start with the one asked for, newest first."""
    releases = {build.version: build.release for build in listed if not build.yanked}

    nearest = sorted(releases, key=lambda version: (shared_start(version, asked), releases[version]), reverse=True)
    return ", ".join(nearest[:4])
