"""Installs made of facts alone, with no archive or compiler, for the checks of libraries."""

import json
import re
from dataclasses import replace
from datetime import UTC, date, datetime

from packaging.version import Version

from checks.context.install import InstallContext
from checks.engine.install import check_install
from checks.imports.trace import trace_imports
from checks.model.binary import Binary, GpuCode, Import, Library, digests
from checks.model.build import Build, Install, Origin
from checks.model.cell import Cell
from checks.model.evidence import Binaries, Importing
from checks.model.finding import Level
from checks.model.members import Member, MemberList
from checks.model.policy import Policy
from tests.binaries.channel import Needs
from tests.imports.programs import TextCode

LINUX, MACOS, WINDOWS = (Cell("cpu", name, "3.12") for name in ("linux-x86_64", "macos-arm64", "windows-x86_64"))
TAGS = {LINUX: "manylinux_2_28_x86_64", MACOS: "macosx_11_0_arm64", WINDOWS: "win_amd64"}
SO, DARWIN, PYD = ".cpython-312-x86_64-linux-gnu.so", ".cpython-312-darwin.so", ".cp312-win_amd64.pyd"


def library(kind, machine, needs="", *, rpath="", defines="", uses="", gpus="", **fields):
    """Lists are separated by spaces. An import is `name`, or `name<library` if it names its source."""
    return Library(
        "",
        kind,
        machine,
        needs=tuple(needs.split()),
        rpath=tuple(rpath.split()),
        imports=tuple(
            Import(name, None, source or None) for name, _, source in (s.partition("<") for s in uses.split())
        ),
        exports={"": digests(name.encode() for name in defines.split())},
        gpu_code=GpuCode(100, 1, dict.fromkeys(gpus.split(), 1)) if gpus else None,
        **fields,
    )


def so(needs="", machine="x86_64", **fields):
    return library("elf", machine, needs, **fields)


def dylib(needs="", machine="aarch64", **fields):
    return library("macho", machine, needs, **fields)


def dll(needs="", machine="x86_64", **fields):
    return library("pe", machine, needs, **fields)


def package(name, members, requires=(), *, version="1", cell=LINUX, tag=None):
    """A wheel. A member is Python source, or a library."""
    tag = f"cp312-cp312-{tag or TAGS[cell]}"
    file = f"{name.replace('-', '_')}-{version}-{tag}.whl"
    libraries = tuple(replace(facts, path=path) for path, facts in members.items() if isinstance(facts, Library))
    paths = tuple(facts.path for facts in libraries)
    binary = Binary(file, name, version, paths, libraries=libraries, tags=(tag,), requires=tuple(requires))
    night = re.search(r"\.dev(\d{8})", version)
    return Build(
        name, version, file, file, Origin("index", "", True), None, Version(version), (binary, members),
        night=night and date.fromisoformat(night[1]),
        dated=bool(night),
    )  # fmt: skip


def nightly(day, members, requires=(), **options):
    return package("app", members, requires, version=f"1.dev202506{day:02}", **options)


class Evidence:
    def __init__(self):
        self.read = []

    def facts(self, request, *builds):
        if isinstance(request, Binaries):
            self.read += builds[: request.whole]
            return [build.native[0] for build in builds]
        return self.imports(builds, request.query) if isinstance(request, Importing) else []

    def imports(self, builds, query):
        files = {build.name: build.native[1] for build in builds}
        lists = {name: MemberList(dict.fromkeys(members, Member(1, ""))) for name, members in files.items()}
        versions = {build.name: build.version for build in builds}
        texts = {path: str(text) for members in files.values() for path, text in members.items()}
        return trace_imports(query, lists, versions, TextCode(texts))

    def flaw(self, cell, build):
        return None

    def verify(self, build):
        pass

    def fetchable(self, install):
        return []

    def roots(self, cell):
        return []

    def candidates(self, cell, name):
        return []


def judge(*builds, cell=LINUX, previous=None, after=None, evidence=None, also_read=(), **policy):
    """Check an install whose first package is tracked. `after` is the result of the cell's last scan."""
    requires = {b.name: [Needs(text) for text in b.native[0].requires if "extra" not in text] for b in builds}
    context = InstallContext(
        cell,
        Install({build.name: build for build in builds}, requires),
        builds[:1],
        Policy("test", datetime(2025, 6, 30, tzinfo=UTC), **policy),
        evidence or Evidence(),
        frozenset([Level.IMPORTS, Level.LIBRARIES]),
        lambda build: previous if previous and previous.name == build.name else None,
        also_read=tuple(also_read),
        state=json.loads(json.dumps(after.state)) if after else {},
    )
    return check_install(context)
