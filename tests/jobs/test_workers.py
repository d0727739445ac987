"""Servers and workers as real processes on a real PostgreSQL, killed and restarted at the worst moments."""

import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager, suppress

import psycopg
import pytest

from monitor.errors import StorageError
from monitor.history import queries
from monitor.history.database import Database
from tests.service.process import Serve
from tests.service.waiting import until
from tests.support.gpu_nightlies import GpuNightlies
from tests.support.libraries import NCCL_2_19
from tests.support.nightlies import days_ago_now
from tests.support.postgres import Postgres, find_programs
from tests.support.receivers import FakeGitHub
from tests.support.scanning import Scanning, toml_table


class Cluster(ExitStack):
    """Tonight's build lacks an NCCL symbol, and its download stalls until `flowing` is set."""

    def __init__(self, host, folder, database_url):
        super().__init__()
        self.folder, self.url = folder, database_url
        self.channel, self.github = GpuNightlies(host), self.enter_context(FakeGitHub())
        self.channel.compile(days_ago_now() + 1)
        self.channel.compile(days_ago_now(), uses=NCCL_2_19)
        self.downloading, self.flowing = threading.Event(), threading.Event()
        self.callback(self.flowing.set)
        host.faults["*/engine-*.whl"] = self._stall
        github = toml_table("[github]", {"repo": "acme/builds", "token": FakeGitHub.TOKEN, "api_url": self.github.url})
        Scanning(folder, database_url).configure(self.channel.watch | {"every": "2s", "ready_by": "00:00"}, github)
        self.database = self.enter_context(Database(database_url))

    def _stall(self, request):
        if request.command == "GET" and request.headers["Range"] != "bytes=0-255":  # a scan looks at a file's start
            self.downloading.set()
            self.flowing.wait(60)
        request.serve()

    def server(self):
        return self.enter_context(Serve(self.folder))

    def worker(self):
        process = subprocess.Popen([sys.executable, "-m", "monitor", "worker"], cwd=self.folder)
        self.callback(process.wait)
        self.callback(process.kill)
        return process

    def cell(self):
        with suppress(StorageError), self.database.read() as session:
            return next((report.cells[0] for report in queries.latest_reports(session, ["nightly"])), None)

    def is_settled(self):
        """Judged from its binaries, with a last good build, and reported."""
        return (cell := self.cell()) and cell.verdict == "broken" and cell.last_good and self.github.issues

    def jobs_left(self):
        with psycopg.connect(self.url) as connection:
            return connection.execute("SELECT count(*) FROM procrastinate_jobs").fetchone()[0]


@contextmanager
def own_postgres():
    if not (programs := find_programs()):
        pytest.skip("PostgreSQL is not installed")
    with Postgres(programs) as server:
        yield server


def test_with_sqlite_the_server_reads_behind_its_scans(host, tmp_path):
    with Cluster(host, tmp_path, f"sqlite:///{tmp_path}/history.db") as cluster:
        cluster.server()
        assert until(cluster.cell).binaries == "waiting"
        cluster.flowing.set()
        until(cluster.is_settled)


def test_a_killed_workers_job_is_finished_by_another_and_two_servers_alert_once(host, tmp_path, postgres):
    with Cluster(host, tmp_path, postgres.new_database()) as cluster:
        servers = cluster.server(), cluster.server()
        waiting = until(cluster.cell)
        assert (waiting.verdict, waiting.binaries) == ("ok", "waiting")
        until(lambda: any(server.said("no worker is running") for server in servers))
        doomed = cluster.worker()
        assert cluster.downloading.wait(60)
        doomed.kill()
        cluster.flowing.set()
        survivor = cluster.worker()
        until(cluster.is_settled)
        servers[0].process.kill()
        scans = servers[1].scans
        until(lambda: servers[1].scans >= scans + 2 and not cluster.jobs_left())
        assert len(cluster.github.issues) == 1
        survivor.terminate()
        assert survivor.wait(30) == 0


def test_the_database_restarts_in_the_middle_of_a_job(host, tmp_path):
    with own_postgres() as postgres, Cluster(host, tmp_path, postgres.new_database()) as cluster:
        server, worker = cluster.server(), cluster.worker()
        assert cluster.downloading.wait(60)
        postgres.stop()
        cluster.flowing.set()
        until(lambda: server.said("cannot use the database"))
        postgres.start()
        until(lambda: cluster.is_settled() and not cluster.jobs_left())
        assert len(cluster.github.issues) == 1
        assert (server.process.poll(), worker.poll()) == (None, None)


def test_a_worker_needs_postgresql(host, scan, cli):
    scan.configure({"kind": "pip", "index": host.url, "install": ["engine"]})
    done = cli("worker")
    assert done.returncode == 2
    assert "PostgreSQL" in done.stderr
