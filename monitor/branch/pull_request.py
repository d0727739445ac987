"""Keeping one pull request open for as long as the pin files differ from those that are committed."""

import os
from collections.abc import Mapping
from contextlib import closing, suppress
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

from github.Repository import Repository
from pydantic import ValidationError

from checks.model.wording import listing
from monitor.branch.git import EMAIL, GitError, Overtaken, Remote, git
from monitor.config.alerts import GitHub
from monitor.errors import StorageError, UsageError
from monitor.receivers.github.api import GitHubApi
from monitor.receivers.interface import DeliveryError

BRANCH = "nightly-pins"
LONGEST_BODY = 60_000  # characters; GitHub takes 65,536
_NEEDS = (
    "it needs `contents: write`, `pull-requests: write` and the repository's setting "
    '"Allow GitHub Actions to create and approve pull requests"'
)


def github_settings() -> GitHub:
    """Read the repository and the token from the variables that Actions uses."""
    variables = {"repo": "GITHUB_REPOSITORY", "token": "GITHUB_TOKEN", "api_url": "GITHUB_API_URL"}
    values = {key: os.environ[name] for key, name in variables.items() if os.environ.get(name)}
    if "token" in values:
        with suppress(ValidationError):
            return GitHub.model_validate(values)
    raise UsageError("--pull-request needs GITHUB_REPOSITORY, as OWNER/NAME, and GITHUB_TOKEN")


def propose(pins: Mapping[Path, date], body: str) -> str:
    """Open, update or close the pull request for these files, given with their nights. Return what was done."""
    with closing(GitHubApi(settings := github_settings())) as api, TemporaryDirectory() as scratch:
        try:
            with api.delivery_errors():
                return _propose(api.repo(settings.repo), Remote(Path(scratch)), pins, body)
        except (GitError, DeliveryError) as error:
            raise StorageError(f"the pull request was not updated ({error}); {_NEEDS}") from None
        except Overtaken:
            return f"Another run has just pushed to {BRANCH}, and sees to the pull request."


def _propose(repo: Repository, remote: Remote, pins: Mapping[Path, date], body: str) -> str:
    base = git("branch", "--show-current") or repo.default_branch
    earlier, parent = remote.fetch(BRANCH), remote.fetch(base)
    if not parent:
        raise UsageError(f"--pull-request: `origin` has no branch {base}")
    if earlier and remote.git("show", "--no-patch", "--format=%ae", earlier) != EMAIL:
        return f"Someone has committed to {BRANCH}, so it is left alone until that branch is deleted."
    pulls = list(repo.get_pulls(state="all", head=f"{repo.full_name.partition('/')[0]}:{BRANCH}").get_page(0))
    pull = next((pull for pull in pulls if pull.state == "open"), None)
    tree = _with_pins(remote, parent, pins)
    if tree == remote.git("rev-parse", f"{parent}^{{tree}}"):
        if not pull:
            return f"The pins in {base} are up to date."
        pull.edit(state="closed")
        remote.push(BRANCH, None, replacing=earlier)
        return f"Closed {pull.html_url}, since the pins in {base} are the right ones."
    title = f"Pin the nightlies of {listing(sorted({str(night) for night in pins.values()}))}"
    is_new = not earlier or _with_pins(remote, earlier, pins) != remote.git("rev-parse", f"{earlier}^{{tree}}")
    if is_new:
        remote.push(BRANCH, remote.git("commit-tree", "-p", parent, "-m", title, tree), replacing=earlier)
    # Cut short, a fence would stay open or lose its start, and outside text come alive.
    body = body if len(body) <= LONGEST_BODY else "The report is in the summary of the workflow's run."
    if pull:
        if is_new or pull.title != title:
            pull.edit(title=title, body=body)
        return f"The pull request is {pull.html_url}"
    if not is_new and any(closed.head.sha == earlier for closed in pulls):
        return "The pull request for these pins was closed. The next move opens another."
    return f"Opened {repo.create_pull(base=base, head=BRANCH, title=title, body=body).html_url}"


def _with_pins(remote: Remote, commit: str, pins: Mapping[Path, date]) -> str:
    """Return a commit's tree with the pin files as they are now."""
    remote.git("read-tree", commit)
    for path in map(Path.resolve, pins):
        if not path.is_relative_to(remote.checkout):
            raise UsageError(f"--pull-request: {path} is not in the checkout")
        blob = remote.git("hash-object", "-w", "--no-filters", str(path))
        name = path.relative_to(remote.checkout).as_posix()
        remote.git("update-index", "--add", "--cacheinfo", f"100644,{blob},{name}")
    return remote.git("write-tree")
