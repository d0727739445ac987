"""`metadata-divergence`: a target's wheels differ, though lock tools read one and take it to speak for all."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

from checks.context.check import Check
from checks.context.scan import ScanContext
from checks.model.build import Build
from checks.model.cell import DEFAULT, Cell
from checks.model.evidence import BadFile, Evidence, Unknown
from checks.model.finding import Finding, Severity
from checks.model.groups import grouped
from checks.model.wording import listing

CHECK = Check("metadata-divergence")


@CHECK.on_watch
def in_watch(scan: ScanContext) -> Iterator[Finding]:
    if scan.watch.policy.kind == "conda":  # its lock tools solve each platform apart
        return
    # Requirements on these packages have findings of their own.
    explained = {f.package for outcome in scan.judged for f in outcome.findings if f.severity is Severity.ERROR}
    explained |= {uneven.nccl for uneven in scan.uneven_nccl_pins}
    groups: dict[tuple[str, str, object], dict[Build, list[Cell]]] = {}
    for outcome in scan.judged:
        if outcome.lacking:
            outcome.unfinished.add(CHECK.name)
        for build in outcome.targets:
            wheels = groups.setdefault((outcome.cell.variant, build.name, build.release), {})
            wheels.setdefault(build, []).append(outcome.cell)
    for (variant, name, release), wheels in groups.items():
        if variant == DEFAULT and len({wheel.variant for wheel in wheels} - {None}) > 1:
            continue  # the page mixes variants, and each cell gets whichever sorts last
        traits: dict[str, dict[Build, frozenset[str]]] = {
            "requirements": _requirements(scan.watch.evidence, wheels, explained),
            "hashes": {wheel: frozenset(["a hash in its link"] if wheel.digest else []) for wheel in wheels},
            "local labels": {
                wheel: frozenset([f"the label +{label}"] if (label := wheel.version.partition("+")[2]) else [])
                for wheel, cells in wheels.items()
                if cells[0].system != "macos"
            },
        }
        for what, values in traits.items():
            kinds = grouped((value, wheel) for wheel, value in values.items())
            if len(kinds) > 1:
                usual, *odd = sorted(kinds, key=lambda value: -len(kinds[value]))
                yield CHECK.warning(
                    name,
                    f"The wheels of {name} {release} differ in their {what}, which breaks lock files",
                    tuple(line for value in odd for line in _difference(kinds[value], value, kinds[usual][0], usual)),
                    "Give every wheel of a version the same requirements (with markers), label and kind of link.",
                    since=next(iter(wheels)).night,
                    since_or_earlier=scan.watch.memory.scanned_at is None,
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
