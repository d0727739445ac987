import pytest

from monitor.branch.pull_request import BRANCH, propose
from monitor.errors import StorageError
from tests.branch.repository import git
from tests.support.nightlies import day
from tests.support.receivers import Answer


@pytest.fixture
def pin(repository, run, monkeypatch):
    repository.commit({"ci/pins.txt": "acme==5"})

    def pin(number):
        monkeypatch.chdir(checkout := repository.clone())
        (checkout / "ci/pins.txt").write_text(f"acme=={number}")
        (checkout / "monitor.toml").write_text("what a test left behind")
        return propose({checkout / "ci/pins.txt": day(10 - number)}, "the report")

    return pin


def test_one_pull_request_follows_the_pins_and_holds_nothing_else(repository, pin):
    assert "up to date" in pin(5)
    assert pin(6).startswith("Opened")
    heads = repository.heads
    pin(6)
    assert repository.heads == heads
    pin(7)
    [pull] = repository.github.pulls
    assert (pull["title"], repository.read("ci/pins.txt", BRANCH)) == (f"Pin the nightlies of {day(3)}", "acme==7")
    assert git(repository.origin, "log", "--format=", "--name-only", f"main..{BRANCH}") == "ci/pins.txt\n"
    assert pin(5).startswith("Closed") and pull["state"] == "closed"
    assert BRANCH not in repository.heads


def test_what_a_person_closed_or_added_to_stands(repository, pin):
    pin(6)
    repository.github.pulls[0]["state"] = "closed"
    assert "was closed" in pin(6)
    assert pin(7).startswith("Opened")
    repository.commit({"fix.py": ""}, BRANCH)
    heads = repository.heads
    assert "left alone" in pin(8) and repository.heads == heads


def test_a_refusal_names_the_setting_and_the_next_run_opens_it(repository, pin):
    repository.github.faults["POST */pulls"] = Answer(403, {"message": "GitHub Actions is not permitted"})
    with pytest.raises(StorageError, match="Allow GitHub Actions to create"):
        pin(6)
    repository.github.faults.clear()
    assert pin(6).startswith("Opened")
