"""Which CUDA an install is for, and the NVIDIA packages in it that belong to another."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from checks.context.install import InstallContext
from checks.cuda.nccl import is_nccl_package
from checks.cuda.packages import foreign_to, library_of, runtime_version
from checks.model.build import Build, Install
from checks.model.cell import DEFAULT, Cell, dotted, parse_variant


class ForeignLibrary(NamedTuple):
    build: Build
    requirer: str | None  # None if the command asks for it
    summary: str
    evidence: tuple[str, ...]
    fix: str


def cuda_of(cell: Cell, install: Install, tracked: Sequence[str]) -> tuple[int, ...]:
    """Tell an install's CUDA by the cell's variant, else by a tracked file's label, else by its one runtime."""
    if cell.variant != DEFAULT:
        return parse_variant(cell.variant).cuda
    labels = (parse_variant(build.variant or "").cuda for build in install.pick(tracked))
    runtimes = list(filter(None, (runtime_version(build.name, build.version) for build in install.builds.values())))
    return next(filter(None, labels), None) or (runtimes[0] if len({found[0] for found in runtimes}) == 1 else ())


def foreign_in_install(context: InstallContext) -> Iterator[ForeignLibrary]:
    """An environment may hold packages for several CUDAs, so there each answers only for what it requires."""
    install = context.install
    if not context.environment:
        found = foreign_libraries(context.cell, install, context.tracked_names)
        yield from (library for library in found if library.requirer or not context.is_given)
        return
    for build in (*context.tracked, *context.also_read):
        if parse_variant(build.variant or "").cuda:
            part = install.only([build.name, *install.closure(build.name)])
            yield from foreign_libraries(context.cell._replace(variant=DEFAULT), part, [build.name])


def foreign_libraries(cell: Cell, install: Install, tracked: Sequence[str]) -> Iterator[ForeignLibrary]:
    """Find the NVIDIA libraries of another CUDA major. What such a library brings along is its consequence."""
    cuda = cuda_of(cell, install, tracked)
    reasons = {
        name: reason
        for name, build in install.builds.items()
        if cuda and name not in tracked and (reason := _why_foreign(cuda[0], build))
    }

    def has_both(requirer: Build, name: str) -> bool:
        """Whether it also requires this library for the right major, and so picks one at run time."""
        required = (requirement.name for requirement in install.requires[requirer.name] if not requirement.optional)
        return any(library_of(other) == library_of(name) and other not in reasons for other in required)

    for name, reason in reasons.items():
        build, dependents = install.builds[name], install.dependents(name)
        causes = [
            (parent, wanted) for parent, wanted in dependents if not (parent.name in reasons or has_both(parent, name))
        ]
        if dependents and not causes:
            continue
        requirer = causes[0][0].name if causes else None
        chain = [*install.chain(tracked, requirer), build] if requirer else []
        evidence = (
            *(f"{parent} lets it in with {wanted}" for parent, wanted in causes[:4]),
            " → ".join(map(str, chain)) if chain else f"The command asks for {name}",
        )
        who = requirer or "the command"
        summary = f"{who} brings {build}, which {reason}, into a CUDA {dotted(cuda)} install"
        fix = f"Make {who} require the CUDA {cuda[0]} build of this library."
        yield ForeignLibrary(build, requirer, summary, evidence, fix)


def _why_foreign(major: int, build: Build) -> str | None:
    labelled = parse_variant(build.variant or "").cuda
    if is_nccl_package(build.name) and labelled and labelled[0] != major:
        return f"is for CUDA {labelled[0]}"
    return foreign_to(major, build.name, build.version)
