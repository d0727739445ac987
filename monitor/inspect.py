"""`inspect`: run the engine on package files, or on an installed environment."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

from checks.context.install import InstallContext
from checks.cuda.gpus import Gpu
from checks.cuda.libraries import is_runtime_package
from checks.engine.grouping import merge
from checks.engine.install import check_install
from checks.linking.gpu_targets import holds_gpu_code
from checks.linking.nccl import NcclUse
from checks.linking.system import Environment
from checks.model.build import Build, Install
from checks.model.evidence import Members, Unknown
from checks.model.finding import Level, Skip
from checks.model.policy import Policy
from monitor.binaries.given import credentials_in
from monitor.cleaning import clean
from monitor.config.settings import Config
from monitor.errors import MonitorError, UsageError
from monitor.fetch.cache import Cache
from monitor.fetch.client import Http
from monitor.fetch.ranges import FileNotServed
from monitor.inspection.environment import Installation
from monitor.inspection.evidence import EnvironmentEvidence, Examiner, GivenEvidence
from monitor.inspection.grouping import GivenInstall, build_before, group_files
from monitor.inspection.outcome import Inspection, Repair, causes_first
from monitor.inspection.packages import GivenPackage, install_of, top_level
from monitor.progress import Progress


@dataclass(frozen=True)
class InspectOptions:
    previous: Sequence[str] = ()  # earlier builds, by path or URL
    imports: tuple[str, ...] = ()
    gpus: tuple[Gpu, ...] = ()
    driver: str | None = None
    smoke: bool = False
    config: Config = field(default_factory=Config)  # for the sandbox and its limits
    # Where a repair of an environment comes from; by default, where its owner installs from.
    indexes: Sequence[str] = ()
    channels: Sequence[str] = ()
    offline: bool = False


def inspect_files(files: Sequence[str], options: InspectOptions, progress: Progress) -> Inspection:
    """Judge wheels or conda packages, by path or URL. Raises MonitorError."""
    with _examining([*files, *options.previous], options, progress) as examiner:
        packages, earlier = examiner.read(dict.fromkeys(files)), examiner.read(options.previous)
        installs = group_files(packages, earlier, datetime.now(UTC).date())
        evidence = GivenEvidence(examiner, options.imports)
        contexts = [_context(given, install_of(given.packages, given.cell), options, evidence) for given in installs]
        inspection = _judge(packages, contexts, earlier)
    placed = {package for given in installs for package in given.packages}
    left_out = (package.file.file for package in packages if package not in placed)
    skips = (Skip(Level.METADATA, f"{file}, which is for no platform or variant that is judged") for file in left_out)
    return replace(inspection, skipped=[*inspection.skipped, *skips])


def inspect_environment(
    folder: Path, options: InspectOptions, progress: Progress, diagnosed: Callable[[Inspection], None] = lambda _: None
) -> Inspection:
    """Judge an environment as on this machine, and look for a repair. Raises MonitorError.

    `diagnosed` gets the findings before that search, which may take minutes.
    """
    installation = Installation.read(folder.resolve())
    cell, packages, environment = installation.cell, installation.packages, installation.environment
    with _examining(options.previous, options, progress) as examiner:
        earlier, install = examiner.read(options.previous), install_of(packages, cell)
        evidence = EnvironmentEvidence(examiner, options.imports, installation, install, environment.search)
        context = _context(GivenInstall(cell, packages, earlier), install, options, evidence)
        inspection = _judge(packages, [context], earlier)
        findings = causes_first(inspection.findings, install)
        root, gpus, driver = installation.root, options.gpus, options.driver
        inspection = replace(inspection, findings=findings, environment=root, gpus=gpus, driver=driver)
        diagnosed(inspection)
        if not any(finding.is_error for finding in findings):
            return inspection
        repair = Repair("No repair was looked for, because of --offline.")
        if not options.offline:
            from monitor.inspection.repair import find_repair

            repair = find_repair(context, findings, {"wheel": options.indexes, "conda": options.channels})
    mended = {finding.key for finding in findings if finding.is_error}.difference(repair.leaves)
    findings = [replace(found, workaround=repair.command) if found.key in mended else found for found in findings]
    return replace(inspection, findings=findings, repair=repair._replace(summary=clean(repair.summary, None)))


@contextmanager
def _examining(arguments: Sequence[str], options: InspectOptions, progress: Progress) -> Iterator[Examiner]:
    cache = Cache(options.config.cache)
    try:
        with Http(cache, credentials_in(arguments)) as http:
            yield Examiner(options.config, http, progress)
    except (FileNotServed, Unknown) as error:
        raise MonitorError(str(error)) from None
    cache.prune()


def _context(given: GivenInstall, install: Install, options: InspectOptions, evidence: GivenEvidence) -> InstallContext:
    cell, packages, earlier = given
    environment = evidence.installation.environment if isinstance(evidence, EnvironmentEvidence) else None
    before = {one.build: found.build for one in packages if (found := build_before(one, cell, earlier))}
    tracked = _providers(install, options.imports, evidence, environment) if options.imports else top_level(install)
    tracked += (build for build in before if build not in tracked and not environment)
    also_read = tuple(
        package.build
        for package in packages
        if package.build not in tracked and not is_runtime_package(package.build.name)
        if not environment or package.build in before or (options.gpus and holds_gpu_code(package.binary))
    )
    policy = Policy(
        "inspect",
        datetime.now(UTC),
        kind="conda" if any(package.binary.kind == "conda" for package in packages) else "pip",
        gpus={"*": tuple(gpu.target for gpu in options.gpus)} if options.gpus else {},
        imports=options.imports,
        driver=options.driver,
    )
    levels = frozenset(Level) - (set() if options.smoke else {Level.SMOKE})
    context = InstallContext(cell, install, tuple(tracked), policy, evidence, levels, before.get)
    return replace(context, is_given=True, environment=environment, also_read=also_read)


def _providers(
    install: Install, modules: Sequence[str], evidence: GivenEvidence, environment: Environment | None
) -> list[Build]:
    """Find the packages that hold the modules, or else the nearest of their parents."""
    gone = {name: damage.gone for name, damage in environment.damage.items()} if environment else {}
    paths = {b: {*evidence.facts(Members(), b).in_site(), *gone.get(name, ())} for name, b in install.builds.items()}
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
        clean(merge(findings, (cell.name for cell in cells))),
        Level.in_order(checked),
        clean(list(dict.fromkeys(skipped))),
        nccl,
    )
