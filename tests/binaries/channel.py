"""Wheels on disk that stand in for an index, with the part of Evidence that the binary checks use."""

import json
import re
from dataclasses import dataclass
from datetime import UTC, date, datetime

from packaging.requirements import Requirement
from packaging.version import Version

from checks.context.install import InstallContext
from checks.engine.install import check_install
from checks.model.build import Build, Install, Origin
from checks.model.cell import Cell, split_label
from checks.model.evidence import Binaries
from checks.model.finding import Level
from checks.model.policy import Policy
from monitor.binaries.package_file import PackageFile
from monitor.binaries.store import CacheStore
from monitor.jobs.executor import JobExecutor
from tests.support.index import make_wheel, wheel_name

LINUX = Cell("cu126", "linux-x86_64", "3.12")
WINDOWS = Cell("cu126", "windows-x86_64", "3.12")
TAG = "cp312-cp312-manylinux_2_28_x86_64"


@dataclass(frozen=True)
class Needs:
    text: str
    optional = False
    extras = frozenset()

    @property
    def name(self):
        return Requirement(self.text).name

    def matches(self, build):
        return Requirement(self.text).specifier.contains(build.version, prereleases=True)

    def __str__(self):
        return self.text


class Channel:
    def __init__(self, folder, http):
        self._folder, self._executor = folder, JobExecutor(http, CacheStore(http.cache))
        self.builds = []
        self.read_whole = []
        self.trouble = {}  # build -> what reading it raises

    def add(self, name, version, members, requires=(), tag=TAG, content=None):
        file = wheel_name(name, version, tag)
        (self._folder / file).write_bytes(content or make_wheel(name, version, tag, requires, members))
        night = re.search(r"\.dev(\d{8})", version)
        build = Build(
            name, version, file, file, Origin("index", "", True), None, Version(version.partition("+")[0]), requires,
            variant=split_label(version.partition("+")[2])[0],
            night=night and date.fromisoformat(night[1]),
            dated=bool(night),
        )  # fmt: skip
        self.builds.append(build)
        return build

    def judge(
        self,
        *builds,
        cell=LINUX,
        tracked=1,
        state=None,
        previous=None,
        gpus=None,
        glibc=(2, 28),
        levels=(Level.LIBRARIES,),
    ):
        """The first `tracked` builds are tracked. The state takes the way through JSON that history would give it."""
        install = Install({b.name: b for b in builds}, {b.name: [Needs(text) for text in b.native] for b in builds})
        context = InstallContext(
            cell,
            install,
            builds[:tracked],
            Policy("test", datetime(2025, 6, 30, tzinfo=UTC), glibc=glibc, gpus={"*": tuple(gpus)} if gpus else {}),
            self,
            frozenset(levels),
            lambda build: previous if previous and previous.name == build.name else None,
            state=json.loads(json.dumps(state or {})),
        )
        return check_install(context)

    def fetchable(self, install):
        return []

    def verify(self, build):
        pass

    def flaw(self, cell, build):
        return None

    def roots(self, cell):
        return []

    def candidates(self, cell, name):
        return sorted((build for build in self.builds if build.name == name), key=lambda b: b.release, reverse=True)

    def facts(self, request, *builds):
        if isinstance(request, Binaries):
            for build in filter(self.trouble.__contains__, builds):
                raise self.trouble[build]
            self.read_whole += builds[: request.whole]
        return self._executor.answer(request, *map(self._file, builds))

    def _file(self, build):
        return PackageFile(build.name, build.version, build.file, self._folder / build.file, build.file)


def kinds(judgement):
    return [(finding.check, finding.severity.value, finding.package) for finding in judgement.findings]


def only(judgement, check, severity="error"):
    """The one finding, which must be of this kind."""
    assert [(finding.check, finding.severity.value) for finding in judgement.findings] == [(check, severity)]
    return judgement.findings[0]


def said(finding):
    return "\n".join([finding.summary, *finding.evidence, finding.fix])
