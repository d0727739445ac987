"""What pins alone show about CUDA: `nccl-mismatch`, `cuda-mismatch` and `cuda-lag`."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from checks.cuda.packages import foreign_to, is_nccl, runtime_version
from checks.matrix.context import WatchContext
from checks.matrix.nights import RECENT
from checks.model.build import Build, Install
from checks.model.cell import ANY_PYTHON, Cell
from checks.model.evidence import BadFile, Unknown
from checks.model.finding import Finding, Severity
from checks.model.variant import DEFAULT, dotted, parse_variant
from checks.model.wording import listing


def cuda_of(cell: Cell, install: Install, tracked: Sequence[str]) -> tuple[int, ...]:
    """The CUDA that an install is for: by the cell's variant, else by a tracked file's label, else by its runtime."""
    if cell.variant != DEFAULT:
        return parse_variant(cell.variant).cuda
    labels = (parse_variant(install.builds[name].variant or "").cuda for name in tracked if name in install.builds)
    runtimes = (runtime_version(build.name, build.version) for build in install.builds.values())
    return next(filter(None, labels), None) or next(filter(None, runtimes), ())


def foreign_libraries(cell: Cell, install: Install, tracked: Sequence[str]) -> Iterator[Finding]:
    """NVIDIA libraries of another CUDA major. What such a library brings along is its consequence."""
    cuda = cuda_of(cell, install, tracked)
    reasons = {
        name: reason
        for name, build in install.builds.items()
        if cuda and name not in tracked and (reason := _foreign(cuda[0], build))
    }
    for name, reason in reasons.items():
        build, askers = install.builds[name], install.dependents(name)
        sound = [(asker, wanted) for asker, wanted in askers if asker.name not in reasons]
        if askers and not sound:
            continue
        chain = install.chain(tracked, sound[0][0].name) if sound else []
        evidence = (
            *(f"{asker} lets it in with {wanted}" for asker, wanted in sound[:4]),
            " → ".join(map(str, [*chain, build])) if chain else f"The command asks for {name}",
        )
        asker = sound[0][0].name if sound else "the command"
        summary = f"{asker} brings {build}, which {reason}, into a CUDA {dotted(cuda)} install"
        fix = f"Make {asker} require the CUDA {cuda[0]} build of this library."
        if is_nccl(name):
            yield Finding("nccl-mismatch", Severity.ERROR, sound[0][0].name if sound else name, summary, evidence, fix)
        else:
            yield Finding("cuda-mismatch", Severity.ERROR, name, summary, evidence, fix)


def _foreign(major: int, build: Build) -> str | None:
    labelled = parse_variant(build.variant or "").cuda
    if is_nccl(build.name) and labelled and labelled[0] != major:
        return f"is for CUDA {labelled[0]}"
    return foreign_to(major, build.name, build.version)


def uneven_nccl(context: WatchContext, targets: Mapping[Cell, Sequence[Build]]) -> Iterator[tuple[str, Finding]]:
    """Pythons of one variant and platform that pin different NCCLs; each finding comes with the NCCL's name."""
    groups: dict[tuple[object, ...], dict[tuple[str, str], list[Cell]]] = {}
    for cell, builds in targets.items():
        extras = {root.name: root.extras for root in context.evidence.roots(cell)}
        for build in builds if cell.python != ANY_PYTHON else ():
            with suppress(BadFile, Unknown):
                needs = context.evidence.requirements(cell, build, extras.get(build.name, frozenset())) or ()
                if pins := [need for need in needs if is_nccl(need.name)]:
                    group = groups.setdefault((build.name, cell.variant, cell.platform, build.release), {})
                    group.setdefault((pins[0].name, ", ".join(map(str, pins))), []).append(cell)
    for (name, variant, platform, _), kinds in groups.items():
        if len(kinds) > 1:
            lines = (
                f"{pin}: Python {listing((cell.python for cell in cells), 9)}" for (_, pin), cells in kinds.items()
            )
            yield (
                next(iter(kinds))[0],
                Finding(
                    "nccl-mismatch",
                    Severity.WARNING,
                    str(name),
                    f"{name} pins different NCCLs for different Pythons: {listing(pin for _, pin in kinds)}",
                    tuple(f"{variant}/{platform}: {line}" for line in lines),
                    "Take the NCCL pin of every Python's build from one place.",
                    cells=tuple(cell.name for cells in kinds.values() for cell in cells),
                ),
            )


def cuda_lag(context: WatchContext) -> Iterator[Finding]:
    """Raises Unknown if `cuda_index` cannot be read."""
    by_variant, recent = context.published.by_variant, context.policy.due - RECENT
    if not any(parse_variant(variant).cuda for variant in by_variant) or not (
        releases := context.evidence.cuda_releases()
    ):
        return
    labels = {
        each.variant
        for builds in context.published.everything.values()
        for each in builds
        if each.night and each.night >= recent
    }
    have = max(parse_variant(variant or "").cuda for variant in (*by_variant, *context.published.unread, *labels))
    if releases[-1][: len(have)] > have:
        name = next(iter(by_variant.values())).tracked[0]
        out = dotted(releases[-1])
        yield Finding(
            "cuda-lag",
            Severity.INFO,
            name,
            f"CUDA {out} is out, and the newest variant of {name} is for CUDA {dotted(have)}",
            (f"Newer CUDA releases: {listing(dotted(each) for each in releases if each[: len(have)] > have)}",),
            f"Add a variant for CUDA {out}, or tell users which build to take with its drivers.",
        )
