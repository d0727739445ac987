"""Branches of the working folder's remote `origin`, reached through a scratch repository.

It borrows only the checkout's settings for reaching the remote, so no hook runs, and nothing in the checkout changes.
"""

import os
import re
import subprocess
from collections.abc import Mapping
from pathlib import Path

from monitor.errors import StorageError, UsageError
from monitor.text import redact

COMMITTER, EMAIL = "nightly-monitor", "nightly-monitor@users.noreply.invalid"
TIME_LIMIT = 600  # seconds for one command
_BORROWED = re.compile(
    r"(http|credential|url|ssh|protocol|safe)\..*|core\.(sshcommand|askpass|gitproxy)"
    r"|remote\.origin\.(url|pushurl|proxy|proxyauthmethod|uploadpack|receivepack|vcs)"
)
_OWN = {"core.symlinks": "false", "core.attributesFile": os.devnull, "gc.auto": "0", "maintenance.auto": "false"}
_OF_THE_CHECKOUT = re.compile(r"GIT_(CONFIG_.*|DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|.*OBJECT_DIRECTOR.*|TEMPLATE_DIR)")


class GitError(StorageError):
    pass


class Overtaken(Exception):
    """Another run has pushed since the branch was fetched."""


def git(*arguments: str | Path, folder: Path | None = None, variables: Mapping[str, str] | None = None) -> str:
    """Run git, and return what it prints. Raises GitError."""
    try:
        command = ["git", *arguments]
        done = subprocess.run(command, cwd=folder, env=variables, input=b"", capture_output=True, timeout=TIME_LIMIT)
    except OSError as error:
        raise GitError(f"cannot run git: {error.strerror}") from None
    except subprocess.TimeoutExpired:
        raise GitError(f"git {arguments[0]} took longer than {TIME_LIMIT} s") from None
    if done.returncode:
        said = " ".join(done.stderr.decode(errors="replace").split()).removeprefix("fatal: ")
        raise GitError(redact(said)[:600] or f"git {arguments[0]} ended with status {done.returncode}")
    return done.stdout.decode(errors="replace").removesuffix("\n")


class Remote:
    def __init__(self, scratch: Path) -> None:
        """`scratch` is an empty folder. Its `files` become the work tree."""
        top, object_format = git("rev-parse", "--show-toplevel", "--show-object-format").splitlines()
        self.checkout, self.files = Path(top), scratch / "files"
        listed = (entry.partition("\n") for entry in git("config", "--list", "-z").split("\0"))
        settings = [(key, value if given else "true") for key, given, value in listed if _BORROWED.fullmatch(key)]
        if not any(key == "remote.origin.url" for key, _ in settings):
            raise GitError(f"the checkout at {top} has no remote `origin`")
        settings += _OWN.items()
        variables = {name: value for name, value in os.environ.items() if not _OF_THE_CHECKOUT.fullmatch(name)}
        for number, (key, value) in enumerate(settings):
            variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        for role in ("AUTHOR", "COMMITTER"):
            variables |= {f"GIT_{role}_NAME": COMMITTER, f"GIT_{role}_EMAIL": EMAIL}
        self._variables = variables | {
            "GIT_CONFIG_COUNT": str(len(settings)),
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_DIR": str(scratch / "git"),
        }
        self.files.mkdir()
        self.git("init", "--quiet", "--bare", "--template=", f"--object-format={object_format}")

    def git(self, *arguments: str) -> str:
        """Run git in the scratch repository, from the checkout's top, where a relative address of `origin` starts."""
        return git(*arguments, folder=self.checkout, variables=self._variables)

    def head(self, branch: str) -> str | None:
        """Ask the remote for a branch's commit; None if there is no such branch."""
        lines = (line.split("\t") for line in self.git("ls-remote", "origin", _ref(branch)).splitlines())
        return next((commit for commit, ref in lines if ref == _ref(branch)), None)

    def fetch(self, branch: str) -> str | None:
        """Fetch a branch's last commit; None if there is no such branch."""
        try:
            # Kept as one pack, which is quicker than a file for each object.
            self.git("fetch", "--quiet", "--keep", "--depth=1", "--no-tags", "origin", f"+{_ref(branch)}:refs/fetched")
        except GitError:
            if self.head(branch) is None:
                return None
            raise
        return self.git("rev-parse", "refs/fetched")

    def check_out(self, commit: str | None) -> None:
        self._in_files("read-tree", *(("--reset", "-u", commit) if commit else ("--empty",)))
        self._in_files("clean", "--quiet", "--force", "-dx")

    def commit_files(self, message: str) -> str:
        """Commit all of `files`, with no parent."""
        self._in_files("add", "--all", "--force")
        return self.git("commit-tree", "-m", message, self.git("write-tree"))

    def push(self, branch: str, commit: str | None, replacing: str | None) -> None:
        """Set a branch to a commit, or delete it. Raises Overtaken unless it was still at `replacing`."""
        lease = f"--force-with-lease={_ref(branch)}:{replacing or ''}"
        try:
            self.git("push", "--quiet", lease, "origin", f"{commit or ''}:{_ref(branch)}")
        except GitError:
            if (head := self.head(branch)) == replacing:
                raise
            if head != commit:  # else only the answer was lost
                raise Overtaken from None

    def _in_files(self, *arguments: str) -> None:
        git(*arguments, folder=self.files, variables=self._variables | {"GIT_WORK_TREE": str(self.files)})


def check_branch_name(branch: str) -> None:
    if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)*", branch) or re.search(r"\.\.|\.(lock)?(/|$)|^HEAD$|^refs/", branch):
        raise UsageError(f"--branch: {branch!r} is not a branch's name, such as nightly-monitor")


def _ref(branch: str) -> str:
    return f"refs/heads/{branch}"
