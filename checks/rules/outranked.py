"""`outranked`: the target can be installed, but the installer prefers another file."""

from collections.abc import Iterator
from datetime import date

from checks.context.check import Check, NotChecked
from checks.context.diagnosis import Diagnosis
from checks.model.build import Build
from checks.model.cell import family_name, fits_variant
from checks.model.finding import Finding

CHECK = Check("outranked")


@CHECK.on_failure
def in_target(diagnosis: Diagnosis) -> Iterator[Finding]:
    if diagnosis.bad_files or diagnosis.unmet or diagnosis.conflicts or diagnosis.unexplained:
        raise NotChecked("the target cannot be installed")
    cell, got = diagnosis.cell, diagnosis.install.builds if diagnosis.install else {}
    variant_files = diagnosis.watch.variant_files(cell)
    # A package that merely follows another one back to an older night is not the cause.
    foreign = [name for name in diagnosis.passed_over if name in got and not variant_files.own_twin(got[name], cell)]
    for name in (foreign or diagnosis.passed_over)[:1]:
        yield _describe(diagnosis, diagnosis.pins[name][0], got.get(name))


def _describe(diagnosis: Diagnosis, target: Build, winner: Build | None) -> Finding:
    name, cell = target.name, diagnosis.cell
    wanted, got = _told_apart(target, winner) if winner else (str(target), "")
    if winner is None:
        why, fix = f"ends without {name}", f"Make the command name {name}, or the source that has it, outright."
    elif winner.sdist:
        why = f"prefers the source archive {winner.file}, and would compile it"
        fix = f"Upload the wheels of {winner} before its source archive, or yank that until they are there."
    elif not winner.origin.own:
        why = f"prefers {got} from {winner.origin.label}"
        fix = f"Raise the nightly's version above it, or publish a command in which that source cannot supply {name}."
    elif not fits_variant(winner.variant, cell.variant):
        why, fix = f"prefers {got}", "List each variant on its own, or make the command name the variant."
    else:
        why, fix = f"prefers {got}", f"Remove or yank {got}, or give nightlies a version that sorts above it."
    summary = f"{wanted} can be installed, but the installer {why}"
    if winner and winner.variant and not fits_variant(winner.variant, cell.variant):
        asked, installed = family_name(cell.variant, winner.variant), family_name(winner.variant, cell.variant)
        summary = f"The {asked} command installs a {installed} build: {summary}"
    evidence = [f"Target: {target.file} from {target.origin.label}"]
    if winner:
        evidence.append(f"Winner: {winner.file} from {winner.origin.label}")
    if reason := diagnosis.watch.evidence.passed_over(cell, target):
        evidence.append(f"The target {reason}")
    since = _first_night_outranked(diagnosis, target, winner) if winner else None
    return CHECK.error(name, summary, tuple(evidence), fix, since=since)


def _told_apart(target: Build, winner: Build) -> tuple[str, str]:
    """Name two builds by version, or by file where only that differs, as with conda's build strings."""
    by_file = target.version == winner.version and target.file != winner.file
    return (target.file, winner.file) if by_file else (str(target), str(winner))


def _first_night_outranked(diagnosis: Diagnosis, target: Build, winner: Build) -> date | None:
    """Find when the winner first stood beside a newer build with a lower version; None if it has no date."""
    appeared = winner.uploaded or winner.night
    if not (appeared and target.night and winner.release > target.release):
        return None
    builds = diagnosis.watch.variant_files(diagnosis.cell).fitting(target.name, diagnosis.cell)
    nights = [(build.night, build.release < winner.release) for build in builds if build.night]
    last_higher = max((night for night, lower in nights if not lower and night < target.night), default=date.min)
    return max(appeared, min(night for night, lower in nights if lower and night > last_higher))
