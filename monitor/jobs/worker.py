"""A worker: takes reads from the shared queue until it is told to stop, and outlives restarts of the database."""

import asyncio
import logging
import signal
from contextlib import suppress
from typing import Any

import procrastinate
import psycopg
from procrastinate import jobs
from procrastinate.exceptions import ProcrastinateException, UniqueViolation

from monitor.config.settings import Config
from monitor.fetch.cache import Cache
from monitor.history.database import Database
from monitor.jobs.executor import Job
from monitor.jobs.runner import JobRunner
from monitor.jobs.shared_queue import SILENT_SECONDS, TASK, prepare
from monitor.jobs.shared_store import SharedStore

log = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 2
ATTEMPTS = 5  # then the job is dropped, and the next scan asks afresh


class NotDone(Exception):
    """Makes Procrastinate try the job again."""


class Worker:
    def __init__(self, config: Config, database: Database, concurrency: int) -> None:
        prepare(database)
        self._url, self._concurrency = config.database.get_secret_value(), concurrency
        self._runner = JobRunner(config, Cache(config.cache), SharedStore(database))
        self._ended: set[tuple[int | None, int]] = set()  # id and attempt of each job that this worker has ended
        logging.getLogger("procrastinate").setLevel(logging.CRITICAL)  # it logs whole jobs, with tracebacks
        logging.getLogger("psycopg").setLevel(logging.ERROR)

    async def run(self) -> None:
        work = asyncio.create_task(self._keep_working())

        def stop() -> None:
            self._runner.stop()
            work.cancel()

        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop)
        log.info("waiting for files to read, %d at a time", self._concurrency)
        with suppress(asyncio.CancelledError):
            await work
        log.info("stopped")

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

        @app.task(name=TASK, pass_context=True, retry=retry)
        async def read(context: procrastinate.JobContext, job: dict[str, Any]) -> None:
            try:
                if not await asyncio.to_thread(self._runner.do, Job.from_json(job)):
                    raise NotDone
            finally:
                self._ended.add((context.job.id, context.job.attempts))

        async with app.open_async():
            rescue = asyncio.create_task(self._rescue(app))
            try:
                await app.run_worker_async(
                    concurrency=self._concurrency,
                    delete_jobs="always",
                    install_signal_handlers=False,
                    fetch_job_polling_interval=HEARTBEAT_SECONDS,
                    update_heartbeat_interval=HEARTBEAT_SECONDS,
                    stalled_worker_timeout=SILENT_SECONDS,
                )
            finally:
                rescue.cancel()

    async def _rescue(self, app: procrastinate.App) -> None:
        """Puts back the jobs of dead workers, and ours whose end the database missed: both would stay `doing`."""
        manager = app.job_manager
        while True:
            ended = set(self._ended)
            await asyncio.sleep(HEARTBEAT_SECONDS)
            with suppress(ProcrastinateException, psycopg.Error):
                missed = [
                    job for job in await manager.list_jobs_async(status="doing") if (job.id, job.attempts) in ended
                ]
                for job in (*await manager.get_stalled_jobs(seconds_since_heartbeat=SILENT_SECONDS), *missed):
                    await _put_back(app, job)
                self._ended -= ended


async def _put_back(app: procrastinate.App, job: jobs.Job) -> None:
    """A job that keeps killing workers is dropped, and so is one whose twin is already waiting."""
    if job.attempts < ATTEMPTS:
        with suppress(UniqueViolation):
            await app.job_manager.retry_job(job)
            log.info("put back a job that was left unfinished")
            return
    await app.job_manager.finish_job(job, jobs.Status.FAILED, delete_job=True)
