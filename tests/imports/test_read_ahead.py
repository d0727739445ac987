"""Summaries that other processes make ahead of a trace change nothing but its speed."""

import subprocess
import sys
import time
from contextlib import closing

import pytest

from checks.imports.summary import summarize_module
from checks.model.imports import ImportQuery
from monitor.binaries import summarizer
from monitor.binaries.members import MemberReader, read_ahead
from monitor.binaries.members.tracer import Tracer
from monitor.binaries.package_file import PackageFile
from monitor.binaries.store import CacheStore
from tests.support.index import make_wheel, wheel_name

MEMBERS = {
    "acme/__init__.py": "".join(f"from . import part{number}\n" for number in range(60)),
    **{f"acme/part{number}.py": f"import acme.inner{number}\n" for number in range(60)},
    **{f"acme/inner{number}.py": f"SIZE = {number}\r\n" for number in range(60)},
    "acme/inner59.py": "\nfrom acme.inner3 import SIZE, SHAPE\n",
}


@pytest.fixture
def started(monkeypatch):
    processes, start = [], subprocess.Popen

    def note(*arguments, **options):
        processes.append(start(*arguments, **options))
        return processes[-1]

    monkeypatch.setattr(summarizer.subprocess, "Popen", note)
    return processes


def faults(tmp_path, http):
    path = tmp_path / wheel_name("acme", "1")
    path.write_bytes(make_wheel("acme", "1", members={name: text.encode() for name, text in MEMBERS.items()}))
    store, file = CacheStore(http.cache), PackageFile("acme", "1", path.name, path, path.name)
    query = ImportQuery("linux-x86_64", "3.12", (), ("acme",), True)
    found = Tracer(MemberReader(http, store), store).trace([file], query).faults
    return [(fault.name, str(fault.chain[-1])) for fault in found]


@pytest.mark.parametrize(("threshold", "processes"), [(1000, 0), (5, 2)])
def test_the_trace_is_the_same_and_no_process_outlives_it(tmp_path, http, monkeypatch, started, threshold, processes):
    monkeypatch.setattr(read_ahead, "WORTH_A_PROCESS", threshold)
    assert faults(tmp_path, http) == [("SHAPE", "acme/inner59.py, line 2")]
    deadline = time.monotonic() + 20
    while any(process.poll() is None for process in started) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert [process.poll() is not None for process in started] == [True] * processes


def test_a_process_that_cannot_start_costs_only_time(tmp_path, http, monkeypatch):
    monkeypatch.setattr(read_ahead, "WORTH_A_PROCESS", 5)
    monkeypatch.setattr(sys, "executable", str(tmp_path / "no python"))
    assert faults(tmp_path, http) == [("SHAPE", "acme/inner59.py, line 2")]


def test_the_process_runs_no_sitecustomize_of_the_working_folder(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(f"import os; os.mkdir({str(tmp_path / 'ran')!r})")
    monkeypatch.syspath_prepend(tmp_path)
    with closing(summarizer.Summarizer()) as helper:
        assert helper.summarize("import os").steps == [["import", 1, "os", None]]
    assert not (tmp_path / "ran").exists()


def test_the_process_does_the_work_until_it_is_killed(started, monkeypatch):
    here, text = [], "import os\ndef run(): print('\\N{SNAKE}')\n"
    monkeypatch.setattr(summarizer, "summarize_module", lambda text: here.append(text) or summarize_module(text))
    helper = summarizer.Summarizer()
    assert (helper.summarize(text), here) == (summarize_module(text), [])
    started[0].kill()
    assert (helper.summarize(text), here) == (summarize_module(text), [text])
