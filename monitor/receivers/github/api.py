"""GitHub through PyGithub: who the bot is, its issues, and what each failure means."""

import logging
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import islice
from typing import Any

from github import Auth, Consts, Github, GithubException, GithubIntegration
from github.Issue import Issue
from github.IssueComment import IssueComment
from github.Repository import Repository

from monitor import __version__
from monitor.config.alerts import GitHub
from monitor.fetch.hosts import retry_after
from monitor.receivers.interface import TIMEOUT, DeliveryError, secret_of

log = logging.getLogger(__name__)

MOST_LISTED = 3000  # of a repository's newest issues, when the list cannot be narrowed to the bot's own
_HINTS = {
    401: "the token is wrong or has expired",
    403: "the token needs read and write access to issues",
    404: "check the repository's name, and that the token may see it",
    410: "issues are turned off in this repository",
}


class GitHubApi:
    """Use it within `delivery_errors()`."""

    def __init__(self, settings: GitHub) -> None:
        self.settings = settings
        self._repos: dict[str, Repository] = {}
        base_url = settings.api_url or Consts.DEFAULT_BASE_URL
        self._options: dict[str, Any] = {
            "base_url": base_url,
            "retry": None,  # the default repeats a POST whose reply was lost, and sleeps on a rate limit
            "timeout": TIMEOUT,
            "per_page": 100,
            "user_agent": f"nightly-monitor/{__version__}",
            "seconds_between_requests": None,
            "seconds_between_writes": 1 if base_url == Consts.DEFAULT_BASE_URL else None,  # as github.com asks
        }

    @cached_property
    def _app(self) -> GithubIntegration:
        auth = Auth.AppAuth(self.settings.app_id or "", secret_of(self.settings))
        try:
            auth.create_jwt()
        except Exception:  # PyJWT's or cryptography's, by what is wrong with it
            raise DeliveryError("private_key is not an RSA key in PEM form", permanent=True) from None
        return GithubIntegration(auth=auth, **self._options)

    @cached_property
    def _client(self) -> Github:
        if not self.settings.app_id:
            return Github(auth=Auth.Token(secret_of(self.settings)), **self._options)
        installation = self.settings.installation_id
        return self._app.get_github_for_installation(
            installation or self._app.get_repo_installation(*self.settings.repo.split("/")).id
        )

    def close(self) -> None:
        for name in ("_client", "_app"):
            if name in vars(self):
                getattr(self, name).close()

    @cached_property
    def login(self) -> str | None:
        """None for the token of an App or of Actions, which may not ask who it is."""
        if self.settings.app_id:
            return f"{self._app.get_app().slug}[bot]"
        try:
            return self._client.get_user().login
        except GithubException as error:
            if error.status != 403 or _wait(error) is not None:
                raise
            return self.settings.author

    def repo(self, name: str) -> Repository:
        """Fetch a repository before any write: a write to the old name of a renamed repository fails in silence."""
        if name not in self._repos:
            self._repos[name] = self._client.get_repo(name)
        return self._repos[name]

    def own_issues(self) -> list[Issue]:
        """List the bot's issues, oldest first. GitHub's search would lag behind writes."""
        repo = self.repo(self.settings.repo)
        if self.login:
            issues = list(repo.get_issues(state="all", creator=self.login))
        else:
            issues = list(islice(repo.get_issues(state="all"), MOST_LISTED))
        # Reading `pull_request` would cost a request for each issue.
        return [item for item in reversed(issues) if self.wrote(item) and not re.search(r"/pull/\d+$", item.html_url)]

    def wrote(self, item: Issue | IssueComment) -> bool:
        """Tell whether the bot wrote this. Anyone can copy a marker, so it counts only there."""
        if item.user is None:
            return False
        return item.user.login.lower() == self.login.lower() if self.login else item.user.type == "Bot"

    def issue(self, repo: str, number: int) -> Issue | None:
        """Fetch an issue; None once it is deleted, or moved out of the bot's sight."""
        repository = self.repo(repo)
        try:
            return repository.get_issue(number)
        except GithubException as error:
            if error.status in (404, 410):
                return None
            raise

    def create_issue(self, title: str, body: str) -> Issue:
        """File an issue. One assignee that GitHub rejects fails the whole request, so it is then filed without."""
        repo, labels, assignees = self.repo(self.settings.repo), list(self.settings.labels), self.settings.assignees
        if assignees:
            try:
                return repo.create_issue(title, body, labels=labels, assignees=list(assignees))
            except GithubException as error:
                if error.status != 422:
                    raise
        issue = repo.create_issue(title, body, labels=labels)
        if assignees:
            log.warning("GitHub rejected an assignee of %s; `nightly-monitor alerts test` says which", issue.html_url)
            with suppress(GithubException, OSError):
                issue.add_to_assignees(*assignees)  # this passes over those whom it cannot assign
        return issue

    def comment(self, issue: Issue, body: str) -> None:
        """Post a comment. A lock that keeps the bot out loses the comment, not the change of state that follows it."""
        try:
            issue.create_comment(body)
        except GithubException as error:
            if not (error.status == 403 and issue.locked and _wait(error) is None):
                raise

    @contextmanager
    def delivery_errors(self) -> Iterator[None]:
        try:
            yield
        except GithubException as error:
            wait, cause = _wait(error), f"HTTP {error.status} {_message(error)}".strip()
            if wait is None and error.status in _HINTS:
                cause += f" ({self.settings.repo}: {_HINTS[error.status]})"
            raise DeliveryError.of_status(cause, error.status, wait) from None
        except OSError as error:  # as are all errors of requests
            raise DeliveryError.no_answer(error) from None


def _message(error: GithubException) -> str:
    return str(error.data.get("message") or "")[:200] if isinstance(error.data, dict) else ""


def _wait(error: GithubException) -> float | None:
    """Tell how long a rate limit lasts. A 403 is one only if it says so."""
    headers = error.headers or {}
    if (asked := retry_after(headers.get("retry-after"))) is not None:
        return asked
    if error.status not in (403, 429):
        return None
    if str(headers.get("x-ratelimit-remaining")) == "0" and (reset := headers.get("x-ratelimit-reset", "")).isdecimal():
        return int(reset) - time.time()
    return 60 if error.status == 429 or "rate limit" in _message(error).lower() else None
