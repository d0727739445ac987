"""Which CUDA an install is for, and the NVIDIA packages in it that belong to another."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from checks.context.diagnosis import Diagnosis
from checks.context.install import InstallContext
from checks.cuda.libraries import foreign_to, is_nccl_package, library_of, runtime_version
from checks.model.build import Build, Install
from checks.model.cell import DEFAULT, Cell, dotted, parse_variant, variant_of
from checks.model.finding import Cause, Finding, Severity


def cuda_of(cell: Cell, install: Install, tracked: Sequence[str]) -> tuple[int, ...]:
    """Tell an install's CUDA by the cell's variant, else by a tracked file's label, else by its one runtime."""
    if cell.variant != DEFAULT:
        return variant_of(cell).cuda
    labels = (parse_variant(build.variant or "").cuda for build in install.pick(tracked))
    runtimes = list(filter(None, (runtime_version(build.name, build.version) for build in install.builds.values())))
    return next(filter(None, labels), None) or (runtimes[0] if len({found[0] for found in runtimes}) == 1 else ())


class ForeignLibraries(NamedTuple):
    """The rules of a check that reports either the NCCLs of another CUDA major, or the other NVIDIA libraries."""

    check: str
    of_nccl: bool

    def in_install(self, context: InstallContext) -> Iterator[Finding]:
        """An environment may hold packages for several CUDAs, so there each answers only for what it requires."""
        install = context.install
        if not context.environment:
            yield from self._find(context.cell, install, context.tracked_names, only_required=context.is_given)
        for build in (*context.tracked, *context.also_read) if context.environment else ():
            if parse_variant(build.variant or "").cuda:
                part = install.only([build.name, *install.closure(build.name)])
                yield from self._find(context.cell._replace(variant=DEFAULT), part, [build.name])

    def in_target(self, diagnosis: Diagnosis) -> Iterator[Finding]:
        return self._find(diagnosis.cell, diagnosis.partial_install, diagnosis.tracked)

    def _find(
        self, cell: Cell, install: Install, tracked: Sequence[str], *, only_required: bool = False
    ) -> Iterator[Finding]:
        """What such a library brings along is its consequence."""
        cuda = cuda_of(cell, install, tracked)
        builds = (build for name, build in install.builds.items() if cuda and name not in tracked)
        reasons = {build.name: reason for build in builds if (reason := _why_foreign(cuda[0], build))}

        def is_cause(requirer: Build, name: str) -> bool:
            """One that also requires this library for the right major picks one at run time."""
            required = (wanted.name for wanted in install.requires[requirer.name] if not wanted.optional)
            has_both = any(library_of(other) == library_of(name) and other not in reasons for other in required)
            return not (has_both or requirer.name in reasons)

        for name in (name for name in reasons if is_nccl_package(name) == self.of_nccl):
            build, dependents = install.builds[name], install.dependents(name)
            causes = [(parent, wanted) for parent, wanted in dependents if is_cause(parent, name)]
            if not causes and (dependents or only_required):
                continue
            requirer = causes[0][0].name if causes else None
            chain = [*install.chain(tracked, requirer), build] if requirer else []
            evidence = (
                *(f"{parent} lets it in with {wanted}" for parent, wanted in causes[:4]),
                " → ".join(map(str, chain)) if chain else f"The command asks for {name}",
            )
            who = requirer or "the command"
            summary = f"{who} brings {build}, which {reasons[name]}, into a CUDA {dotted(cuda)} install"
            fix = f"Make {who} require the CUDA {cuda[0]} build of this library."
            blamed, other = (requirer or name, name) if self.of_nccl else (name, requirer)
            yield Finding(self.check, Severity.ERROR, blamed, summary, evidence, fix, causes=(Cause(provider=other),))


def _why_foreign(major: int, build: Build) -> str | None:
    labelled = parse_variant(build.variant or "").cuda
    if is_nccl_package(build.name) and labelled and labelled[0] != major:
        return f"is for CUDA {labelled[0]}"
    return foreign_to(major, build.name, build.version)
