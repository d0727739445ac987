"""Adding a project and its tools to a night's install. Nothing is installed over a tracked package's files."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from importlib.metadata import distributions
from pathlib import Path

from packaging.utils import canonicalize_name
from uv import find_uv_bin

from checks.model.build import Resolution
from checks.model.wording import listing
from monitor.config.addresses import default_index
from monitor.config.watch import Watch
from monitor.project.declared import PYPROJECT
from monitor.project.pip_files import load_pyproject
from monitor.project.reading import read_declared
from monitor.project.stand_ins import stand_ins
from monitor.secrets import redact, reveal
from monitor.smoke.environment import PythonEnvironment
from monitor.smoke.store import InstallError
from monitor.smoke.supervisor import supervise

log = logging.getLogger(__name__)

TIME_LIMIT = timedelta(hours=1)  # a project may have to be compiled


class NotAdded(InstallError):
    """The project or a tool could not be installed."""


class Additions:
    """What uv adds, from the user's default index. It leaves alone what is installed, unless that is ruled out."""

    def __init__(self, watch: Watch, tools: Sequence[str]) -> None:
        declared = read_declared(watch.project, watch.kind, watch.pin_file) if watch.project else None
        self.tools = tools  # requirements, and paths from the working folder
        self.folder = folder = declared.folder if declared else None
        self.lines = declared.unjudged if declared else []
        self.displaced: set[str] = set()  # packages that were seen to write a tracked one's files
        file = load_pyproject(folder / PYPROJECT) if folder and (folder / PYPROJECT).is_file() else None
        # Unless the project says how it is built, its tree will do.
        self.is_built = bool(folder and (folder / "setup.py").is_file()) or bool(file and file.build_system)
        extras = f"[{','.join(declared.extras)}]" if declared and declared.extras else ""
        self.package = f"{folder}{extras}" if self.is_built or (file and file.project) else None

    def wheels_of(self, resolution: Resolution) -> Resolution:
        """Leave out source archives, which `add` builds, and the releases that tracked nightlies replace."""
        left_out = self._kept_out(resolution) - set(resolution.tracked) if resolution.kind == "pip" else set()
        return replace(resolution, files=tuple(f for f in resolution.files if not (f.sdist or f.name in left_out)))

    def add(self, environment: PythonEnvironment, resolution: Resolution, variables: Mapping[str, str]) -> bool:
        """Return False if the environment must be made again, without what has overwritten a tracked package."""
        wanted = [*self.tools, *(f"{file.name} @ {reveal(file.url)}" for file in resolution.files if file.sdist)]
        if environment.python is None and not (wanted or self.lines):
            return True
        try:
            self._install([*wanted, *filter(None, [self.package])], environment.prefix, resolution, variables)
        except NotAdded as error:
            if self.is_built or not self.package:
                raise
            log.warning("the project is imported from its folder, since %s", error)
            self.package = None
            self._install(wanted, environment.prefix, resolution, variables)
        if self.folder and not self.package:
            for site in environment.sites[:1]:
                (site / "project.pth").write_text(f"{self.folder / 'src'}\n{self.folder}\n", encoding="utf-8")
        found = _overwriting(environment, resolution.tracked) - self.displaced
        self.displaced |= found
        return not found

    def _kept_out(self, resolution: Resolution) -> set[str]:
        return {*resolution.tracked, *stand_ins(resolution.tracked), *self.displaced}

    def _install(self, wanted: list[str], prefix: Path, resolution: Resolution, variables: Mapping[str, str]) -> None:
        if not (wanted or self.lines):
            return
        excludes, lines = (prefix.with_name(name) for name in ("excludes.txt", "requirements.txt"))
        excludes.write_text("\n".join(sorted(name for name in self._kept_out(resolution) if name[0].isalnum())))
        lines.write_text("\n".join(self.lines), encoding="utf-8")
        options = ["--quiet", "--color=never", "--python", str(prefix), "--excludes", str(excludes)]
        options += ["--requirements", str(lines)] if self.lines else []
        # uv does not read pip's settings; and a constraint of the user's may well be the pin file.
        settings = {**variables, "UV_DEFAULT_INDEX": default_index(prefer_uv=True)}
        settings.pop("UV_CONSTRAINT", None)
        command = [find_uv_bin(), "pip", "install", *options, "--", *wanted]
        if (done := supervise(command, settings, None, TIME_LIMIT.total_seconds())).status:
            said = f"uv took longer than {TIME_LIMIT}" if done.timed_out else " ".join(done.stderr.split())
            raise NotAdded(f"{listing([*wanted, *self.lines])} could not be installed: {redact(said)[-600:]}")


def _overwriting(environment: PythonEnvironment, tracked: Collection[str]) -> set[str]:
    """Find the packages that share most of their modules with a tracked one, as two builds of one project do."""
    modules = {
        str(canonicalize_name(found.name or "")): {
            line.partition(",")[0] for line in (found.read_text("RECORD") or "").splitlines() if ".py," in line
        }
        for found in distributions(path=list(map(str, environment.sites)))
    }
    return {
        other
        for name in modules.keys() & set(tracked)
        for other in modules.keys() - set(tracked)
        if 2 * len(modules[name] & modules[other]) > min(len(modules[name]), len(modules[other]))
    }
