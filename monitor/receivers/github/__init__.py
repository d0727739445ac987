"""GitHub: one issue for each incident. Its settings are those of the `[github]` table."""

from monitor.config.alerts import GitHub
from monitor.receivers.interface import Receiver

Settings = GitHub


def connect(settings: GitHub) -> Receiver:
    from monitor.receivers.github.issues import GitHubIssues  # PyGithub is slow to load

    return GitHubIssues(settings)
