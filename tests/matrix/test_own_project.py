"""Cells, targets and findings of a watch with several sources, or with a project."""

from checks.model.finding import Severity
from tests.support.index import Index
from tests.support.nightlies import LINUX, Nightlies, day
from tests.support.project import PipProject, version


def two_sources(host, days_ago):
    project, other = PipProject(host, install=["acme", "arrow"]), Index(host, "/other")
    project.publish(0)
    if days_ago is not None:
        other.wheel("arrow", version(days_ago))
    return project.watch | {"sources": {"arrow": other.url}}


def test_each_source_has_its_own_target_and_a_missed_night_is_said_at_once(host, scan):
    result = scan(two_sources(host, 1))
    missed = result.finding("stale-channel", "arrow")
    assert result.is_quiet() and (missed.severity, missed.summary) == (Severity.INFO, f"arrow was not built on {day()}")
    assert scan(two_sources(host, 1) | {"max_age_days": 0}).causes == [("stale-channel", "arrow")]


def test_a_second_source_that_lists_nothing_is_unknown(host, scan):
    assert scan(two_sources(host, None)).causes == [("source-unreachable", None)]


def test_a_project_has_cells_only_for_its_pythons_and_its_cap_is_named(host, scan, tmp_path):
    watch = Nightlies(host, {"cpu": [LINUX]}).watch | {"project": "."}
    head = '[project]\nname = "lib"\nrequires-python = ">=3.13"\n'
    (tmp_path / "pyproject.toml").write_text(head)
    assert list(scan(watch).cells) == [f"cpu/{LINUX}/3.13"]
    (tmp_path / "pyproject.toml").write_text(head + 'dependencies = ["vision<1.0.0.dev20260319"]')
    conflict = scan(watch).finding("pin-conflict", "vision")
    assert "pyproject.toml needs vision<1.0.0.dev20260319" in conflict.summary and "Loosen" in conflict.fix
