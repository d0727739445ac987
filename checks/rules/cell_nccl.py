"""Holds a package's use of NCCL against the other NCCLs that a cell's sources list."""

from collections.abc import Callable, Collection
from contextlib import suppress

from checks.cuda.nccl import release_of
from checks.model.build import Build
from checks.model.evidence import BadFile, Unknown, Waiting
from checks.model.finding import Finding
from checks.rules import nccl
from checks.rules.case import Case


def judge_nccl(case: Case, use: nccl.NcclUse) -> Finding | None:
    if use.lacks:
        # Only advice hangs on the other NCCLs here, so no trouble with them matters.
        with suppress(Unknown, Waiting, BadFile):
            if use.package and use.version:
                return nccl.lacks_symbols(use, _oldest(case, use.package, use.missing, use.version), searched=True)
        return nccl.lacks_symbols(use, None)
    if not use.package:
        return None
    with case.extra():
        if finding := _too_wide(case, use, use.package):
            return finding
    own = [each for each in case.install.requires.get(use.binary.package, ()) if each.name == use.package]
    return nccl.not_built_against(use, use.version, pinned=any(nccl.pinned_version(str(each)) for each in own))


def _listed(case: Case, package: str, admitted: Callable[[Build], bool] = bool) -> list[Build]:
    """The best file of each version, oldest first."""
    usable = [each for each in case.evidence.candidates(case.cell, package) if not each.sdist and admitted(each)]
    best = {release_of(each.version): each for each in reversed(usable)}
    return [best[release] for release in sorted(best)]


def _oldest(case: Case, package: str, symbols: Collection[str], lacking: str) -> str | None:
    def has_them(build: Build) -> bool:
        return nccl.lacked_by(case.whole(build), symbols) == []

    found = nccl.oldest_with(symbols, lacking, _listed(case, package), has_them)
    return found.version if found else None


def _too_wide(case: Case, use: nccl.NcclUse, package: str) -> Finding | None:
    """Whether the oldest NCCL that everything in the install accepts would fail."""
    everyone = (case.evidence.roots(case.cell), *case.install.requires.values())
    requirements = [each for listed in everyone for each in listed if each.name == package]
    if not use.symbols or any(nccl.pinned_version(str(each)) for each in requirements):
        return None
    got = case.install.builds[package].version
    admitted = _listed(case, package, lambda build: all(each.matches(build) for each in requirements))
    if not admitted or release_of(admitted[0].version) >= release_of(got):
        return None
    version, missing = admitted[0].version, None
    with suppress(BadFile):
        missing = nccl.lacked_by(case.whole(admitted[0]), use.symbols)
    if missing is None:
        missing = nccl.lacked_by_table(use.symbols, version)
    if not missing:
        return None
    wording = " and ".join(dict.fromkeys(map(str, requirements)))
    return nccl.admits_too_old(use, wording, version, missing, _oldest(case, package, missing, version) or got)
