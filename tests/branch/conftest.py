import shutil
from contextlib import ExitStack

import pytest

from tests.branch.repository import BRANCH, Repository


@pytest.fixture
def repository(tmp_path, host, monkeypatch):
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    with ExitStack() as stack:
        yield Repository(tmp_path, host, stack)


@pytest.fixture
def run(repository, commands, monkeypatch):
    """Runs a command on the branch, in a fresh checkout unless it is given one."""
    for name, value in repository.variables.items():
        monkeypatch.setenv(name, value)

    def run(*words, checkout=None, branch=BRANCH):
        monkeypatch.chdir(checkout or repository.clone())
        return commands(None, *words, "--branch", branch)

    return run
