"""Whatever happens to a channel and its monitor, pip with the served constraints gets no bad or untested build.

PROOF_HISTORIES=200 runs more of them.
"""

import json
import multiprocessing
import os
import random
import shutil
from datetime import UTC, datetime, time, timedelta
from urllib.parse import unquote, urlsplit

import pytest

from checks.context.install import InstallContext
from checks.model.evidence import Waiting
from checks.model.smoke import SmokeFailure, SmokeOutcome, SmokeResult, Step
from monitor.config.load import load_config
from monitor.history.database import Database
from monitor.machine import local_platform, local_python
from monitor.scan import Depth, Scanner
from monitor.web.site import Site
from tests.support.index import Index
from tests.support.nightlies import day, wheel_tag
from tests.support.project import PipProject, version
from tests.web.serving import serving

HISTORIES, STEPS = int(os.environ.get("PROOF_HISTORIES", 2)), 16
TAGS = "py3-none-any", wheel_tag(local_platform(), local_python())
BUILDS = {  # what each does when it is imported, and what it requires beside `helper`
    "good": ("", []),
    "fails on paper": ("import mempool\n", []),
    "fails when run": ("", []),
    "unresolvable": ("", ["absent"]),
    "other CUDA": ("", ["nvidia-cublas-cu11"]),  # an error that may be muted
}


def run_pip(*arguments):
    from pip._internal.cli.main import main

    os.environ.clear()
    os.environ["PIP_CONFIG_FILE"] = os.devnull
    main(["install", "-qqq", "--dry-run", "--no-cache-dir", "--disable-pip-version-check", "--retries=0", *arguments])


class World:
    """A channel with an extra index, and a testing machine whose results live in the cache."""

    def __init__(self, seed, host, scan):
        self.random, self.host, self.scan = random.Random(seed), host, scan
        self.extra = Index(host, "/extra")
        cell = {"platforms": [local_platform()], "pythons": [local_python()], "variants": ["cu126"]}
        self.project = PipProject(host, extra_indexes=[self.extra.url], inspect="sample", smoke=True, **cell)
        self.lists_hashes = self.random.random() < 0.5
        for name in ("helper", "nvidia-cublas-cu11"):
            self.extra.wheel(name, "1.0", "py3-none-any", members={"data.txt": b""})
        self.days_ago, self.scans, self.machine, self.is_muted = 20, 0, "runs", False
        self.kinds, self.passed, self.cached, self.story = {}, set(), set(), []

    def upload(self, days_ago, kind=None):
        kind = kind or self.random.choice(["good"] * 3 + list(BUILDS))
        code, requires = BUILDS[kind]
        members, tag = {"acme/__init__.py": f"{code}# {'x' * len(self.kinds)}\n"}, self.random.choice(TAGS)
        path = self.project.publish(days_ago, members, ["helper", *requires], tag=tag, sha256=self.lists_hashes)
        self.kinds[self.host.content(path)] = kind
        return f"{path.rpartition('/')[2]} ({kind})"

    def new_night(self):
        self.days_ago -= 1
        return self.upload(self.days_ago)

    def upload_again(self):
        return self.upload(self.days_ago + self.random.randrange(3))

    def delist(self):
        self.project.index.remove(f"acme-{(gone := version(self.days_ago + self.random.randrange(3)))}-*")
        return gone

    def outage(self):
        self.host.faults[(paths := self.random.choice(["/extra/*", "/simple/acme/", "/simple/files/*"]))] = 401
        return paths

    def change_machine(self):
        self.machine = self.random.choice(["runs", "runs", "is busy", "has no sandbox"])
        return self.machine

    def change_mute(self):
        self.is_muted = not self.is_muted

    def lose_cache(self):
        shutil.rmtree(self.scan.folder / "cache", ignore_errors=True)
        self.cached.clear()

    def step(self):
        self.host.faults.clear()
        events = [self.new_night] * 3 + [self.upload_again, self.change_machine] * 2
        events += [self.delist, self.outage, self.change_mute, self.lose_cache]
        for event in self.random.choices(events, k=self.random.randint(1, 3)):
            self.story.append(f"{event.__name__} {event() or ''}")

    def content(self, url):
        return self.host.content(unquote(urlsplit(url).path))

    def smoke(self, context):
        content = self.content(context.tracked[0].url)
        if content not in self.cached and self.machine == "is busy":
            raise Waiting
        if content not in self.cached and self.machine == "has no sandbox":
            return SmokeResult(skipped="no sandbox can be made")
        self.cached.add(content)
        if self.kinds[content].startswith("fails"):
            return SmokeResult(failures=(SmokeFailure(Step.IMPORT, "acme", SmokeOutcome.RAISED, "ImportError"),))
        self.passed.add(content)
        return SmokeResult(imported=("acme",))

    def scan_and_install(self, processes):
        """Return the bytes of the wheel that pip takes, if it succeeds."""
        mute = '[[mute]]\ncheck = "cuda-mismatch"\n' * self.is_muted
        config, self.scans = load_config(self.scan.configure(self.project.watch, mute)), self.scans + 1
        now = datetime.combine(day(self.days_ago), time(16), UTC) + timedelta(minutes=self.scans)
        (report := self.scan.folder / "pip.json").unlink(missing_ok=True)
        with Database(self.scan.database_url) as database:
            with Scanner(config, database) as scanner:
                scanner.scan(config.watch[0], now=now, depth=Depth(inspect=self.random.random() < 0.2))
                if self.random.random() < 0.3:
                    scanner.scan(config.watch[0], now=now, depth=Depth(quick=True))
            with serving(Site(config, database)) as client:
                address = str(client.base_url.join("watches/nightly/constraints/cu126.txt"))
                sources = "--index-url", self.project.index.url, "--extra-index-url", self.extra.url
                options = "--pre", "--no-deps", "--no-input", "-c", address, "--report", str(report), *sources
                (pip := processes.Process(target=run_pip, args=(*options, "acme"))).start()
                pip.join()
                self.story.append("scan: " + client.get(address).text.partition("\n\n")[2])
        if not report.exists():
            return None
        return self.content(json.loads(report.read_text())["install"][0]["download_info"]["url"])


@pytest.mark.parametrize("seed", range(HISTORIES))
def test_pip_gets_no_build_that_has_an_error_or_waits(seed, host, scan, monkeypatch):
    processes = multiprocessing.get_context("forkserver")  # which spares each run of pip its start
    processes.set_forkserver_preload([__name__, "pip._internal.commands.install"])
    world = World(seed, host, scan)
    monkeypatch.setattr(vars(InstallContext)["smoke"], "_read", world.smoke)
    world.upload(world.days_ago, "good")
    assert world.scan_and_install(processes)
    for _ in range(STEPS):
        world.step()
        if got := world.scan_and_install(processes):
            allowed = ["good", "other CUDA"] if world.is_muted else ["good"]
            assert world.kinds[got] in allowed and got in world.passed, "\n".join(world.story)

    world.host.faults.clear()
    world.machine, world.days_ago = "runs", world.days_ago - 1
    world.upload(world.days_ago, "good")
    assert world.scan_and_install(processes) == list(world.kinds)[-1], "the next good night is pinned at once"
