"""Smoke tests on a real PostgreSQL's queue, taken by real workers."""

import json
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import psutil
import psycopg
import pytest

from checks.model import plain
from checks.model.finding import Level
from monitor.config.load import load_config
from monitor.config.settings import Config
from monitor.errors import UsageError
from monitor.history.database import Database
from monitor.jobs.executor import READ_QUEUE
from monitor.jobs.shared_store import SharedStore
from monitor.jobs.smoke_tests import SmokeJob, SmokeResults, smoke_queue
from monitor.jobs.worker import choose_queues
from monitor.scan import Scanner
from monitor.smoke import sandbox
from monitor.smoke.environment import PythonEnvironment
from monitor.smoke.sandbox import Sandbox
from monitor.smoke.supervisor import Limits
from tests.service.waiting import has_ended, until
from tests.smoke.packages import CELL, wheel
from tests.smoke.project import GOOD, RAISES, Project
from tests.support.nightlies import days_ago_now
from tests.support.scanning import Scanning

TOKEN = "open-sesame-7361"
HERE, ON_GPU = smoke_queue(CELL.platform, gpu=False), smoke_queue(CELL.platform, gpu=True)


class Server(ExitStack):
    """Scans as `serve` does, when the test says so."""

    def __init__(self, folder, url, watch):
        super().__init__()
        self.folder, self.url = folder, url
        self.config = load_config(Scanning(folder, url).configure(watch))
        self.database = self.enter_context(Database(url))
        self.scanner = self.enter_context(Scanner(self.config, self.database, serving=True))

    def scan(self):
        return self.scanner.scan(self.config.watch[0]).cells

    def scan_when_hurried(self):
        until(lambda: self.scanner.reads.finished_for(self.config.watch[0]))
        return self.scan()

    def worker(self, **options):
        command = [sys.executable, "-m", "monitor", "worker", "--jobs", "1"]
        process = subprocess.Popen(command, cwd=self.folder, **options)
        self.callback(process.wait)
        self.callback(process.kill)
        return process

    def jobs(self):
        with psycopg.connect(self.url) as connection:
            return connection.execute("SELECT queue_name, args::text FROM procrastinate_jobs ORDER BY id").fetchall()


def smoke_skips(cells):
    return [skip.reason for cell in cells for skip in cell.skipped if skip.level is Level.SMOKE]


def importing(worker):
    """Return the worker's processes that run a package."""
    try:
        children = psutil.Process(worker.pid).children(recursive=True)
        return [child for child in children if "acme" in child.cmdline() and "python" in child.name()]
    except psutil.Error:
        return []


def test_two_workers_share_the_tests_and_one_that_is_killed_loses_none(host, tmp_path, postgres, monkeypatch):
    monkeypatch.setenv("INDEX_TOKEN", TOKEN)
    variants = {"cpu": GOOD, "xpu": RAISES, "cu128": GOOD + "\n"}
    for variant, source in variants.items():
        project = Project(host, f"/{TOKEN}/{variant}", variants=list(variants))
        project.publish(f"import time; time.sleep(2)\n{source}", days_ago_now())
    watch = project.watch | {"index": f"{host.url}/${{INDEX_TOKEN}}/{{variant}}"}
    with Server(tmp_path, postgres.new_database(), watch) as server:
        assert {reason.partition(";")[0] for reason in smoke_skips(server.scan())} == {
            f"no worker tests {CELL.platform}"
        }
        workers = [server.worker(), server.worker()]
        cells = server.scan_when_hurried()
        assert ({cell.verdict for cell in cells}, len(smoke_skips(cells))) == ({"ok"}, 3)
        doomed = until(lambda: next(filter(importing, workers), None))
        [survivor], sandboxed = set(workers) - {doomed}, importing(doomed)
        doomed.kill()
        until(lambda: all(has_ended(process.pid) for process in sandboxed))
        cells = server.scan_when_hurried()
        assert {cell.cell.variant: cell.verdict for cell in cells} == {"cpu": "ok", "xpu": "broken", "cu128": "ok"}
        assert all(Level.SMOKE in cell.checked for cell in cells)
        assert not server.jobs()
        assert not list(tmp_path.glob("cache/smoke/environments/*"))
        survivor.terminate()
        assert survivor.wait(30) == 0


def test_jobs_go_to_their_platform_and_gpu_and_hold_no_secret(host, tmp_path, postgres, monkeypatch):
    monkeypatch.setenv("INDEX_TOKEN", TOKEN)
    platforms = [CELL.platform, "windows-x86_64", "windows-arm64"]
    project = Project(host, f"/{TOKEN}", variants=["cpu", "cu128"], platforms=platforms, inspect=True)
    project.publish(GOOD, days_ago_now())
    index = host.url.replace("//", "//user:hunter2-hunter2@") + "/${INDEX_TOKEN}"
    with Server(tmp_path, postgres.new_database(), project.watch | {"index": index}) as server:
        for queue in (HERE, ON_GPU, "smoke/windows-x86_64"):
            SharedStore(server.database).announce(queue)
        skips = smoke_skips(server.scan())
        assert sum("no worker tests windows-arm64" in reason for reason in skips) == 2
        queues = [queue for queue, _ in server.jobs() if queue != READ_QUEUE]
        assert sorted(queues) == sorted([HERE, ON_GPU, "smoke/windows-x86_64"])
        assert len(queues) < len(server.jobs())
        assert TOKEN not in str(server.jobs())
        assert "hunter2" not in str(server.jobs())


def test_a_smoke_test_that_the_last_release_queued_is_done_with_credentials_from_a_reload(host, tmp_path, postgres):
    file = wheel(host, "acme", {"acme.py": ""})
    host.faults["*"] = lambda request: request.serve() if request.headers["Authorization"] else request.send(401)
    settings = {"imports": [], "script": None, "script_name": "", "seconds": 300.0, "memory": 4 * 10**9}
    job = {
        "watch": "nightly",
        "resolution": {"kind": "pip", "cell": CELL.name, "tracked": ["acme"], "files": [list(file)]},
        "contents": "digest",
        "settings": settings | {"host_provides": None, "gpu": False},
    }
    with Server(tmp_path, postgres.new_database(), Project(host).watch | {"index": host.url}) as server:
        worker, path = server.worker(stderr=subprocess.PIPE, text=True), server.config.path
        assert "waiting for jobs" in worker.stderr.readline()
        path.write_text(path.read_text().replace("http://", "http://user:hunter2-hunter2@"))
        worker.send_signal(signal.SIGHUP)
        assert "reloaded the configuration" in worker.stderr.readline()
        with psycopg.connect(server.url) as connection:
            connection.execute(
                "INSERT INTO procrastinate_jobs (queue_name, task_name, args) VALUES (%s, 'smoke', %s)",
                [HERE, json.dumps({"job": job})],
            )
        until(lambda: not server.jobs())
        assert SmokeResults(SharedStore(server.database)).final(plain.load(SmokeJob, job)).imported == ("acme",)


def test_a_worker_takes_only_what_its_machine_can_do(tmp_path, monkeypatch):
    monkeypatch.setitem(sandbox._SHOWN, "gpu_devices", ("dev/no-such-gpu",))
    assert choose_queues(Config(), reads=True, smoke=True, gpu=False) == [READ_QUEUE, HERE]
    with pytest.raises(UsageError, match="no GPU device"):
        choose_queues(Config(), reads=True, smoke=True, gpu=True)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert choose_queues(Config(), reads=True, smoke=True, gpu=False) == [READ_QUEUE]
    assert choose_queues(Config(sandbox="none"), reads=False, smoke=True, gpu=False) == [HERE]
    with pytest.raises(UsageError, match="install bubblewrap"):
        choose_queues(Config(), reads=False, smoke=True, gpu=False)


@pytest.mark.parametrize(("gpu", "seen"), [(True, "1 device"), (False, "")])
def test_only_a_gpu_job_sees_the_devices(tmp_path, monkeypatch, gpu, seen):
    """A file stands in for the device."""
    (device := tmp_path / "nvidia0").write_text("device")
    monkeypatch.setitem(sandbox._SHOWN, "gpu_devices", (str(device).lstrip("/"),))
    (tmp_path / "files").mkdir()
    command = ["sh", "-c", f"echo $SMOKE_GPU $(cat {device})"]
    command, variables = Sandbox().launch(
        command, PythonEnvironment(Path(sys.prefix)), tmp_path / "files", Limits(), gpu
    )
    assert subprocess.run(command, env=variables, capture_output=True, text=True).stdout.strip() == seen
