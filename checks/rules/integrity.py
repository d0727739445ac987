"""Faults of the files and the index themselves."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress

from checks.matrix.context import WatchContext
from checks.model.build import Build, Install
from checks.model.cell import Cell
from checks.model.evidence import BadFile, Evidence, Unknown
from checks.model.finding import Finding, Severity
from checks.model.variant import DEFAULT
from checks.model.wording import listing

_FIXES = {
    "unreachable-file": "Upload the file again or make it public; or take its link off the page.",
    "bad-metadata": "Build the package again with metadata that agrees with its file name, and replace the file.",
    "hash-mismatch": "Find out why the bytes changed. Then restore the file, or list its true hash and clear the CDN.",
}


def bad_file(fault: BadFile) -> Finding:
    build = fault.build
    evidence = (f"File: {build.file}", *fault.evidence)
    return Finding(fault.check, Severity.ERROR, build.name, f"{build} {fault.problem}", evidence, _FIXES[fault.check])


def source_builds(install: Install, tracked: Sequence[str]) -> Iterator[Finding]:
    for build in install.builds.values():
        if build.sdist:
            yield Finding(
                "source-build",
                Severity.WARNING,
                build.name,
                f"{build} has no wheel here, so the install would compile it",
                (" → ".join(map(str, install.chain(tracked, build.name))), f"File: {build.file}"),
                f"Publish a wheel of {build} for these cells, or require a version that has one.",
            )


def private_names(evidence: Evidence, cell: Cell, install: Install) -> set[str]:
    """The packages that no extra index has."""
    own = (name for name, build in install.builds.items() if build.origin.own)
    return {name for name in own if all(each.origin.own for each in evidence.listed(cell, name))}


def shadowed_names(context: WatchContext, cell: Cell, install: Install) -> Iterator[Finding]:
    """Dependency confusion: whoever registers the name on the extra index runs code on users' machines."""
    tracked = context.evidence.tracked(cell.variant)
    for name, winner in install.builds.items() if context.policy.has_extra_indexes else ():
        if winner.origin.own or name in tracked:
            continue
        own = [each for each in context.evidence.listed(cell, name) if each.origin.own]
        built_here = [each for each in own if "+" in each.version]
        if any(each.file == winner.file and each.digest and each.digest == winner.digest for each in own):
            continue  # the same bytes
        if built_here or name in context.memory.private:
            why = "builds this name itself" if built_here else "was the only one to have this name"
            loser = max(built_here or own, key=lambda each: (each.fit.admits(*cell[1:]), each.release), default=None)
            yield Finding(
                "shadowed-name",
                Severity.ERROR,
                name,
                f"{winner} now comes from {winner.origin.label}, though the own source {why}",
                (
                    f"Installed: {winner.file} from {winner.origin.label}",
                    f"Passed over: {loser.file} from {loser.origin.label}"
                    if loser
                    else "The own source no longer lists it",
                    " → ".join(map(str, install.chain(tracked, name))),
                ),
                f"Find out who published {winner} there. Pin its local version, and register the name on that index.",
            )


def divergence(
    context: WatchContext, targets: Mapping[Cell, Sequence[Build]], explained: Collection[str | None]
) -> Iterator[Finding]:
    """Lock tools read one wheel of a version, and take it to speak for all the others.

    Requirements on the packages in `explained` have findings of their own.
    """
    groups: dict[tuple[str, str, object], dict[Build, list[Cell]]] = {}
    for cell, builds in targets.items():
        for build in builds:
            groups.setdefault((cell.variant, build.name, build.release), {}).setdefault(build, []).append(cell)
    for (variant, name, release), wheels in groups.items():
        if variant == DEFAULT and len({wheel.variant for wheel in wheels} - {None}) > 1:
            continue  # the page mixes variants, and each cell gets whichever sorts last
        traits: dict[str, dict[Build, frozenset[str]]] = {
            "requirements": _requirements(context.evidence, wheels, explained),
            "hashes": {wheel: frozenset(["a hash in its link"] if wheel.digest else []) for wheel in wheels},
            "local labels": {
                wheel: frozenset([f"the label +{label}"] if (label := wheel.version.partition("+")[2]) else [])
                for wheel, cells in wheels.items()
                if cells[0].system != "macos"
            },
        }
        for what, values in traits.items():
            kinds: dict[frozenset[str], list[Build]] = {}
            for wheel, value in values.items():
                kinds.setdefault(value, []).append(wheel)
            if len(kinds) > 1:
                usual, *odd = sorted(kinds, key=lambda value: -len(kinds[value]))
                yield Finding(
                    "metadata-divergence",
                    Severity.WARNING,
                    name,
                    f"The wheels of {name} {release} differ in their {what}, which breaks lock files",
                    tuple(line for value in odd for line in _difference(kinds[value], value, kinds[usual][0], usual)),
                    "Give every wheel of a version the same requirements (with markers), label and kind of link.",
                    since=next(iter(wheels)).night,
                    cells=tuple(cell.name for value in odd for wheel in kinds[value] for cell in wheels[wheel]),
                )


def _requirements(
    evidence: Evidence, wheels: Collection[Build], explained: Collection[str | None]
) -> dict[Build, frozenset[str]]:
    found = {}
    for wheel in wheels:
        with suppress(BadFile, Unknown):
            found[wheel] = frozenset(line for name, line in evidence.declared(wheel) if name not in explained)
    return found


def _difference(
    odd: Sequence[Build], value: frozenset[str], usual: Build, usual_value: frozenset[str]
) -> Iterator[str]:
    which = odd[0].file + (f" (and {len(odd) - 1} more)" if odd[1:] else "")
    if lacks := sorted(usual_value - value):
        yield f"{which} lacks {listing(lacks, 4)}"
    if adds := sorted(value - usual_value):
        yield f"{which} has {listing(adds, 4)}"
    yield f"Compared with {usual.file}"
