"""Scans of a real index on loopback. tests/imports/test_losses.py holds which losses count."""

import pytest

from checks.model.finding import Severity
from tests.support.project import PipProject, version

CHECK = "files-lost"
CODE = {"acme/gen.py": "def table():\n    return open('data/ops.yaml')", "acme/data/labels.yaml": ""}
WHOLE = CODE | {"acme/data/ops.yaml": "- add"}


@pytest.fixture
def project(host):
    return PipProject(host, inspect="sample")


def test_a_lost_data_file_is_a_warning_with_the_line_that_names_it(project, scan):
    project.publish(1, WHOLE)
    project.publish(0, CODE)
    outcome = scan(project.watch)
    assert outcome.verdicts() == {"ok"} and outcome.finding(CHECK, "acme").severity is Severity.WARNING
    assert f"acme/gen.py, line 2, still names it (last in {version(1)})" in outcome.says(CHECK)


def test_it_lasts_a_week_though_later_nights_lose_nothing(project, scan):
    project.publish(9, WHOLE)
    warned = {}
    for days_ago in (8, 7, 2, 1):
        project.publish(days_ago, CODE)
        warned[days_ago] = (CHECK, "acme") in scan(project.watch, days_ago).causes
    assert warned == {8: True, 7: True, 2: True, 1: False}


def test_it_ends_when_the_file_is_back(project, scan):
    project.publish(2, WHOLE)
    project.publish(1, CODE)
    assert scan(project.watch, 1).causes == [(CHECK, "acme")]
    project.publish(0, WHOLE)
    assert scan(project.watch).is_quiet()


def test_a_first_build_has_lost_nothing(project, scan):
    project.publish(0, CODE)
    assert scan(project.watch).is_quiet()
