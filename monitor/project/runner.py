"""Running a team's command in one install after another, with no sandbox and none of the monitor's tokens."""

import logging
import os
import re
import shlex
import shutil
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from subprocess import STDOUT

from pydantic import SecretStr
from uv import find_uv_bin

from checks.bisection import Outcome, Run
from checks.model.build import Resolution
from checks.model.wording import listing
from monitor.config.addresses import default_index
from monitor.config.settings import Config
from monitor.config.values import Table
from monitor.config.watch import Watch
from monitor.errors import UsageError, explained
from monitor.fetch.client import Http
from monitor.progress import Progress
from monitor.project.declared import PYPROJECT, stand_ins
from monitor.project.pip_files import load_pyproject
from monitor.project.reading import read_declared
from monitor.secrets import is_stand_in, redact, reveal
from monitor.smoke.environment import PythonEnvironment
from monitor.smoke.installer import EnvironmentMaker
from monitor.smoke.settings import GIGABYTE
from monitor.smoke.store import InstallError, Refused
from monitor.smoke.supervisor import supervise

log = logging.getLogger(__name__)

SKIP_STATUS = 125  # as for `git bisect run`
NOT_FOUND_STATUS = 127  # of a shell
TIME_LIMIT = timedelta(hours=1)  # for adding a project, which may have to be compiled
LAST_LINES = 25
# What receivers fall back on, and what a runner of GitHub Actions hands to an action.
_ALWAYS = re.compile(r"(GITHUB|GH|SLACK_BOT|ACTIONS_\w+|INPUT_[\w-]*|NIGHTLY_MONITOR_\w*)_?TOKEN")
SHORTEST = 8  # of a secret that is looked for in other values
_QUOTED = re.compile(r"'[^']*'|\"[^\"$`]*\"")
_SHELL_SYNTAX = re.compile(r"[|&;<>()$`*?~#\n]|^\s*\w+=")
_RULER = re.compile(r"([=_!*-] ?)\1{7,}")  # as wide as the terminal that a test runner saw
_ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


@dataclass(frozen=True)
class Command:
    words: Sequence[str]
    limit: timedelta | None = None  # for each run
    is_test: bool = False  # the watch's own: it runs in the project's folder, and a failure is tried twice; -v shows it

    @classmethod
    def of_test(cls, watch: Watch) -> "Command":
        """Split the test, or hand it to the shell if it needs one."""
        assert watch.test
        shell = ["cmd", "/c"] if sys.platform == "win32" else ["sh", "-ec"]
        words = [*shell, watch.test] if _SHELL_SYNTAX.search(_QUOTED.sub("", watch.test)) else shlex.split(watch.test)
        return cls(words, watch.test_timeout, is_test=True)


class NotAdded(InstallError):
    """The project or a tool could not be installed."""


class Additions:
    """The project and tools, which uv adds from the user's default index, and never over a tracked package's files."""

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


class CommandRunner:
    """Runs the command once for each distinct install, with the watch's project and `tools` added."""

    def __init__(
        self, config: Config, watch: Watch, http: Http, progress: Progress, command: Command, tools: Sequence[str] = ()
    ) -> None:
        self._installer, self.command = EnvironmentMaker(http, progress, int(config.smoke_store_gb * GIGABYTE)), command
        self._additions, self._variables = Additions(watch, tools), without_tokens(config)
        folder = self._additions.folder or (config.path.parent if config.path else Path.cwd())
        self._folder = folder if command.is_test else Path.cwd()
        self._results: dict[Resolution, Run] = {}
        self.runs = 0

    def run(self, resolution: Resolution) -> Run:
        """Raises UsageError if the command cannot be run at all."""
        try:
            while resolution not in self._results:
                with self._installer.install(self._additions.wheels_of(resolution)) as environment:
                    if self._additions.add(environment, resolution, self._variables):
                        self._results[resolution] = self._run_in(environment)
        except InstallError as error:
            if isinstance(error, NotAdded) and not self.runs:
                raise UsageError(str(error)) from None
            self._results[resolution] = Run(Outcome.BAD if isinstance(error, Refused) else Outcome.SKIPPED, str(error))
        return self._results[resolution]

    def _run_in(self, environment: PythonEnvironment) -> Run:
        variables, (name, *arguments) = environment.variables(self._variables), self.command.words
        program = shutil.which(self._folder / name if "/" in name else name, path=variables["PATH"])
        if program is None and not self.runs:
            hint = "; a command with arguments is not put in quotes" if " " in name else ""
            raise UsageError(f"there is no command {name}, in the install or on PATH{hint}")
        if program is None:  # a script of the install that this night lacks
            return Run(Outcome.BAD, f"there is no command {name}")
        if not self.runs and _runs_another_python(Path(program), environment):
            problem = f"{program} has a Python of its own, which will not see the nights"
            if self.command.is_test:
                raise UsageError(f"test: {problem}; add {name} to the project's requirements, or to `install`")
            log.warning("%s; install it with --with", problem)
        command = environment.activated([str(program), *arguments])
        run = self._run_once(command, variables)
        if run.outcome is Outcome.BAD and self.command.is_test:
            run = self._run_once(command, variables)
            if run.outcome is Outcome.GOOD:
                log.warning("the test failed once and then passed, so it counts as passing")
        # The environment's folder is another in every run, and tells upstream nothing.
        return run._replace(output=tuple(line.replace(f"{environment.prefix}{os.sep}", "") for line in run.output))

    def _run_once(self, command: Sequence[str], variables: Mapping[str, str]) -> Run:
        limit, show = self.command.limit, not self.command.is_test or log.isEnabledFor(logging.DEBUG)
        with explained(OSError, UsageError, f"{command[0]} cannot be run"):
            seconds = limit.total_seconds() if limit else None
            done = supervise(command, variables, self._folder, seconds, stderr=STDOUT, echo=show)
        text, status = _RULER.sub(r"\1\1\1", _ESCAPE.sub("", done.stdout[-(64 << 10) :])), done.status
        lines = (line.rstrip().rpartition("\r")[2] for line in text.split("\n"))
        output = tuple(line.expandtabs(4) for line in lines if line)[-LAST_LINES:]
        if status == NOT_FOUND_STATUS and self.command.is_test and not self.runs:
            raise UsageError(f"test: a command was not found: {' '.join(output[-1:])}")
        self.runs += 1
        if done.timed_out:
            return Run(Outcome.BAD, f"still running after the limit of {limit}", output)
        outcome = {0: Outcome.GOOD, SKIP_STATUS: Outcome.SKIPPED}.get(status, Outcome.BAD)
        return Run(outcome, f"exit status {status}" if status >= 0 else f"signal {-status}", output)


def _runs_another_python(program: Path, environment: PythonEnvironment) -> bool:
    """Whether a script, such as a `pytest` on the user's PATH, names an interpreter outside the environment."""
    if program.is_relative_to(environment.prefix) or not os.access(program, os.R_OK):
        return False
    with program.open("rb") as script:
        first_word = script.readline(500).removeprefix(b"#!").split()[:1]
    return any(word.startswith(b"/") and word.rpartition(b"/")[2].startswith(b"python") for word in first_word)


def without_tokens(config: Config) -> dict[str, str]:
    """Leave out what holds a receiver's, the service's or the database's secret, and what supplies a source's."""
    secrets = [secret for secret in _secrets(config) if not secret.startswith("sqlite:")]
    secrets += (value for name, value in os.environ.items() if _ALWAYS.fullmatch(name))
    if any(secret.startswith("postgresql:") for secret in secrets):
        secrets += filter(None, [os.environ.get("PGPASSWORD")])
    named = re.findall(r"\$\{\s*(\w+)\s*\}", config.path.read_text("utf-8-sig")) if config.path else []

    def is_token(name: str, value: str) -> bool:
        supplies = is_stand_in(name) or redact(value) != value or any(value in secret for secret in secrets)
        holds = any(secret in value for secret in secrets if len(secret) >= SHORTEST)
        return bool(_ALWAYS.fullmatch(name) or holds or (name in named and value and supplies))

    return {name: value for name, value in os.environ.items() if not is_token(name, value.strip())}


def _secrets(value: object) -> Iterator[str]:
    if isinstance(value, SecretStr):
        yield value.get_secret_value()
    elif isinstance(value, Table | tuple):
        for part in value:
            yield from _secrets(part)


def _overwriting(environment: PythonEnvironment, tracked: Collection[str]) -> set[str]:
    """Find the packages that share most of their modules with a tracked one, as two builds of one project do."""
    files = PythonEnvironment(environment.prefix).site_files  # as the records now stand
    modules = {name: {path for path in paths if path.endswith(".py")} for name, paths in files.items()}
    return {
        other
        for name in modules.keys() & set(tracked)
        for other in modules.keys() - set(tracked)
        if 2 * len(modules[name] & modules[other]) > min(len(modules[name]), len(modules[other]))
    }
