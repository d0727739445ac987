"""What each of the code's shortcuts saves a warm scan of 152 cells: python -m benchmarks.shortcuts [ROUNDS]

Each is turned off from outside, before the command starts. One that saves less than 5% should be removed.
"""

import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.matrix import publish
from benchmarks.measure import scan
from monitor.fetch.cache import Cache
from tests.support.host import FileHost
from tests.support.scanning import Scanning

WITHOUT = {
    "as it is": "",
    "with the garbage collector on": "gc.disable = gc.enable",
    "on every core": "os.sched_setaffinity = lambda *_: None",
    "through httpx.Client": """
gc.disable()
import httpcore, httpx, ssl
from monitor.fetch.transport import Connection
class Client(httpx.Client):
    def handle_request(self, request):
        built = self.build_request(request.method.decode(), bytes(request.url).decode(), headers=request.headers)
        answer = self.send(built, stream=True)
        return httpcore.Response(answer.status_code, headers=answer.headers.raw, content=answer.stream)
connect, UNUSED = Connection.__init__, ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
def with_client(connection, *arguments):
    connect(connection, *arguments)
    connection.pool = Client(verify=UNUSED, trust_env=False)
Connection.__init__ = with_client
""",
    "with every import at the start": """
gc.disable()
import importlib, pkgutil, checks, monitor
for package in (checks, monitor):
    for module in pkgutil.walk_packages(package.__path__, package.__name__ + "."):
        if not module.name.endswith(("__main__", ".env", ".harness", ".supervisor")):
            importlib.import_module(module.name)
import alembic.command, apprise, conda_package_handling.api
""",
}


def main(rounds, folder):
    with FileHost() as host:
        config = Scanning(folder).configure(publish(host, 60).watch)
        watch = scan(config).report["name"]
        runs = {name: [] for name in WITHOUT}
        for _ in range(rounds):
            for name, change in WITHOUT.items():
                program = f"import gc, os, sys\n{change}\nfrom monitor.cli import main\nmain()"
                Cache(folder / "cache").forget(f"last scan {watch}")  # or no cell would be judged
                runs[name].append(scan(config, [sys.executable, "-c", program]))
                assert len(runs[name][-1].report["cells"]) == 152
    medians = {name: [median(run[part] for run in done) for part in (0, 1)] for name, done in runs.items()}
    usual_seconds, usual_cpu = medians["as it is"]
    for name, (seconds, cpu) in medians.items():
        more_seconds, more_cpu = seconds / usual_seconds - 1, cpu / usual_cpu - 1
        print(f"{name}: {seconds:.2f} s ({more_seconds:+.0%}), {cpu:.2f} s of CPU ({more_cpu:+.0%})")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(int(sys.argv[1]) if sys.argv[1:] else 7, Path(scratch))
