"""Bringing an issue up to date with its incidents. Every step looks before it writes, so any may be repeated."""

from collections.abc import Iterator
from typing import Any

from github.Issue import Issue

from checks.model.report import EndReason
from monitor.config.alerts import GitHub
from monitor.incident import EventKind, Incident
from monitor.receivers.github import marker, text
from monitor.receivers.github.api import MOST_LISTED, GitHubApi
from monitor.receivers.interface import AlertBatch, DeliveryError, Notification, ProbeResult, Receipts, Receiver, Thread
from monitor.receivers.wording import TEST_TEXT, TEST_TITLE


class GitHubIssues(Receiver):
    def __init__(self, settings: GitHub) -> None:
        self._settings, self._api = settings, GitHubApi(settings)

    def close(self) -> None:
        self._api.close()

    def probe(self, *, send: bool) -> Iterator[ProbeResult]:
        with self._api.delivery_errors():
            yield from _probe(self._api, send)

    def list_threads(self) -> Iterator[tuple[Incident, Thread]]:
        with self._api.delivery_errors():
            for issue in self._api.own_issues():
                if found := marker.read(issue.body):
                    thread = self._thread(found.incidents[0].uid, issue)
                    yield from ((incident, thread) for incident in found.incidents)

    def has_arrived(self, batch: AlertBatch, notification: Notification) -> bool:
        with self._api.delivery_errors():
            issue = self._issue(batch.thread) if notification.tried_at and batch.thread.ref else None
            if issue is None:
                return False
            if issue.state == "open" and not batch.first(EventKind.CLOSED):  # even if a lock kept the comment out
                return True
            return marker.note(notification.key) in self._own_comments(issue)

    def send(self, batch: AlertBatch, receipts: Receipts) -> None:
        with self._api.delivery_errors():
            if not batch.thread.ref:
                self._file(batch, receipts)
            elif issue := self._issue(batch.thread):
                self._update(issue, batch, receipts)
            else:
                self._forget(batch, receipts)

    def preview(self, batch: AlertBatch) -> Iterator[tuple[str, str]]:
        settings, (title, body) = self._settings, text.issue(batch)
        place = f"{batch.thread.address}#{batch.thread.ref}" if batch.thread.ref else "that issue"
        if not batch.thread.ref:
            fields = {"Title": [title], "Labels": settings.labels, "Assignees": settings.assignees}
            head = "".join(f"{name}: {', '.join(values)}\n" for name, values in fields.items() if values)
            heading = f"GitHub: new issue in {settings.repo}, unless the bot finds its own for this cause"
            yield heading, f"{head}\n{body}"
        for note in batch.notes:
            yield f"GitHub: comment on {place}", text.comment(batch, note)
        if _closes(batch):
            yield f"GitHub: edit and close {place}", f"Title: {title}\n\n{body}"
        elif batch.thread.ref:
            yield f"GitHub: edit {'and reopen ' * _reopens(batch)}{place}", f"Title: {title}\n\n{body}"

    def _thread(self, key: str, issue: Issue) -> Thread:
        return Thread(key, self._settings.repo, ref=str(issue.number), url=issue.html_url)

    def _issue(self, thread: Thread) -> Issue | None:
        return self._api.issue(thread.address or "", int(thread.ref or 0))

    def _own_comments(self, issue: Issue) -> str:
        return "\n".join(comment.body or "" for comment in issue.get_comments() if self._api.wrote(comment))

    def _file(self, batch: AlertBatch, receipts: Receipts) -> None:
        """File the issue. Its notes stay in the outbox, for the next step."""
        opening = batch.first(EventKind.OPENED) or batch.first(EventKind.RETURNED)
        if opening is None and batch.has_ended:
            receipts.delivered(batch.notifications)
            return
        issue = self._api.create_issue(*text.issue(batch))
        said = [note for note in batch.notifications if note is opening or note not in batch.notes]
        receipts.delivered(said, self._thread(batch.thread.key, issue))

    def _update(self, issue: Issue, batch: AlertBatch, receipts: Receipts) -> None:
        """Comment first, then make one edit for marker and state: an issue never looks finished before it is."""
        self._comment(issue, batch)
        (title, body), earlier = text.issue(batch, issue.body or ""), marker.read(issue.body)
        changes: dict[str, Any] = {"body": body} if body != issue.body else {}
        if earlier and earlier.title == issue.title != title:
            changes["title"] = title
        if issue.state == "open" and _closes(batch):
            mended = all(incident.end_reason in (None, EndReason.RECOVERED) for incident in batch.incidents.values())
            changes |= {"state": "closed", "state_reason": "completed" if mended else "not_planned"}
        elif issue.state == "closed" and _reopens(batch):
            changes |= {"state": "open", "state_reason": "reopened"}
        elif issue.state == "closed" and not batch.has_ended:
            receipts.dismissed("A person closed the issue. It stays closed while the incident lasts.")
        if changes:
            issue.edit(**changes)
        receipts.delivered(batch.notifications)

    def _comment(self, issue: Issue, batch: AlertBatch) -> None:
        """Post the notes that the issue lacks. A closed issue hears nothing until its cause returns."""
        notes = batch.notes
        while notes and issue.state == "closed" and notes[0].kind is not EventKind.RETURNED:
            del notes[0]
        posted = self._own_comments(issue) if notes else ""
        for note in notes:
            if marker.note(note.key) not in posted:
                self._api.comment(issue, text.comment(batch, note))

    def _forget(self, batch: AlertBatch, receipts: Receipts) -> None:
        """Drop what waits for a deleted issue. None is filed while the incident lasts; a return gets a new one."""
        if returned := batch.first(EventKind.RETURNED):
            earlier = [note for note in batch.notifications if note.id < returned.id]
            receipts.delivered(earlier, Thread(batch.thread.key))
        else:
            receipts.dismissed("The issue was deleted. No other is filed while the incident lasts.")
            receipts.delivered(batch.notifications, batch.thread._replace(url=None))


def _closes(batch: AlertBatch) -> bool:
    return batch.has_ended and batch.first(EventKind.CLOSED) is not None


def _reopens(batch: AlertBatch) -> bool:
    return not batch.has_ended and batch.first(EventKind.RETURNED) is not None


def _probe(api: GitHubApi, send: bool) -> Iterator[ProbeResult]:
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
        problem = "the repository is archived" if repo.archived else "issues are turned off in the repository"
        raise DeliveryError(problem)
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
