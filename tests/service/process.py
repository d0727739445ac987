"""The real `serve` command as a process, and a channel for it to watch."""

import re
import subprocess
import sys
import threading
from datetime import UTC, datetime, timedelta

import httpx

from tests.service.waiting import until
from tests.support.index import Index


class Serve:
    def __init__(self, folder):
        command = [sys.executable, "-m", "monitor", "serve", "--port", "0"]
        self.process = subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, encoding="utf-8")
        self.log = []
        self._reader = threading.Thread(target=self._read)
        self._reader.start()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.wait()

    def wait(self):
        status = self.process.wait(60)
        self._reader.join()
        return status

    def said(self, pattern):
        """What the log has said so far that matches."""
        return re.findall(pattern, "".join(self.log))

    @property
    def scans(self):
        return len(self.said(r"INFO: .*: \d+ cells?, "))

    def get(self, path):
        until(lambda: self.said("dashboard is at") or self.process.poll() is not None)
        assert self.process.poll() is None, self.log
        [url] = self.said(r"dashboard is at (http://127\.0\.0\.1:\d+)/")
        return httpx.get(url + path, trust_env=False, verify=False, timeout=60)

    def _read(self):
        with self.process.stderr as lines:
            for line in lines:
                self.log.append(line)


class Nightlies:
    """An index for each variant, on which torch needs one other package."""

    def __init__(self, host, variants=("cpu",), pythons=("312",)):
        self._host, self._pythons = host, pythons
        self._indexes = {variant: Index(host, f"/{variant}") for variant in variants}
        for index in self._indexes.values():
            index.wheel("filelock", "3.0")

    def publish(self, nights_ago, release="2.9.0", requires=("filelock",)):
        night = datetime.now(UTC) - timedelta(days=nights_ago)
        for variant, index in self._indexes.items():
            for python in self._pythons:
                tag = f"cp{python}-cp{python}-manylinux_2_28_x86_64"
                index.wheel("torch", f"{release}.dev{night:%Y%m%d}+{variant}", tag, requires)

    def remove(self, release):
        for index in self._indexes.values():
            index.remove(f"torch-{release}.dev*")

    def watch(self, every):
        return f"""
            [[watch]]
            name = "torch"
            kind = "pip"
            index = "{self._host.url}/{{variant}}"
            install = ["torch"]
            variants = {list(self._indexes)}
            ready_by = "00:00"
            every = "{every}"
        """
