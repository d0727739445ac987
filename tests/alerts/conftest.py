import pytest

from monitor.history.database import Database
from tests.alerts.story import Story
from tests.support.mail import MailServer
from tests.support.receivers import FakeGitHub, FakeSlack, FakeWebhook


@pytest.fixture
def github():
    with FakeGitHub() as server:
        yield server


@pytest.fixture
def slack():
    with FakeSlack() as server:
        yield server


@pytest.fixture
def webhook():
    with FakeWebhook() as server:
        yield server


@pytest.fixture
def mail():
    with MailServer() as server:
        yield server


@pytest.fixture
def story(database, github, slack):
    return Story(database, github, slack)


@pytest.fixture
def quick_story(tmp_path, github, slack):
    """On SQLite alone, for what does not depend on the database."""
    with Database(f"sqlite:///{tmp_path / 'quick.db'}") as database:
        yield Story(database, github, slack)
