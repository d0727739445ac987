"""Which requests confirm that a listing is absent."""

import pytest

from checks.model.evidence import Unknown
from monitor.sources.health import HealthLedger


class Witness:
    def __init__(self, *alive):
        self.alive, self.asked = alive, []

    def lists_files(self, url):
        self.asked.append(url)
        return url in self.alive

    def is_refused(self, url):
        self.asked.append(url)
        return url not in self.alive


@pytest.fixture
def health():
    health = HealthLedger()
    health.served("index", "index/engine/")
    health.absent("index", "index/helper/", 403)
    return health


def test_a_refusal_is_asked_for_again_after_the_source_was_seen_alive(health):
    assert health.confirm(witness := Witness("index/engine/"))
    assert witness.asked == ["index/engine/", "index/helper/"]


@pytest.mark.parametrize("alive", [(), ("index/engine/", "index/helper/")], ids=["in an outage", "after an outage"])
def test_a_refusal_that_is_not_confirmed_is_unknown_the_second_time(health, alive):
    assert not health.confirm(Witness(*alive))
    with pytest.raises(Unknown, match="nothing else at index answers steadily"):
        health.repeated().absent("index", "index/helper/", 403)


def test_one_sources_outage_does_not_hide_anothers_absence(health):
    health.absent("extra", "extra/engine/", 403)
    assert not health.confirm(Witness("index/engine/"))
    again = health.repeated()
    again.absent("index", "index/helper/", 403)
    assert again.confirm(Witness("index/engine/"))


def test_a_listing_that_an_earlier_scan_was_served_shows_the_source_alive(health):
    later = HealthLedger(known=health.remembered())
    later.absent("index", "index/helper/", 403)
    assert later.confirm(Witness("index/engine/"))
    assert later.remembered() == health.remembered()
