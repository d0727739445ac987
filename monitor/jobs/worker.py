"""A worker: takes jobs from the shared queue until it is told to stop, and outlives restarts of the database."""

import asyncio
import logging
import signal
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import procrastinate
import psycopg
from procrastinate import jobs
from procrastinate.exceptions import ProcrastinateException, UniqueViolation

from checks.model import plain
from monitor.config.settings import Config
from monitor.errors import StorageError, UsageError
from monitor.fetch.cache import Cache
from monitor.history.database import Database
from monitor.jobs.executor import READ_QUEUE, Job
from monitor.jobs.reloading import on_hangup, reloaded, require_variables
from monitor.jobs.runner import JobRunner
from monitor.jobs.shared_queue import READ_TASK, SMOKE_TASK, prepare
from monitor.jobs.shared_store import SharedStore
from monitor.jobs.smoke_tests import SmokeJob, smoke_queue
from monitor.machine import local_platform
from monitor.smoke.sandbox import Sandbox, has_gpu

log = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 2
SILENT_SECONDS = 15  # a worker whose heartbeat is older counts as dead
ATTEMPTS = 5  # then the job is dropped, and the next scan asks afresh


class NotDone(Exception):
    """Makes Procrastinate try the job again."""


def choose_queues(config: Config, reads: bool, smoke: bool, gpu: bool) -> list[str]:
    """Return the queues that this machine can take of those asked for. Raises UsageError if it is of no use."""
    if gpu and not has_gpu():
        raise UsageError("--gpu: this machine has no GPU device (/dev/nvidia*, /dev/kfd, /dev/dri or /dev/dxg)")
    if smoke and (problem := Sandbox(config.sandbox != "none").problem):
        if gpu or not reads:
            raise UsageError(problem)
        if any(watch.smoke for watch in config.watch):
            log.warning("this worker takes no smoke tests: %s", problem)
        smoke = False
    wanted = {READ_QUEUE: reads, smoke_queue(local_platform(), False): smoke, smoke_queue(local_platform(), True): gpu}
    return [queue for queue, taken in wanted.items() if taken]


class Worker:
    def __init__(self, config: Config, database: Database, concurrency: int, queues: Sequence[str]) -> None:
        require_variables(config, for_worker=True)
        prepare(database)
        self._store, self._queues = SharedStore(database), list(queues)
        self._url, self._concurrency = config.database.get_secret_value(), concurrency
        self._runner = JobRunner(config, Cache(config.cache), self._store)
        self._ended: set[tuple[int | None, int]] = set()  # id and attempt of each job that this worker has ended
        logging.getLogger("procrastinate").setLevel(logging.CRITICAL)  # it logs whole jobs, with tracebacks
        logging.getLogger("psycopg").setLevel(logging.ERROR)

    def run(self) -> None:
        """Work until SIGTERM or SIGINT."""
        # psycopg cannot use the loop that Windows has by default.
        with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner:
            runner.run(self._run())

    async def _run(self) -> None:
        work, loop = asyncio.create_task(self._keep_working()), asyncio.get_running_loop()

        def stop() -> None:
            self._runner.stopping.set()
            work.cancel()

        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop))
        on_hangup(lambda: loop.call_soon_threadsafe(self._reload))
        names = ", ".join("reads" if queue == READ_QUEUE else queue for queue in self._queues)
        log.info("waiting for jobs (%s), %d at a time", names, self._concurrency)
        with suppress(asyncio.CancelledError):
            await work
        log.info("stopped")

    def _reload(self) -> None:
        """Jobs under way go on as they began."""
        if config := reloaded(self._runner.config, for_worker=True):
            self._runner.config = config
            log.info("reloaded the configuration")

    async def _keep_working(self) -> None:
        while True:
            try:
                await self._work()
            except (ProcrastinateException, psycopg.Error) as error:
                log.warning("lost the database (%s); trying again", str(error.__cause__ or error).partition("\n")[0])
            await asyncio.sleep(HEARTBEAT_SECONDS)

    async def _work(self) -> None:
        app = procrastinate.App(connector=procrastinate.PsycopgConnector(conninfo=self._url, min_size=1, max_size=4))
        retry = procrastinate.RetryStrategy(max_attempts=ATTEMPTS, linear_wait=HEARTBEAT_SECONDS)
        for name in (READ_TASK, SMOKE_TASK):
            app.task(name=name, pass_context=True, retry=retry)(self._do)
        async with app.open_async():
            rescue, announce = asyncio.create_task(self._rescue(app)), asyncio.create_task(self._announce())
            try:
                await app.run_worker_async(
                    queues=self._queues,
                    concurrency=self._concurrency,
                    delete_jobs="always",
                    install_signal_handlers=False,
                    fetch_job_polling_interval=HEARTBEAT_SECONDS,
                    update_heartbeat_interval=HEARTBEAT_SECONDS,
                    stalled_worker_timeout=SILENT_SECONDS,
                )
            finally:
                rescue.cancel()
                announce.cancel()

    async def _do(self, context: procrastinate.JobContext, job: dict[str, Any]) -> None:
        try:
            loaded = plain.load(Job, job) if context.job.task_name == READ_TASK else plain.load(SmokeJob, job)
            if not await asyncio.to_thread(self._runner.do, loaded):
                raise NotDone
        finally:
            self._ended.add((context.job.id, context.job.attempts))

    async def _announce(self) -> None:
        while True:
            with suppress(StorageError):
                for queue in self._queues:
                    await asyncio.to_thread(self._store.announce, queue)
            await asyncio.sleep(SILENT_SECONDS)

    async def _rescue(self, app: procrastinate.App) -> None:
        """Put back the jobs of dead workers, and ours whose end the database missed: both would stay `doing`."""
        manager = app.job_manager
        while True:
            ended = set(self._ended)
            await asyncio.sleep(HEARTBEAT_SECONDS)
            with suppress(ProcrastinateException, psycopg.Error):
                doing = await manager.list_jobs_async(status="doing")
                missed = [job for job in doing if (job.id, job.attempts) in ended]
                for job in (*await manager.get_stalled_jobs(seconds_since_heartbeat=SILENT_SECONDS), *missed):
                    await _put_back(app, job)
                self._ended -= ended


async def _put_back(app: procrastinate.App, job: jobs.Job) -> None:
    """Queue a job again, unless it keeps killing workers or its twin is already waiting."""
    if job.attempts < ATTEMPTS:
        with suppress(UniqueViolation):
            await app.job_manager.retry_job(job)
            log.info("put back a job that was left unfinished")
            return
    await app.job_manager.finish_job(job, jobs.Status.FAILED, delete_job=True)
