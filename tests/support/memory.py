"""Evidence held in lists and dicts, to test the rules and the engine with no host, file or database."""

from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, time

from packaging.requirements import Requirement
from packaging.version import Version

from checks.engine.watch import judge_watch
from checks.matrix.context import WatchContext
from checks.matrix.nights import night_in_version
from checks.model.binary import Binary, GpuCode, Library
from checks.model.build import Build, Install, Origin
from checks.model.cell import split_label, variant_in_name
from checks.model.evidence import Binaries, Differences, Importing, Losses, Members, Probe, Refusals, Texts
from checks.model.imports import ImportTrace
from checks.model.members import MemberList
from checks.model.memory import Memory
from checks.model.policy import Policy
from tests.support.nightlies import LINUX, day, night

OWN, EXTRA = Origin("the own index", "", True), Origin("an extra index", "", False)
EMPTY = {Members: MemberList(), Differences: None, Texts: {}, Importing: ImportTrace(), Losses: [], Refusals: []}
PYTHONS = ("3.12", "3.13")


@dataclass(frozen=True)
class Tags:
    platforms: frozenset = frozenset()
    pythons: frozenset = frozenset()
    stable_abi = False

    def admits(self, platform, python):
        return platform in (self.platforms or [platform]) and python in (self.pythons or [python])


class Needs:
    optional, extras = False, frozenset()

    def __init__(self, text):
        self._parsed = Requirement(text)
        self.name = self._parsed.name

    def matches(self, build):
        return self._parsed.specifier.contains(build.version, prereleases=True)

    def __str__(self):
        return str(self._parsed)


@dataclass
class Contents:
    """What is inside a file: a Build's `native`."""

    requires: list
    libraries: tuple = ()
    paths: tuple = ()
    fault: Exception | None = None  # what probing it gives
    delay: Exception | None = None  # what reading inside it raises


def library(path="engine/libengine.so", gpus="", **facts):
    code = GpuCode(1000, 1, dict.fromkeys(gpus.split(), 1)) if gpus else None
    return Library(path, "elf", "x86_64", gpu_code=code, **facts)


@dataclass
class MemoryEvidence:
    """One index for every variant, whose tracked packages are `names`. It remembers each scan for the next."""

    names: tuple = ("engine",)
    files: list = field(default_factory=list)
    cuda: tuple = ()
    memory: Memory = field(default_factory=Memory)
    read: list = field(default_factory=list)  # the files whose libraries were asked for

    def add(self, name, version, requires=(), *, python=None, platform=None, libraries=(), **more):
        """List a file, in place of any of the same name. Further arguments are fields of Build."""
        file = f"{name}-{version}-{python or 'py3'}-{platform or 'any'}.whl"
        self.files = [build for build in self.files if (build.file, build.origin) != (file, more.get("origin", OWN))]
        tags = Tags(frozenset(filter(None, [platform])), frozenset(filter(None, [python])))
        built = night_in_version(version)
        build = Build(
            name, version, file, file, OWN, tags, Version(version.partition("+")[0]),
            Contents(list(map(Needs, requires)), tuple(libraries)),
            split_label(version.partition("+")[2])[0] or variant_in_name(name), built or day(30), bool(built),
            size=1000,
        )  # fmt: skip
        self.files.append(replace(build, **more))
        return self.files[-1]

    def nightly(self, days_ago, requires=(), *, name="engine", label="", pythons=PYTHONS, platform=LINUX, **more):
        version = f"1.dev{night(days_ago)}{label}"
        return [self.add(name, version, requires, python=python, platform=platform, **more) for python in pythons]

    def remove(self, name):
        self.files = [build for build in self.files if build.name != name]

    def scan(self, days_ago=0, map_cells=map, **settings):
        """Judge the watch. A finding stays open as it would in history."""
        now = datetime.combine(day(days_ago), time(20), UTC)
        policy = Policy("nightly", now, ready_by=time(15), **settings)
        report, learned = judge_watch(WatchContext.gather(policy, self, self.memory), map_cells)
        current = {finding.key for finding in report.findings}
        lasting = [f for f in self.memory.open_findings if f.key not in current and report.undecided(f.check, f.cells)]
        findings = (*report.findings, *lasting)
        self.memory = replace(learned, scanned_at=now, open_findings=findings)
        return report

    @property
    def still_open(self):
        return sorted(finding.check for finding in self.memory.open_findings)

    # What the own source publishes

    def tracked(self, variant):
        return self.names

    def tracked_in(self, cell):
        return self.tracked(cell.variant)

    def read_ahead(self, variant, name):
        pass

    def published(self, variant, name):
        return [build for build in self.files if build.name == name and build.origin.own and not build.sdist]

    def refused(self, variant, name):
        return ()

    def unread_platforms(self, variant):
        return {}

    def own_source(self, variant, name=None):
        return OWN.label

    def lists_other_projects(self, variant, name=None):
        return True

    def cuda_releases(self):
        if isinstance(self.cuda, Exception):
            raise self.cuda
        return self.cuda

    # What the installer would do

    def roots(self, cell):
        return list(map(Needs, self.names))

    def listed(self, cell, name):
        return [build for build in self.files if build.name == name]

    def candidates(self, cell, name):
        usable = (build for build in self.listed(cell, name) if not self.passed_over(cell, build))
        return sorted(usable, key=lambda build: Version(build.version), reverse=True)

    def command(self, cell, pinned=()):
        return "pip install " + " ".join([f"{build.name}=={build.version}" for build in pinned] or self.names)

    def matching(self, cell, requirement):
        return list(filter(requirement.matches, self.candidates(cell, requirement.name)))

    def passed_over(self, cell, build):
        return None if build.fit.admits(cell.platform, cell.python) else "is for another platform or Python"

    def resolve(self, cell, pins=None):
        def choose(chosen, wanted):
            while wanted and wanted[0].name in chosen:
                if not wanted[0].matches(chosen[wanted[0].name]):
                    return None
                wanted = wanted[1:]
            if not wanted:
                return chosen
            allowed = (pins or {}).get(wanted[0].name)
            options = (build for build in self.matching(cell, wanted[0]) if allowed is None or build in allowed)
            attempts = (choose(chosen | {b.name: b}, [*wanted[1:], *b.native.requires]) for b in options)
            return next(filter(None, attempts), None)

        builds = choose({}, self.roots(cell))
        return builds and Install(builds, {name: build.native.requires for name, build in builds.items()})

    # What files require, and whether they are served

    def requirements(self, cell, build, extras=frozenset()):
        return build.native.requires

    def declared(self, build):
        return [(requirement.name, str(requirement)) for requirement in build.native.requires]

    def probe(self, build):
        return Probe(200, build.size)

    def fetchable(self, install):
        return [build.native.fault for build in install.builds.values() if build.native.fault]

    def verify(self, build):
        pass

    def flaw(self, cell, build):
        return None

    # Facts

    def facts(self, request, *builds):
        if not isinstance(request, Binaries):
            return EMPTY[type(request)]
        for build in builds:
            if build.native.delay:
                raise build.native.delay
        self.read += builds[: request.whole]
        return [
            Binary(
                build.file,
                build.name,
                build.version,
                tuple(library.path for library in build.native.libraries),
                libraries=build.native.libraries,
            )
            for build in builds
        ]


def causes(report):
    return [(finding.check, finding.severity.value, finding.package) for finding in report.findings]


def verdicts(report):
    return [cell.verdict.value for cell in report.cells]
