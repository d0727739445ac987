from pathlib import Path

import pytest

from monitor.config.alerts import Alerts, GitHub, Slack
from monitor.config.settings import Config, MuteTable, Service
from monitor.config.watch import Watch
from monitor.receivers import apprise, webhook

PAGE = Path(__file__).parents[2] / "docs" / "reference" / "configuration.md"


@pytest.mark.parametrize(
    "table", [Config, Watch, MuteTable, Service, Alerts, GitHub, Slack, webhook.Settings, apprise.Settings]
)
def test_the_page_on_configuration_names_every_key(table):
    page = (
        PAGE.read_text(encoding="utf-8").replace("`[[", "`").replace("`[", "`").replace("]]`", "`").replace("]`", "`")
    )
    assert [key for key in table.model_fields if f"`{key}`" not in page] == []
