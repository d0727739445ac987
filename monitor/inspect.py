"""`inspect`: run the engine on package files, or on an installed environment."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

from checks.advice.doctor import advise_owner
from checks.context.install import InstallContext
from checks.cuda.libraries import is_runtime_package
from checks.engine.grouping import merge
from checks.engine.install import check_install
from checks.linking.environment import Environment
from checks.linking.gpu_targets import holds_gpu_code
from checks.linking.nccl import NcclUse
from checks.model.binary import Binary
from checks.model.build import Build, Install
from checks.model.cell import Cell
from checks.model.evidence import Unknown
from checks.model.facts import Members
from checks.model.finding import Finding
from checks.model.level import Level, Skip
from checks.model.policy import Policy
from monitor.binaries.environment import read_environment
from monitor.binaries.given import credentials_in, given_file
from monitor.binaries.store import CacheStore
from monitor.cleaning import clean
from monitor.config.settings import Config
from monitor.errors import MonitorError, UsageError
from monitor.fetch.cache import Cache
from monitor.fetch.client import Http
from monitor.fetch.ranges import FileNotServed
from monitor.inspection.environment import cell_of, installed, installers_of
from monitor.inspection.evidence import GivenEvidence
from monitor.inspection.fits import fit_of
from monitor.inspection.grouping import GivenInstall, build_before, group_files
from monitor.inspection.packages import GivenPackage, install_of, top_level
from monitor.inspection.smoke import GivenSmokeTests
from monitor.jobs.executor import JobExecutor
from monitor.progress import Progress


@dataclass(frozen=True)
class InspectOptions:
    previous: Sequence[str] = ()  # earlier builds, by path or URL
    imports: tuple[str, ...] = ()
    gpus: tuple[str, ...] = ()
    driver: str | None = None
    smoke: bool = False
    config: Config = field(default_factory=Config)  # for the sandbox and its limits


@dataclass(frozen=True)
class Inspection:
    binaries: Sequence[Binary]  # in the order given
    cells: Sequence[Cell]  # one for each install
    findings: Sequence[Finding]  # worst first
    checked: Sequence[Level]
    skipped: Sequence[Skip]
    nccl: Sequence[NcclUse]
    environment: Path | None = None
    command: str | None = None  # mends the environment's errors


def inspect_files(files: Sequence[str], options: InspectOptions, progress: Progress) -> Inspection:
    """Judge wheels or conda packages, by path or URL. Raises MonitorError."""
    with _reading([*files, *options.previous], options, progress) as (read, evidence):
        packages, earlier = read(list(dict.fromkeys(files))), read(options.previous)
        installs = group_files(packages, datetime.now(UTC).date())
        inspection = _judge(packages, [_context(given, earlier, options, evidence) for given in installs], earlier)
    placed = {package for given in installs for package in given.packages}
    unplaced = [
        package.file.file
        for package in packages
        if not (package in placed or package.fit.platforms or package.fit.is_portable)
    ]
    skips = (Skip(Level.METADATA, f"{file}, which is for a platform that is not judged") for file in unplaced)
    return replace(inspection, findings=clean(inspection.findings), skipped=[*inspection.skipped, *skips])


def inspect_environment(folder: Path, options: InspectOptions, progress: Progress) -> Inspection:
    """Judge an environment with this machine's libraries and LD_LIBRARY_PATH. Raises MonitorError."""
    root = folder.resolve()
    binaries, environment = read_environment(root, os.environ.get("LD_LIBRARY_PATH", ""), progress)
    packages = installed(root, binaries)
    with _reading(options.previous, options, progress, root) as (read, evidence):
        earlier = read(options.previous)
        context = _context(GivenInstall(cell_of(root, packages), packages), earlier, options, evidence, environment)
        inspection = _judge(packages, [context], earlier)
        findings, command = advise_owner(context, inspection.findings, installers_of(root))
    return replace(inspection, findings=clean(findings), environment=root, command=clean(command, None))


@contextmanager
def _reading(
    arguments: Sequence[str], options: InspectOptions, progress: Progress, environment: Path | None = None
) -> Iterator[tuple[Callable[[Sequence[str]], list[GivenPackage]], GivenEvidence]]:
    cache = Cache(options.config.cache)
    try:
        with Http(cache, credentials_in(arguments)) as http:
            store = CacheStore(cache)
            executor = JobExecutor(http, store, progress)

            def read(names: Sequence[str]) -> list[GivenPackage]:
                files = [given_file(name, http) for name in names]
                binaries = executor.libraries.gather(files)
                return [
                    GivenPackage(file, binary, fit_of(binary)) for file, binary in zip(files, binaries, strict=True)
                ]

            smoke = GivenSmokeTests(options.config, http, store, progress, options.imports, environment)
            yield read, GivenEvidence(executor, smoke)
    except (FileNotServed, Unknown) as error:
        raise MonitorError(str(error)) from None
    cache.prune()


def _context(
    given: GivenInstall,
    earlier: Sequence[GivenPackage],
    options: InspectOptions,
    evidence: GivenEvidence,
    environment: Environment | None = None,
) -> InstallContext:
    cell, install = given.cell, install_of(given.packages, given.cell)
    before = {
        package.build: found.build for package in given.packages if (found := build_before(package, cell, earlier))
    }
    tracked = _providers(install, options.imports, evidence) if options.imports else top_level(install)
    tracked += (build for build in before if build not in tracked and not environment)
    also_read = [
        package.build
        for package in given.packages
        if package.build not in tracked and not is_runtime_package(package.build.name)
        if not environment or package.build in before or (options.gpus and holds_gpu_code([package.binary]))
    ]
    policy = Policy(
        "inspect",
        datetime.now(UTC),
        kind="conda" if any(package.binary.kind == "conda" for package in given.packages) else "pip",
        gpus={"*": options.gpus} if options.gpus else {},
        imports=options.imports,
        driver=options.driver,
    )
    levels = frozenset(Level) - (set() if options.smoke else {Level.SMOKE})
    return InstallContext(
        cell, install, tuple(tracked), policy, evidence, levels, before.get, True, environment, tuple(also_read)
    )


def _providers(install: Install, modules: Sequence[str], evidence: GivenEvidence) -> list[Build]:
    """Find the packages that hold the modules, or else the nearest of their parents."""
    paths = {build: evidence.facts(Members(), build).in_site() for build in install.builds.values()}
    providers: list[Build] = []
    for module in modules:
        parts = module.split(".")
        for length in range(len(parts), 0, -1):
            stem = "/".join(parts[:length])
            starts = (f"{stem}/", f"{stem}.")
            holders = [build for build, files in paths.items() if any(path.startswith(starts) for path in files)]
            if holders:
                providers += [build for build in holders if f"{stem}/__init__.py" in paths[build]] or holders
                break
    return list(dict.fromkeys(providers))


def _judge(
    packages: Sequence[GivenPackage], contexts: Sequence[InstallContext], earlier: Sequence[GivenPackage]
) -> Inspection:
    names = {package.build.name for package in packages}
    if earlier and not any(package.build.name in names for package in earlier):
        raise UsageError(f"--previous: {earlier[0].file.file} is not a build of any package that is inspected")
    for package in earlier:
        if damage := next((fault for fault in package.binary.faults if not fault.path), None):
            raise UsageError(f"--previous: {package.file.file} {damage.problem}")
    findings, checked, skipped = [], set(), []
    nccl: list[NcclUse] = []
    for context in contexts:
        result = check_install(context)
        if result.read_error:
            raise result.read_error
        findings += [replace(finding, cells=(context.cell.name,)) for finding in result.findings]
        checked.update(result.checked)
        skipped += result.skipped
        nccl += context.libraries.nccl_uses if result.libraries else ()
    cells = list(dict.fromkeys(context.cell for context in contexts))
    return Inspection(
        [package.binary for package in packages],
        cells,
        merge(findings, (cell.name for cell in cells)),
        [level for level in Level if level in checked],
        clean(list(dict.fromkeys(skipped))),
        nccl,
    )
