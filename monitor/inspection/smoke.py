"""Smoke tests for `inspect`: of the files given, or of an environment as it stands."""

import hashlib
import os
from collections.abc import Collection
from pathlib import Path

from checks.model.build import Build
from checks.model.resolution import Resolution
from checks.model.smoke import SmokeResult
from monitor.binaries.store import FactStore
from monitor.config.settings import Config
from monitor.fetch.client import Http
from monitor.jobs.smoke_tests import SmokeTests
from monitor.progress import Progress
from monitor.smoke.environment import Environment
from monitor.smoke.settings import SmokeSettings
from monitor.smoke.tester import SmokeTester


class GivenSmokeTests:
    def __init__(
        self,
        config: Config,
        http: Http,
        store: FactStore,
        progress: Progress,
        imports: tuple[str, ...],
        environment: Path | None,
    ) -> None:
        self._tester, self._environment = SmokeTester(config, http, progress), environment
        self._settings = SmokeSettings(imports, memory=SmokeSettings.memory_of(config))
        self._tests = SmokeTests("inspect", self._settings, self._tester, store, None)

    def __call__(self, resolution: Resolution, builds: Collection[Build]) -> SmokeResult:
        """Test an install. An environment can change unseen, so its result is not kept."""
        if self._environment:
            listed = (Path(folder).resolve() for folder in os.environ.get("LD_LIBRARY_PATH", "").split(":") if folder)
            environment = Environment(self._environment, tuple(filter(Path.is_dir, listed)))
            return self._tester.test_environment(environment, resolution.tracked, self._settings)
        keys = sorted(build.native.file.key for build in builds)
        return self._tests.result(resolution, lambda: hashlib.sha256(repr(keys).encode()).hexdigest())
