"""Running a smoke test: install, import in the sandbox, and try a failure a second time."""

import logging
import re
import shutil
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from checks.linking.system import OPENMP, System
from checks.model.build import Resolution
from checks.model.cell import Platform
from checks.model.smoke import SmokeFailure, SmokeOutcome, SmokeResult, Step
from monitor.config.settings import Config
from monitor.fetch.client import Http
from monitor.progress import Progress, no_progress, showing
from monitor.smoke import harness
from monitor.smoke.environment import PythonEnvironment
from monitor.smoke.installer import EnvironmentMaker
from monitor.smoke.sandbox import Sandbox
from monitor.smoke.settings import GIGABYTE, SmokeSettings
from monitor.smoke.store import HashMismatch, InstallError, Refused, Unsupported
from monitor.smoke.supervisor import Finished, Limits, Stopped, supervise
from monitor.smoke.transcript import MESSAGES, Transcript, TranscriptReader
from monitor.text import printable, redact

log = logging.getLogger(__name__)

MAX_TEXT = 600
MAX_FAILURES = 5  # each costs two more runs
GRACE_SECONDS = 2  # for the harness to say where it hangs
START_SECONDS = 60
KILLED = "SIGKILL"
_HARNESS, _SCRIPT = "smoke_harness.py", "smoke_script.py"


class SmokeTester:
    """Safe to use from several threads. Once `http` is stopped or closed, its methods raise Stopped."""

    def __init__(self, config: Config, http: Http, progress: Progress = no_progress) -> None:
        self._sandbox, self._http, self._progress = Sandbox(config.sandbox != "none"), http, progress
        self.stop = http.close
        self._installer = EnvironmentMaker(http, progress, int(config.smoke_store_gb * GIGABYTE))

    def test(self, resolution: Resolution, settings: SmokeSettings) -> SmokeResult:
        if self._sandbox.problem:
            return SmokeResult(skipped=self._sandbox.problem)
        try:
            with self._installer.install(resolution, settings.uv_decides) as environment:
                return self.test_environment(environment, resolution.tracked, settings)
        except Refused as error:
            file, reason = error.file, printable(redact(error.reason))[:MAX_TEXT]
            failure = SmokeFailure(Step.INSTALL, file.file, SmokeOutcome.REFUSED, "", reason, package=file.name)
            return SmokeResult(failures=(failure,))
        except HashMismatch as error:
            return SmokeResult(skipped=str(error), wrong_hash=(error.file.name, error.served), temporary=True)
        except InstallError as error:
            if self._http.is_stopped():
                raise Stopped("the smoke test was stopped") from None
            return SmokeResult(skipped=str(error), temporary=not isinstance(error, Unsupported))

    def test_environment(
        self, environment: PythonEnvironment, tracked: Sequence[str], settings: SmokeSettings
    ) -> SmokeResult:
        """Test an environment as it stands. The sandbox cannot change it."""
        if self._sandbox.problem:
            return SmokeResult(skipped=self._sandbox.problem)
        if not environment.python:
            return SmokeResult(skipped="the install has no Python interpreter")
        modules = list(dict.fromkeys(settings.imports or chain.from_iterable(map(environment.modules_of, tracked))))
        if not modules and settings.script is None:
            return SmokeResult(skipped="no tracked package has a module to import; name one in `imports`")
        label = f"Importing {', '.join(modules)}" if modules else f"Running {settings.script_name}"
        try:
            with showing(self._progress, label), self._installer.scratch() as folder:
                shutil.copyfile(harness.__file__, folder / _HARNESS)
                (folder / _SCRIPT).write_text(settings.script or "", encoding="utf-8")
                return _Trial(self._sandbox, environment, settings, folder, self._http.is_stopped).run(modules)
        except (InstallError, OSError) as error:
            return SmokeResult(skipped=f"the test could not start: {error}", temporary=True)


@dataclass(frozen=True)
class _Trial:
    sandbox: Sandbox
    environment: PythonEnvironment
    settings: SmokeSettings
    folder: Path  # with the harness and the script
    is_stopped: Callable[[], bool]

    def run(self, modules: list[str]) -> SmokeResult:
        """After a module fails, the later ones are tried without it, so that one fault does not hide another."""
        imported: list[str] = []
        failures: list[SmokeFailure] = []
        skipped, temporary, with_script = None, False, self.settings.script is not None
        while modules or with_script:
            transcript = self._attempt(modules, with_script)
            if (first := transcript.failure) and not self._excuse(first):
                transcript = self._attempt(modules, with_script)
                if not transcript.failure:
                    log.warning("%s failed once (%s), and passed on a second try", first.subject, first.what)
            imported += transcript.imported
            if transcript.script_skipped:
                skipped = f"{self.settings.script_name} asked to be skipped"
            if not (failure := transcript.failure):
                break
            if excuse := self._excuse(failure):
                skipped = skipped or f"{failure.subject or 'Python'} was not tested: {excuse}"
                temporary |= failure.what == KILLED
            else:
                failures.append(failure)
            if failure.step is not Step.IMPORT:
                break
            modules, with_script = modules[modules.index(failure.subject) + 1 :], False
            if modules and (failure.outcome is SmokeOutcome.HUNG or len(failures) == MAX_FAILURES):
                skipped = f"{', '.join(modules)} was not imported, after {failure.subject} failed"
                break
        return SmokeResult(tuple(imported), tuple(failures), skipped, temporary=temporary)

    def _attempt(self, modules: Sequence[str], with_script: bool) -> Transcript:
        settings, script = self.settings, str(self.folder / _SCRIPT) if with_script else ""
        arguments = [str(self.folder / _HARNESS), str(time.time() + settings.seconds), script, *modules]
        finished = self._python(arguments, settings.seconds + GRACE_SECONDS)
        reader = TranscriptReader(self.environment, modules, script, settings.script_name, f"{settings.seconds:g} s")
        transcript = reader.read(finished)
        if transcript.failure and transcript.failure.step is Step.START:
            bare = self._python(["-S", "-c", ""], START_SECONDS)  # in which no package has a say
            if bare.status:
                said = " ".join(bare.stderr.split())[-200:] or f"status {bare.status}"
                raise InstallError(f"the environment's Python does not run here ({said})")
        return transcript

    def _python(self, arguments: list[str], seconds: float) -> Finished:
        limits = Limits(memory=self.settings.memory)
        command = [str(self.environment.python), "-I", "-B", "-u", *arguments]
        command, variables = self.sandbox.launch(command, self.environment, self.folder, limits, self.settings.gpu)
        return supervise(command, variables, self.folder, seconds, limits, self.is_stopped)

    def _excuse(self, failure: SmokeFailure) -> str | None:
        """Return why the failure comes from the test, its sandbox or its machine, so that users need not meet it."""
        confined = self.sandbox.is_confined
        if confined and failure.what == "ModuleNotFoundError" and failure.module:
            missing = failure.module.partition(".")[0]
            if missing.isidentifier() and (folder := self.environment.outside_folder_with(missing)):
                return f"{missing} is installed as editable from {folder}, which the sandbox hides"
        in_script_alone = failure.step is Step.SCRIPT and len(failure.frames) == 1
        if in_script_alone and failure.what in ("SyntaxError", "IndentationError", "TabError"):
            return f"this Python refuses its syntax ({failure.message})"
        if failure.package and self.environment.has_link_script(failure.package):
            return f"it fails in {failure.package}, whose post-link script is never run"
        if failure.outcome in (SmokeOutcome.HUNG, SmokeOutcome.OVER_LIMIT):
            return None
        if failure.what == KILLED:
            return "the system killed the test, most likely for lack of memory"
        # Packages print warnings about drivers and then carry on, so only the last words of a crash count.
        text = failure.text if failure.outcome is SmokeOutcome.RAISED else "\n".join(failure.output[-3:])
        if re.search("|".join(MESSAGES["no_driver"]), text, re.IGNORECASE):
            return "it needs a GPU and its driver, which the testing machine lacks"
        provided = self.settings.host_provides
        host = System(Platform("linux", "x86_64"), host_provides=OPENMP if provided is None else provided)
        for soname in filter(host.promises, re.findall(r"([\w.+-]+\.so[\d.]*): cannot open shared object file", text)):
            return f"it needs {soname}, which users' machines provide and the testing machine lacks"
        denied = (reason for words, reason in MESSAGES["sandbox"].items() if confined and re.search(words, text))
        return next((f"{reason}, which the sandbox does not allow" for reason in denied), None)
