"""The promise, over random timelines: one issue and one thread for an incident, none lost, none left open."""

import random
from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta

import pytest

from monitor.history.database import Database
from tests.alerts.story import ARM, CELLS, LINUX, pin
from tests.support.receivers import HANG_UP, Answer

CAUSES = {"alpha": ("unresolvable-pin", LINUX), "beta": ("pin-conflict", LINUX), "gamma": ("outranked", ARM)}
FAULTS = (Answer(503), HANG_UP, Answer(429, {"ok": False}, (("Retry-After", 1500),)), Answer(401, {"ok": False}))
GITHUB_WRITES, SLACK_WRITES = ("POST */issues", "POST */comments", "PATCH *"), ("*postMessage", "*chat.update")


@dataclass
class Expected:
    """The rules for one cause in one cell, written apart from the product's."""

    threshold: int
    is_open: bool = False
    streak: int = 0
    since: datetime | None = None
    closed_at: datetime | None = None
    reopened_at: datetime | None = None
    is_flapping: bool = False
    incidents: int = 0
    notes: int = 0

    def scan(self, is_broken, now):
        self.streak = self.streak + 1 if is_broken != self.is_open else 0
        self.since = now if self.streak == 1 else self.since
        if self.streak < self.threshold or (self.is_flapping and now - self.since < timedelta(hours=6)):
            return
        self.is_open, self.streak = is_broken, 0
        if not is_broken:
            self.closed_at, self.is_flapping = now, False
        if is_broken and not (self.closed_at and self.since - self.closed_at <= timedelta(days=7)):
            self.incidents, self.reopened_at = self.incidents + 1, None
            return
        self.notes += 1
        if is_broken:
            self.is_flapping = bool(self.reopened_at and now - self.reopened_at <= timedelta(days=1))
            self.reopened_at = now


@pytest.mark.parametrize("seed", range(2))
def test_faults_outages_lost_replies_and_restarts(story, database_url, webhook, seed):
    story.add_webhook(webhook)
    dice, threshold = random.Random(f"{seed} {story.database.is_postgres}"), 1 + seed % 2
    story.tables["alerts"] = {"open_after": threshold, "close_after": threshold}
    expected, broken = {package: Expected(threshold) for package in CAUSES}, set()

    servers = {story.github: GITHUB_WRITES, story.slack: SLACK_WRITES, webhook: ("POST *",)}

    def scan(unknown=()):
        judged = {package: cause for package, cause in CAUSES.items() if cause[1] not in unknown}
        findings = [pin(cell, check=check, package=name) for name, (check, cell) in judged.items() if name in broken]
        story.store(*findings, verdicts=dict.fromkeys(unknown, "unknown"))
        for package in judged:
            expected[package].scan(package in broken, story.now)

    for _ in range(24):
        broken ^= {package for package in CAUSES if dice.random() < 0.25}
        story.wait(days=dice.choice([0] * 8 + [3, 8]))
        for server, writes in servers.items():
            server.faults = {dice.choice(["*", *writes]): dice.choice(FAULTS)} if dice.random() < 0.3 else {}
            if dice.random() < 0.4:
                server.lose_reply(dice.choice(writes))
        scan(unknown=[cell for cell in CELLS if dice.random() < 0.15])
        if dice.random() < 0.2:  # the process dies before it delivers
            story.database.close()
            story.database = Database(database_url)
            continue
        story.deliver()
        filed = Counter(package for package in CAUSES for issue in story.github.own if package in issue["title"])
        assert all(filed[package] <= rules.incidents for package, rules in expected.items())
        if threshold == 1 and dice.random() < 0.3 and not any(story.owed.values()):
            story.lose_database()
            story.github.faults, story.slack.faults = {}, {}
            scan()
            story.deliver()

    broken.clear()
    for server in servers:
        server.faults, server.afterwards = {}, {}
    for _ in range(3):
        story.wait(hours=6)
        scan()
        story.deliver()
    story.database.close()
    assert story.owed == {"github": 0, "slack": 0}
    for package, rules in expected.items():
        issues = [issue for issue in story.github.own if package in issue["title"]]
        assert [issue["state"] for issue in issues] == ["closed"] * rules.incidents
        assert sum(len(issue["notes"]) for issue in issues) == rules.notes
        told = Counter("thread_ts" in message for message in story.slack.messages if package in message["text"])
        assert (told[False], told[True]) == (rules.incidents, rules.notes)
        posts = {
            post.fields["id"]: post.fields for post in webhook.posts if package in post.fields["incident"]["title"]
        }
        by_incident = sorted(posts.values(), key=lambda post: post["incident"]["key"])  # only each one's are in order
        episodes = (rules.incidents + rules.notes) // 2
        assert [post["event"] for post in by_incident] == ["opened", "closed"] * episodes
