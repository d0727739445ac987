"""Smoke tests for `inspect`: of some files, or of an environment as it stands."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from checks.model.resolution import Resolution
from checks.model.smoke import SmokeResult
from monitor.config.settings import Config
from monitor.fetch.client import Http
from monitor.machine import local_platform
from monitor.progress import Progress
from monitor.smoke.settings import SmokeSettings

if TYPE_CHECKING:
    from monitor.smoke.tester import SmokeTester


class GivenSmokeTests:
    """No result is kept, since whoever asks again has usually changed something."""

    def __init__(self, config: Config, http: Http, progress: Progress, imports: tuple[str, ...]) -> None:
        self._config, self._http, self._progress = config, http, progress
        self._settings = SmokeSettings(imports, memory=SmokeSettings.memory_of(config))

    @cached_property
    def _tester(self) -> "SmokeTester":
        from monitor.smoke.tester import SmokeTester

        return SmokeTester(self._config, self._http, self._progress)

    def of_files(self, resolution: Resolution) -> SmokeResult:
        if resolution.cell.platform != local_platform():
            return SmokeResult(skipped=f"this machine is {local_platform()}, not {resolution.cell.platform}")
        return self._tester.test(resolution, self._settings)

    def of_environment(self, root: Path, library_path: Sequence[str], tracked: Sequence[str]) -> SmokeResult:
        from monitor.smoke.environment import PythonEnvironment

        environment = PythonEnvironment(root, tuple(filter(Path.is_dir, map(Path, library_path))))
        return self._tester.test_environment(environment, tracked, self._settings)
