import os
import signal
import threading

import pytest

from checks.model.evidence import Unknown
from monitor.binaries.child import Child


class Parent:
    def __init__(self):
        self.pids, self.asked = [], threading.Event()

    def note(self, pid):
        self.pids.append(pid)
        self.asked.set()
        return len(self.pids)

    def refuse(self):
        raise Unknown("a host", "timed out")


class Worker:
    def __init__(self, parent):
        self.parent, self.calls = parent, 0

    def __call__(self, order):
        self.calls += 1
        noted = self.parent.note(os.getpid())
        match order:
            case "ask":
                self.parent.refuse()
            case "fail":
                raise KeyError("a bug")
            case "die":
                os.kill(os.getpid(), signal.SIGKILL)
            case "hang":
                signal.pause()
        return self.calls, noted


@pytest.fixture
def parent():
    return Parent()


@pytest.fixture
def child(parent):
    child = Child(Worker, parent)
    yield child
    child.close()
    for pid in parent.pids:
        with pytest.raises(ProcessLookupError):
            os.kill(pid, 0)


def test_one_object_serves_every_call_and_can_call_back(child, parent):
    assert [child("count"), child("count")] == [(1, 1), (2, 2)]
    assert parent.pids[0] == parent.pids[1] != os.getpid()


@pytest.mark.parametrize(
    ("order", "error", "message"),
    [("ask", Unknown, "timed out"), ("fail", KeyError, "a bug"), ("die", Unknown, "ended")],
)
def test_a_failure_reaches_the_caller_and_the_next_call_starts_afresh(child, order, error, message):
    with pytest.raises(error, match=message):
        child(order)
    assert child("count") == (1, 2)


def test_closing_ends_a_call_under_way(child, parent):
    closing = threading.Thread(target=lambda: parent.asked.wait() and child.close())
    closing.start()
    with pytest.raises(Unknown, match="ended"):
        child("hang")
    closing.join()
    with pytest.raises(Unknown, match="stopped"):
        child("count")


def test_the_working_folder_cannot_stand_in_for_a_module(child, tmp_path, monkeypatch):
    (tmp_path / "pickle.py").write_text("raise SystemExit(1)")
    monkeypatch.chdir(tmp_path)
    assert child("count") == (1, 1)


def test_what_python_prints_as_it_starts_is_passed_over(child, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("print('Welcome', flush=True); print('to the cluster', end='')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert child("count") == (1, 1)
