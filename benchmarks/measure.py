"""Timing whole processes, as users wait for them."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from tests.support.nightlies import day

MONITOR = [sys.executable, "-m", "monitor"]


def earlier_release():
    """The command of another checkout to compare with, if the variable BESIDE names its folder."""
    folder = os.environ.get("BESIDE")
    return folder and ["env", f"PYTHONPATH={Path(folder).resolve()}", sys.executable, "-P", "-m", "monitor"]


class Run(NamedTuple):
    seconds: float
    cpu: float
    megabytes: float
    output: str
    status: int

    @property
    def report(self):
        return json.loads(self.output)["watches"][0]

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.cpu:.2f} s of CPU, {self.megabytes:.0f} MB"


# A child's peak memory starts from its parent's, so a small process in between does the measuring.
_MEASURE = """
import os, subprocess, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:]).pid, 0)
print(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, file=sys.stderr)
sys.exit(os.waitstatus_to_exitcode(status))
"""


def run(command):
    """With bytecode, as an installed program has it."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    done = subprocess.run(
        [sys.executable, "-c", _MEASURE, *map(str, command)], env=environment, capture_output=True, text=True
    )
    return Run(*map(float, done.stderr.splitlines()[-1].split()), done.stdout, done.returncode)


def scan(config, command=MONITOR):
    return run([*command, "scan", "--config", config, "--now", f"{day()}T20:00Z", "--format", "json"])
