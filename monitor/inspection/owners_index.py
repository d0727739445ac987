"""Where an environment's owner installs from: what that lists, and the command that installs from it."""

import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from uv import find_uv_bin

from checks.matrix.nights import is_prerelease
from checks.model.build import Build, Requirement
from checks.model.evidence import BadFile, Members
from monitor.binaries.packages.installed import record_text, site_folders
from monitor.config.load import project_config
from monitor.config.watch import PYPI
from monitor.inspection.environment import Installation, activated_prefix, code_of, is_code, shared_code
from monitor.inspection.evidence import Examiner
from monitor.inspection.outcome import Swap
from monitor.inspection.packages import parse_need
from monitor.machine import local_archspec, local_macos
from monitor.sources.base import Source
from monitor.sources.opening import open_source
from monitor.sources.visit import Visit
from monitor.text import shell_line

_CONDAS = ("conda", "mamba", "micromamba")


class OwnersIndex:
    """Serves the wheels of an environment, or its conda packages. `addresses` are for the command."""

    def __init__(
        self, source: Source, installation: Installation, addresses: Sequence[str], examiner: Examiner
    ) -> None:
        self.source, self.installation, self.examiner, self._addresses = source, installation, examiner, addresses
        self._kind = "conda" if source.session.watch.kind == "conda" else "wheel"
        self._installed = {package.build.name: package for package in installation.packages}
        self.releases, self.overwrites = cache(self._releases), cache(self._overwrites)
        self._code = cache(lambda: {record.about.package: code_of(record) for record in installation.records})

    def holds(self, build: Build) -> bool:
        """Whether an installed package may be replaced from here. The user's own wheel may only share a name."""
        package = self._installed[build.name]
        if package.binary.kind != self._kind or not build.version:
            return False
        if self._kind == "conda":
            return build.name not in ("python", "python_abi")
        if Path(package.file.location, "direct_url.json").exists():
            return False
        listed = self.source.listed(self.installation.cell, build.name)
        return any(other.public_version == build.public_version for other in listed)

    def _releases(self, name: str) -> Sequence[Build]:
        """List the built files that suit, newest first, one wheel a version. Pre-releases count if one is installed."""
        installed = self._installed.get(name)
        takes_any = bool(installed and is_prerelease(installed.build.version))
        listed = self.source.candidates(self.installation.cell, name)
        builds = [build for build in listed if not build.sdist and (takes_any or not is_prerelease(build.version))]
        if self._kind == "wheel":
            builds = list({build.version: build for build in reversed(builds)}.values())[::-1]
        return sorted(builds, key=lambda build: build.release, reverse=True)

    def requirement(self, text: str) -> Requirement:
        return parse_need(self._kind, text)

    def around(self, build: Build, among: Sequence[Build] | None = None) -> tuple[list[Build], ...]:
        """Split releases, by default all of its package, into those newer than a build, of its version, and older."""
        version, among = build.public_version, self.releases(build.name) if among is None else among
        newer, older = (list(filter(self.requirement(f"{build.name}{sign}{version}").matches, among)) for sign in "><")
        return newer, [other for other in among if other.public_version == version], older

    def requirements(self, build: Build, extras: frozenset[str]) -> Sequence[Requirement] | None:
        """Tell what a listed file requires; None if it cannot be installed here."""
        cell = self.installation.cell
        try:
            needs = self.source.requirements(cell, build, extras)
        except BadFile:
            return None
        # Conda's names for the machine: the source knows its system, and the checks know its driver.
        virtual = [need for need in needs or () if need.name.startswith("__")]
        unmet = (need for need in virtual if not (need.optional or self.source.matching(cell, need)))
        if needs is None or any(not need.name.startswith("__cuda") for need in unmet):
            return None
        return [parse_need(self._kind, str(need), need.optional) for need in needs if need not in virtual]

    def _overwrites(self, build: Build) -> Sequence[str]:
        """Name the other packages whose files a listed one would replace. To spare a download, conda's go by record."""
        code = self._code()
        paths = {*code.get(build.name, ())}
        if self._kind == "wheel" and build.name not in code:
            with suppress(BadFile):
                paths = set(filter(is_code, self.source.facts(Members(), build).in_site()))
        about = self._installed[build.name].binary if build.name in code else None
        return [
            name
            for name, theirs in code.items()
            if name != build.name and self._installed[name].binary.kind == self._kind and shared_code(paths, theirs)
            if not (about and (about.declares(name) or self._installed[name].binary.declares(build.name)))
        ]

    def command(self, changes: Sequence[Swap], *, alone: bool) -> str:
        """With `alone`, pip must not follow requirements, since it would also mend others than those judged."""
        root, active = self.installation.root, activated_prefix()
        is_active = bool(active and active.resolve() == root)
        is_conda = self._kind == "conda"
        remove, install = self._conda(changes, is_active) if is_conda else self._pip(changes, is_active, alone)
        gone = [name for name, _, new in changes if new is None]
        return " && ".join(map(shell_line, [[*remove, *gone], install] if gone else [install]))

    def _pip(self, changes: Sequence[Swap], is_active: bool, alone: bool) -> tuple[list[str], list[str]]:
        root = self.installation.root
        pythons = (root / name for name in ("bin/python", "Scripts/python.exe", "python.exe"))
        python = next(filter(Path.exists, pythons), None)
        if with_uv := _uses_uv(root):
            pip, yes = ["uv" if shutil.which("uv") else find_uv_bin(), "pip"], []
            place = [] if is_active else ["--python" if python else "--target", str(root)]
        else:
            pip, yes, place = ["python" if is_active or not python else str(python), "-m", "pip"], ["-y"], []
        again = any(old and new and old.public_version == new.public_version for _, old, new in changes)
        options = [*["--force-reinstall"] * again, *["--no-deps"] * (again or alone)]
        for position, index in enumerate(self._addresses):
            options += ["--extra-index-url" if position else "--index-url", index]
        options += ["--index-strategy=unsafe-best-match"] * (with_uv and len(self._addresses) > 1)
        pins = [f"{new.name}=={new.version}" for _, _, new in changes if new]
        return [*pip, "uninstall", *place, *yes], [*pip, "install", *place, *options, *pins]

    def _conda(self, changes: Sequence[Swap], is_active: bool) -> tuple[list[str], list[str]]:
        root = self.installation.root
        used = re.findall(r"(?m)^# cmd: \S*?(\w+)(?:\.exe|-script\.py)? ", record_text(root / "conda-meta/history"))
        conda = next((name for name in (*reversed(used), *_CONDAS) if name in _CONDAS and shutil.which(name)), "conda")
        place = ["-y"] if is_active else ["-y", "--prefix", str(root)]
        again = any(old and new and new.file.startswith(f"{old.file}.") for _, old, new in changes)
        options = [*["--force-reinstall"] * again, "--override-channels"]
        options += (word for channel in self._addresses for word in ("-c", channel))
        pins = [f"{new.name}={new.version}={new.native.build}" for _, _, new in changes if new]
        return [conda, "remove", *place, "--force"], [conda, "install", *place, *options, *pins]


@contextmanager
def open_index(
    installation: Installation, kind: str, addresses: Sequence[str], examiner: Examiner
) -> Iterator[OwnersIndex]:
    """Open the given indexes or channels; with none, the default index or the channels that the packages came from."""
    system = {"glibc": installation.environment.glibc, "macos": local_macos(), "archspec": local_archspec()}
    keys: dict[str, object] = {key: value for key, value in system.items() if value}
    if kind == "conda":
        addresses = addresses or _channels_of(installation)
        [watch] = project_config("python", channels=addresses).watch
    else:
        [watch] = project_config("pip", addresses).watch
        keys |= {"installer": "uv"} if _uses_uv(installation.root) and not addresses[1:] else {}
    watch, now = watch.model_copy(update=keys), datetime.now(UTC)
    with open_source(Visit(examiner.http.cache, examiner.config, watch, now, progress=examiner.progress)) as source:
        shown = () if list(addresses) == [PYPI] else addresses
        named = [url for entry in shown for url in source.session.addresses.of("default", entry)]
        examiner = replace(examiner, http=source.session.http, how_to_skip=". `--offline` skips this")
        yield OwnersIndex(source, installation, named, examiner)


def _channels_of(installation: Installation) -> list[str]:
    """List the channels in use, that of the fewest packages first, as such a channel is put before a general one."""
    from rattler import Channel

    urls = [record.url.rsplit("/", 2)[0] for record in installation.records if record.url.startswith("http")]
    used = sorted(set(urls), key=lambda url: (urls.count(url), url))
    names = [name if Channel(name := url.rpartition("/")[2]).base_url.rstrip("/") == url else url for url in used]
    return names or ["conda-forge"]


def _uses_uv(root: Path) -> bool:
    """Whether uv made the environment, or nothing else can change it."""
    has_pip = any((site / "pip").is_dir() for site in site_folders(root))
    return not has_pip or bool(re.search(r"(?m)^uv\s*=", record_text(root / "pyvenv.cfg")) and shutil.which("uv"))
