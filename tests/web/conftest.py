from contextlib import ExitStack

import pytest
from fastapi.staticfiles import StaticFiles

from monitor.history.database import Database
from monitor.web.app import create_app
from monitor.web.export import export_site
from monitor.web.site import Site
from tests.web.channel import DAY, NOW, TODAY, WATCH, Channel, bad_pin, configure, missing, store, store_nights
from tests.web.serving import proxy


class Dashboard:
    """A database that a test fills, a clock that it sets, and the dashboard over both."""

    def __init__(self, stack, server, folder, database, text=WATCH):
        self._stack, self._server, self._folder = stack, server, folder
        self.now, self.database, self.config = NOW, database, configure(folder, text)
        self.site = Site(self.config, database, lambda: self.now)
        self.client = stack.enter_context(server.mount(create_app(self.site)))
        self.url, self.get = str(self.client.base_url).removesuffix("/"), self.client.get

    def store(self, report):
        store(self.database, self.config, report)

    def store_nights(self, channel, count):
        store_nights(self.database, self.config, channel, count)

    def tell_story(self):
        """cu130 missed two nights last week, and cu126 has had a bad pin for three nights."""
        gap = missing("cu130/*", TODAY - 7 * DAY, TODAY - 6 * DAY)
        self.store_nights(Channel(faults=[gap, bad_pin("cu126/*", TODAY - 2 * DAY)], listed=12), 9)
        return self

    def publish(self):
        """Export it to a file host, under a path prefix, and return its address there."""
        export_site(self.site, self._folder / "site")
        with self._server.mount(StaticFiles(directory=self._folder / "site", html=True)) as client:
            return str(client.base_url).removesuffix("/")


@pytest.fixture(scope="session")
def server():
    with proxy() as running:
        yield running


@pytest.fixture
def dashboard(server, tmp_path):
    """Makes an empty dashboard, on SQLite unless it is given a database."""
    with ExitStack() as stack:

        def make(text=WATCH, database=None):
            database = database or stack.enter_context(Database(f"sqlite:///{tmp_path / 'history.db'}"))
            return Dashboard(stack, server, tmp_path, database, text)

        yield make


@pytest.fixture(scope="session")
def story(server, tmp_path_factory):
    """For tests that only read."""
    folder = tmp_path_factory.mktemp("story")
    with Database(f"sqlite:///{folder / 'history.db'}") as database, ExitStack() as stack:
        yield Dashboard(stack, server, folder, database).tell_story()


@pytest.fixture(scope="session")
def published_story(story):
    return story.publish()
