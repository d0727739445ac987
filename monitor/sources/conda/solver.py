"""Solving one cell with rattler, on the system that the cell stands for."""

import asyncio
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from itertools import starmap

import rattler
from rattler import MatchSpec, RepoDataRecord, SparseRepoData, Version
from rattler.exceptions import SolverError

from checks.cuda.gpus import GPUS
from checks.cuda.toolkits import toolkit_supports
from checks.model.build import Build
from checks.model.cell import Cell, dotted, variant_of
from checks.model.evidence import Pins, Unknown
from monitor.config.watch import Watch
from monitor.sources.conda.records import virtual_build

TIME_LIMIT = timedelta(minutes=2)

_solving = threading.Semaphore(2)  # each solve holds every record that it can reach


def virtual_packages(cell: Cell, watch: Watch) -> list[Build]:
    """List what the cell's system offers.

    A variant that names only a CUDA major stands for its newest driver, and each CUDA for its newest GPU.
    """
    versions = {
        "linux": {"__unix": "0", "__linux": "6.0", "__glibc": dotted(watch.glibc)},
        "macos": {"__unix": "0", "__osx": dotted(watch.macos)},
        "windows": {"__win": "10.0.26100"},
    }[cell.system]
    if cuda := variant_of(cell).cuda:
        versions["__cuda"] = dotted((*cuda, 99)[:2])
        versions["__cuda_arch"] = _newest_gpu(cuda)
    arm = "m1" if cell.system == "macos" else "aarch64"
    processor = watch.archspec if cell.platform.endswith("x86_64") else arm
    return [*starmap(virtual_build, versions.items()), virtual_build("__archspec", "1", processor)]


def _newest_gpu(cuda: tuple[int, ...]) -> str:
    """Return the highest compute capability that a CUDA knows, as `9.0`."""
    nvidia = [gpu for gpu in GPUS if gpu.target.startswith("sm_")]
    known = [gpu for gpu in nvidia if toolkit_supports((*cuda, 99)[:2], gpu)] or nvidia
    return dotted(divmod(max(int(gpu.target.removeprefix("sm_")) for gpu in known), 10))


def solve(
    cell: Cell, watch: Watch, specs: Sequence[MatchSpec], repos: Sequence[SparseRepoData], pins: Pins, with_pip: bool
) -> list[RepoDataRecord] | None:
    system = (build.native for build in virtual_packages(cell, watch))
    virtual = [rattler.GenericVirtualPackage(record.name, record.version, record.build) for record in system]
    allowed = dict(pins)
    while True:
        try:
            with _solving:
                records = asyncio.run(
                    rattler.solve_with_sparse_repodata(
                        specs,
                        repos,
                        virtual_packages=virtual,
                        constraints=[_one_of(name, builds) for name, builds in allowed.items()],
                        channel_priority=rattler.ChannelPriority.Flexible,  # as in conda and mamba
                        add_pip_as_python_dependency=with_pip,
                        timeout=TIME_LIMIT,
                    )
                )
        except SolverError as error:
            if "cancel" in str(error).partition("\n")[0].lower():
                raise Unknown(cell.name, f"solving takes more than the limit of {TIME_LIMIT.seconds} s") from None
            return None
        except OSError as error:
            raise Unknown(cell.name, f"the repodata has a malformed record: {str(error)[:200]}") from None
        if not (strays := [record for record in records if _strays(record, allowed)]):
            return records
        for record in strays:
            allowed[record.name.normalized] = _narrowed(allowed[record.name.normalized], record)


def preferred_by_libsolv(
    chosen: Build, files: Sequence[Build], needs_features: Callable[[Build], Mapping[str, bool]]
) -> list[Build]:
    """List the files that conda's and mamba's solver ranks above rattler's choice.

    Of two files with one version and build number, it takes the one that needs fewer tracked features of the
    dependencies that both have, whatever their Python. It looks no deeper.
    """

    def rank(build: Build) -> tuple[object, ...]:
        return build.origin, build.release, build.native.build_number, bool(build.native.track_features)

    peers = [build for build in files if build is not chosen and rank(build) == rank(chosen)]
    if not (peers and any((featured := needs_features(chosen)).values())):
        return []
    return [
        peer
        for peer in peers
        if sum(featured[name] - needed for name, needed in needs_features(peer).items() if name in featured) > 0
    ]


def _one_of(name: str, builds: Sequence[Build]) -> MatchSpec:
    """Make a spec for these files. It can only list versions and build strings, so it may admit a little more."""
    if not builds:
        return MatchSpec(f"{name} <0.0a0")
    versions = "|".join({f"=={build.version}" for build in builds})
    strings = "|".join({re.sub(r"\W", ".", str(build.native.build)) for build in builds})
    return MatchSpec(f'{name}[version="{versions}",build="^({strings})$"]')


def _strays(record: RepoDataRecord, allowed: Pins) -> bool:
    builds = allowed.get(record.name.normalized)
    return builds is not None and not any(
        build.version == str(record.version) and str(build.native.build) == str(record.build) for build in builds
    )


def _narrowed(builds: Sequence[Build], stray: RepoDataRecord) -> Sequence[Build]:
    """Give up the older files whose build string let the stray in; failing that, the stray's version."""
    kept = [build for build in builds if str(build.native.build) != str(stray.build)]
    version = Version(str(stray.version))
    return kept if len(kept) < len(builds) else [build for build in builds if build.release != version]
