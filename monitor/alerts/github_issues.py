"""Bringing an issue up to date with its incidents. Every step looks before it writes, so any may be repeated."""

from collections.abc import Iterator
from typing import Any

from github.Issue import Issue
from sqlmodel import select

from monitor.alerts import issue_text, marker, store
from monitor.alerts.adoption import Filed, adopt, link
from monitor.alerts.github_api import GitHubApi
from monitor.alerts.model import Event, Kind
from monitor.alerts.parcels import Parcel, Round, record, withdraw_muted
from monitor.alerts.tables import GITHUB, EventRow, Message, Thread
from monitor.config.alerts import GitHub


class GitHubIssues:
    def __init__(self, round: Round, settings: GitHub) -> None:
        self._round, self._settings, self._api = round, settings, GitHubApi(settings)
        self._has_looked = False

    def close(self) -> None:
        self._api.close()

    def send(self, parcel: Parcel) -> None:
        """Takes the parcel one step on; what is left of it stays in the outbox. Raises Refusal."""
        with self._api.refusals():
            if parcel.threads and parcel.thread.ref:
                self._update(parcel)
            elif not self._has_looked:
                adopt(self._round, self._filed())
                self._has_looked = True
            elif parcel.muted:  # only after the look: an issue whose reply was lost must still be closed
                with self._round.write() as session:
                    withdraw_muted(session, parcel)
            elif parcel.threads:
                self._file(parcel)
            else:
                self._round.receipt(parcel.messages)

    def _filed(self) -> Iterator[Filed]:
        for issue in self._api.own_issues():
            if found := marker.read(issue.body):
                for incident in found.incidents:
                    yield Filed(incident, found.incidents[0].uid, self._settings.repo, issue.number, issue.html_url)

    def _file(self, parcel: Parcel) -> None:
        title, body = issue_text.issue(parcel.incidents, self._round.config)
        repo, labels = self._settings.repo, list(self._settings.labels)
        issue = self._api.repo(repo).create_issue(title, body, labels=labels)
        event = Event(Kind.FILED, f"Filed as {repo}#{issue.number}.")
        with self._round.write() as session:
            for incident_id, incident in parcel.incidents.items():
                filed = Filed(incident, parcel.thread.key, repo, issue.number, issue.html_url)
                link(session, self._round, session.get_one(Thread, (incident_id, GITHUB)), filed, event)
            record(session, [each for each in parcel.messages if each.kind in (Kind.OPENED, Kind.EDITED)], ())

    def _update(self, parcel: Parcel) -> None:
        """Comments first, then one edit for marker and state: an issue never looks finished before it is."""
        issue = self._api.issue(parcel.thread.address or "", int(parcel.thread.ref or 0))
        if issue is None:
            self._forget(parcel)
            return
        self._comment(issue, parcel)
        text, earlier = (
            issue_text.issue(parcel.incidents, self._round.config, issue.body or ""),
            marker.read(issue.body),
        )
        changes: dict[str, Any] = {"body": text.body} if text.body != issue.body else {}
        if earlier and earlier.title == issue.title != text.title:
            changes["title"] = text.title
        if issue.state == "open" and parcel.has_ended and parcel.first(Kind.RECOVERED):
            changes |= {"state": "closed", "state_reason": "completed"}
        elif issue.state == "closed" and not parcel.has_ended:
            if parcel.first(Kind.RETURNED):
                changes |= {"state": "open", "state_reason": "reopened"}
            else:
                self._dismissed(parcel, "A person closed the issue. It stays closed while the incident lasts.")
        if changes:
            issue.edit(**changes)
        self._round.receipt(parcel.messages)

    def _comment(self, issue: Issue, parcel: Parcel) -> None:
        """A closed issue hears nothing until its cause returns."""
        notes = parcel.notes
        while notes and issue.state == "closed" and notes[0][0].kind != Kind.RETURNED:
            del notes[0]
        posted = [each.body or "" for each in issue.get_comments() if self._api.wrote(each)] if notes else []
        for message, incident in notes:
            if not any(marker.note(message.key) in body for body in posted):
                self._api.comment(issue, issue_text.comment(message, incident, shared=len(parcel.incidents) > 1))

    def _forget(self, parcel: Parcel) -> None:
        """A deleted issue is not filed again while its incident lasts; a return gets a new one."""
        returned = parcel.first(Kind.RETURNED)
        if returned is None:
            self._dismissed(parcel, "The issue was deleted. No other is filed while the incident lasts.")
            for thread in parcel.threads.values():
                thread.url = None
            self._round.receipt(parcel.messages, parcel.threads.values())
            return
        thread = parcel.threads[returned.incident_id or 0]
        thread.key, thread.ref, thread.url = parcel.incidents[thread.incident_id].uid, None, None
        with self._round.write() as session:
            record(session, [each for each in parcel.messages if each.id < returned.id], [thread])
            session.get_one(Message, returned.id).kind = Kind.OPENED.value

    def _dismissed(self, parcel: Parcel, text: str) -> None:
        with self._round.write() as session:
            for incident_id, incident in parcel.incidents.items():
                noted = select(EventRow.id).where(
                    EventRow.incident_id == incident_id,
                    EventRow.kind == Kind.DISMISSED.value,
                    EventRow.time >= incident.opened_at,
                )
                if session.exec(noted).first() is None:
                    store.add_event(session, incident_id, Event(Kind.DISMISSED, text), self._round.now)
