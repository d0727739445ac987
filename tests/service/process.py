"""The real `serve` command as a process."""

import re
import subprocess
import sys
import threading

import httpx

from tests.service.waiting import until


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
        return self.request("GET", path)

    def request(self, method, path, **options):
        until(lambda: self.said("dashboard is at") or self.process.poll() is not None)
        assert self.process.poll() is None, self.log
        [url] = self.said(r"dashboard is at (http://127\.0\.0\.1:\d+)/")
        return httpx.request(method, url + path, trust_env=False, verify=False, timeout=60, **options)

    def _read(self):
        with self.process.stderr as lines:
            for line in lines:
                self.log.append(line)
