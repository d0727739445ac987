"""Trying a GitHub token, for `alerts test`."""

from collections.abc import Iterator

from monitor.receivers.github.api import MOST_LISTED, GitHubApi
from monitor.receivers.interface import TEST_TEXT, TEST_TITLE, DeliveryError, ProbeResult


def probe(api: GitHubApi, send: bool) -> Iterator[ProbeResult]:
    settings = api.settings
    if api.login:
        yield ProbeResult("ok", f"the token writes as {api.login}")
    else:
        yield ProbeResult(
            "note",
            f"the token is a bot's and cannot ask its name, so issues of any bot among the newest {MOST_LISTED} "
            'may count as its own: set author, such as "github-actions[bot]"',
        )
    repo = api.repo(settings.repo)
    if repo.archived or repo.has_issues is False:
        raise DeliveryError(
            "the repository is archived" if repo.archived else "issues are turned off in the repository"
        )
    repo.get_issues().get_page(0)
    yield ProbeResult("ok", "it can read the repository's issues")
    for login in settings.assignees:
        if not repo.has_in_assignees(login):
            yield ProbeResult("note", f"{login} cannot be assigned in this repository, so issues are filed without")
    if not send:
        if (settings.labels or settings.assignees) and repo.permissions and not repo.permissions.push:
            yield ProbeResult("note", "without push access, GitHub may drop the labels and assignees")
        yield ProbeResult("note", "only a write shows whether it may write issues: --send files one and closes it")
        return
    issue = repo.create_issue(TEST_TITLE, TEST_TEXT, labels=list(settings.labels))
    issue.edit(state="closed", state_reason="not_planned")
    yield ProbeResult("ok", f"it filed and closed {issue.html_url}")
    if not api.wrote(issue):
        yield ProbeResult("failed", f"it wrote as {issue.user.login}, and would not find its issues: correct author")
    elif any(own.number == issue.number for own in api.own_issues()):
        yield ProbeResult("ok", "it finds that issue among its own, so it will file none twice")
    else:
        yield ProbeResult("failed", "that issue is not in the list of its own, so it could file an incident twice")
    if {label.lower() for label in settings.labels} - {label.name.lower() for label in issue.labels}:
        yield ProbeResult("note", "GitHub dropped the labels: they need push access")
