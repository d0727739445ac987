from contextlib import ExitStack

import pytest

from monitor.history.database import Database
from monitor.web.site import Site
from tests.web.channel import DAY, NOW, TODAY, WATCH, Channel, bad_pin, configure, missing, store, store_nights
from tests.web.serving import serving


class Dashboard:
    """A database that a test fills, a clock that it sets, and the dashboard over both."""

    def __init__(self, stack, folder, database, text=WATCH):
        self.now, self.database, self.config = NOW, database, configure(folder, text)
        self.site = Site(self.config, database, lambda: self.now)
        self.client = stack.enter_context(serving(self.site))
        self.url, self.get = str(self.client.base_url), self.client.get

    def store(self, report):
        store(self.database, self.config, report)

    def store_nights(self, channel, count):
        store_nights(self.database, self.config, channel, count)

    def tell_story(self):
        """cu130 missed two nights last week, and cu126 has had a bad pin for three nights."""
        gap = missing("cu130/*", TODAY - 7 * DAY, TODAY - 6 * DAY)
        self.store_nights(Channel(faults=[gap, bad_pin("cu126/*", TODAY - 2 * DAY)]), 9)
        return self


@pytest.fixture
def dashboard(tmp_path):
    """Makes an empty dashboard, on SQLite unless it is given a database."""
    with ExitStack() as stack:

        def make(text=WATCH, database=None):
            database = database or stack.enter_context(Database(f"sqlite:///{tmp_path / 'history.db'}"))
            return Dashboard(stack, tmp_path, database, text)

        yield make


@pytest.fixture(scope="session")
def story(tmp_path_factory):
    """For tests that only read."""
    folder = tmp_path_factory.mktemp("story")
    with Database(f"sqlite:///{folder / 'history.db'}") as database, ExitStack() as stack:
        yield Dashboard(stack, folder, database).tell_story()
