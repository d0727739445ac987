"""Which requests confirm that a listing is absent."""

import pytest

from monitor.fetch.liveness import Liveness


@pytest.fixture
def liveness():
    liveness = Liveness()
    liveness.asked, liveness.is_up = [], True
    liveness.lists_files = lambda url: liveness.asked.append(url) or liveness.is_up
    liveness.is_refused = lambda url: liveness.asked.append(url) or True
    liveness.served("index", "index/engine/")
    liveness.absent("index", "index/early/", 403)
    return liveness


def test_an_absence_that_was_confirmed_during_the_scan_is_not_asked_about_again(liveness):
    liveness.confirm_early()
    assert liveness.confirm()
    assert liveness.asked == ["index/engine/", "index/early/"]


def test_an_outage_that_starts_after_the_early_confirmation_is_found(liveness):
    liveness.confirm_early()
    liveness.is_up = False
    liveness.absent("index", "index/late/", 403)
    assert not liveness.confirm()


def test_an_early_confirmation_that_fails_leaves_the_question_open(liveness):
    liveness.is_up = False
    liveness.confirm_early()
    liveness.is_up = True
    assert liveness.confirm()
    assert liveness.asked[-2:] == ["index/engine/", "index/early/"]
