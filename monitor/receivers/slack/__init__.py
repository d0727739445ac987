"""Slack: one message for each incident, with its notes as replies. Its settings are those of the `[slack]` table."""

from monitor.config.alerts import Slack
from monitor.receivers.interface import Receiver

Settings = Slack


def connect(settings: Slack) -> Receiver:
    from monitor.receivers.slack.threads import SlackThreads  # slack-sdk is slow to load

    return SlackThreads(settings)
