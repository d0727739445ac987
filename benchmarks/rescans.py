"""Rescans by a real `serve` process when nothing has changed: python -m benchmarks.rescans [matrix] [redirects]

`matrix` is the channel of benchmarks.matrix, beside uv with a warm cache. `redirects` is a host like anaconda.org.
Scans are asked for through the API, one after another; they do the work of four scans a quarter of an hour apart.
"""

import itertools
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

import psutil

from benchmarks import matrix
from benchmarks.measure import scan
from tests.service.process import Serve
from tests.support.host import FileHost
from tests.support.index import Index
from tests.support.nightlies import ARM, LINUX, MAC, WINDOWS, days_ago_now, wheel_tag
from tests.support.scanning import Scanning

TOKEN = "only-for-this-benchmark"
RESCANS = 8
QUIET_SECONDS = 12  # longer than the service takes to notice that its files have been read


class Rescan(NamedTuple):
    seconds: float
    cpu: float
    requests: int

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.cpu:.2f} s of CPU, {self.requests} requests"


def cpu_of(serve):
    return sum(psutil.Process(serve.process.pid).cpu_times()[:2])


def wait_until_idle(serve):
    """The first scans queue files to be read, and further scans follow those."""
    used = -1
    while not serve.scans or cpu_of(serve) > used + 0.2:
        used = cpu_of(serve)
        time.sleep(QUIET_SECONDS)


def rescan(serve, host):
    """Time one scan from the request for it until it is stored."""
    host.seen = []
    scans, cpu, started = serve.scans, cpu_of(serve), time.perf_counter()
    serve.request("POST", "/api/watches/nightly/scan", headers={"Authorization": f"Bearer {TOKEN}"}).raise_for_status()
    while serve.scans == scans:
        time.sleep(0.005)
    return Rescan(time.perf_counter() - started, cpu_of(serve) - cpu, len(host.seen))


def rescans(folder, host, watch):
    Scanning(folder).configure(watch, f'[service]\ntoken = "{TOKEN}"\n')
    with Serve(folder) as serve:
        wait_until_idle(serve)
        rescan(serve, host)  # the first after a change judges again, with what the scan before it has learned
        done = [rescan(serve, host) for _ in range(RESCANS)]
        print(serve.said(r"\d+ cells, .* errors?")[-1])
    usual = Rescan(*map(median, zip(*done, strict=True)))._replace(requests=max(run.requests for run in done))
    print(f"a rescan under serve: {usual} at most")
    return usual


def full_matrix(folder, host):
    channel = matrix.publish(host, 60, days_ago_now())
    usual = rescans(folder, host, channel.watch | {"ready_by": "00:00"})
    host.seen = []
    _, (seconds, cpu) = (matrix.with_uv(channel, folder / "uv") for _ in ("cold", "warm"))
    print(f"uv, warm: {seconds:.2f} s, {cpu:.2f} s of CPU; {seconds / usual.seconds:.1f} times as long")


def like_anaconda(host):
    """36 cells of 3 packages with 20 versions each. Pages give no dates or hashes, and no version holds a date.

    Every file redirects to a signed address, which differs each time and is not valid for HEAD.
    """
    index, signatures = Index(host), itertools.count()
    names, pythons = ["arrays", "solvers", "frames"], [*matrix.PYTHONS, "3.14t"]
    for name, version, platform, python in itertools.product(names, range(20), [LINUX, ARM, WINDOWS, MAC], pythons):
        needs = [] if name == "arrays" else ["arrays"]
        index.wheel(name, f"2.0.dev{version}", wheel_tag(platform, python), needs, sidecar=False)

    def redirect(request):
        if "?signature=" not in request.path:
            return request.send(302, headers={"Location": f"{request.path}?signature={next(signatures)}"})
        return request.send(403) if request.command == "HEAD" else request.serve()

    host.faults["*.whl"], host.latency = redirect, 0.03
    return {"kind": "pip", "index": index.url, "install": names, "pythons": pythons}


def redirects(folder, host):
    watch = like_anaconda(host)
    rescans(folder, host, watch)
    (folder / "scan").mkdir()
    config = Scanning(folder / "scan").configure(watch)
    for state in ("cold", "warm"):
        host.seen = []
        print(f"scan, {state}: {scan(config)}, {len(host.seen)} requests")


if __name__ == "__main__":
    parts = {"matrix": full_matrix, "redirects": redirects}
    for part in sys.argv[1:] or parts:
        with TemporaryDirectory() as scratch, FileHost() as server:
            print(f"{part}:", end=" ")
            parts[part](Path(scratch), server)
