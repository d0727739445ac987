"""Where an environment's owner installs from: what that lists, and the command that installs from it."""

import os
import re
import shlex
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from checks.matrix.nights import is_prerelease
from checks.model.build import Build, Requirement
from checks.model.evidence import BadFile
from checks.model.facts import Members
from checks.model.memory import Memory
from monitor.binaries.packages.installed import record_text, site_folders
from monitor.config.load import project_config
from monitor.config.watch import PYPI
from monitor.inspection.environment import Installation, code_of, is_code, shared_code
from monitor.inspection.evidence import Examiner
from monitor.inspection.packages import given_requirement
from monitor.inspection.search import Swap
from monitor.machine import local_archspec, local_macos
from monitor.sources.base import Source
from monitor.sources.commands import shell_line
from monitor.sources.contents import ReadingOptions
from monitor.sources.opening import open_source


class OwnersIndex:
    """A ReleaseIndex for the wheels of an environment, or for its conda packages. `addresses` are for the command."""

    def __init__(
        self, source: Source, installation: Installation, addresses: Sequence[str], examiner: Examiner
    ) -> None:
        self.source, self.installation, self.examiner, self._addresses = source, installation, examiner, addresses
        self._kind = "conda" if source.session.watch.kind == "conda" else "wheel"
        self._installed = {package.build.name: package for package in installation.packages}
        self.releases, self.overwrites = cache(self._releases), cache(self._overwrites)
        self._code = cache(lambda: {record.about.package: code_of(record) for record in installation.records})

    def holds(self, build: Build) -> bool:
        """A wheel that did not come from the index, such as the user's own, may only share its name with one there."""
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
        """Pre-releases count only for a package of which one is installed. Of a version's wheels, the best does."""
        installed = self._installed.get(name)
        takes_any = bool(installed and is_prerelease(installed.build.version))
        listed = self.source.candidates(self.installation.cell, name)
        builds = [build for build in listed if not build.sdist and (takes_any or not is_prerelease(build.version))]
        if self._kind == "wheel":
            builds = list({build.version: build for build in reversed(builds)}.values())[::-1]
        return sorted(builds, key=lambda build: build.release, reverse=True)

    def requirement(self, text: str) -> Requirement:
        return given_requirement(self._kind, text)

    def requirements(self, build: Build, extras: frozenset[str]) -> Sequence[Requirement] | None:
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
        return [given_requirement(self._kind, str(need), need.optional) for need in needs if need not in virtual]

    def _overwrites(self, build: Build) -> Sequence[str]:
        """Listing a conda package means downloading it, so there only the installed one's own record is asked."""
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
        if self._kind == "conda":
            return conda_command(self.installation.root, changes, self._addresses)
        return pip_command(self.installation.root, changes, self._addresses, alone=alone)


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
        keys |= {"installer": "uv"} if uses_uv(installation.root) and not addresses[1:] else {}
    watch, reading = watch.model_copy(update=keys), ReadingOptions(progress=examiner.progress, config=examiner.config)
    with open_source(examiner.http.cache, watch, datetime.now(UTC), False, Memory(), reading) as source:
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


_CONDAS = ("conda", "mamba", "micromamba")


def uses_uv(root: Path) -> bool:
    """Whether uv made the environment, or nothing else can change it."""
    has_pip = any((site / "pip").is_dir() for site in site_folders(root))
    return not has_pip or bool(re.search(r"(?m)^uv\s*=", record_text(root / "pyvenv.cfg")) and shutil.which("uv"))


def pip_command(root: Path, changes: Sequence[Swap], indexes: Sequence[str], *, alone: bool) -> str:
    """With `alone`, the installer must not follow requirements, since it would also mend others than those judged."""
    python = next(filter(Path.exists, (root / "bin/python", root / "Scripts/python.exe", root / "python.exe")), None)
    if uses_uv(root):
        from uv import find_uv_bin

        pip, yes = ["uv" if shutil.which("uv") else find_uv_bin(), "pip"], []
        place = [] if _is_active(root) else ["--python", str(root)] if python else ["--target", str(root)]
    else:
        pip, yes, place = ["python" if _is_active(root) or not python else str(python), "-m", "pip"], ["-y"], []
    again = any(old and new and old.public_version == new.public_version for _, old, new in changes)
    options = [*["--force-reinstall"] * again, *["--no-deps"] * (again or alone)]
    for position, index in enumerate(indexes):
        options += ["--extra-index-url" if position else "--index-url", index]
    options += ["--index-strategy=unsafe-best-match"] * (uses_uv(root) and len(indexes) > 1)
    pins = [f"{new.name}=={new.version}" for _, _, new in changes if new]
    return _in_turn(changes, [*pip, "uninstall", *place, *yes], [*pip, "install", *place, *options, *pins])


def conda_command(root: Path, changes: Sequence[Swap], channels: Sequence[str]) -> str:
    used = re.findall(r"(?m)^# cmd: \S*?(\w+)(?:\.exe|-script\.py)? ", record_text(root / "conda-meta/history"))
    program = next((name for name in (*reversed(used), *_CONDAS) if name in _CONDAS and shutil.which(name)), "conda")
    place = ["-y", *([] if _is_active(root) else ["--prefix", str(root)])]
    again = any(old and new and new.file.startswith(f"{old.file}.") for _, old, new in changes)
    sources = ["--override-channels", *(word for channel in channels for word in ("-c", channel))]
    pins = [f"{new.name}={new.version}={new.native.build}" for _, _, new in changes if new]
    install = [program, "install", *place, *["--force-reinstall"] * again, *sources, *pins]
    return _in_turn(changes, [program, "remove", *place, "--force"], install)


def library_path_command(folders: Sequence[str]) -> str:
    return f"export LD_LIBRARY_PATH={shlex.quote(':'.join(folders))}" if folders else "unset LD_LIBRARY_PATH"


def _in_turn(changes: Sequence[Swap], remove: list[str], install: list[str]) -> str:
    gone = [name for name, _, new in changes if new is None]
    return " && ".join(map(shell_line, [[*remove, *gone], install] if gone else [install]))


def _is_active(root: Path) -> bool:
    active = os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")
    return bool(active) and Path(active or "").resolve() == root
