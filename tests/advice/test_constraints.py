"""A variant's constraints, from real scans through the database."""

import os
import subprocess
import sys
from dataclasses import replace

import pytest
from packaging.requirements import Requirement
from uv import find_uv_bin

from checks.advice.locks import variant_constraints
from checks.model.cell import marker_environment
from checks.model.finding import Finding, Level, Severity
from checks.model.status import cell_statuses
from monitor.config.load import load_config
from monitor.history.database import Database
from monitor.web.site import Site
from tests.support.nightlies import LINUX, MAC, WINDOWS, Nightlies, night
from tests.support.project import CELL, PipProject, version
from tests.web.serving import serving


@pytest.fixture
def constraints(scan, commands):
    def constraints(watch, variant="default", at="20:00"):
        scan(watch, at=at)
        assert commands(watch, "export", "site").status == 0
        return (scan.folder / f"site/watches/nightly/constraints/{variant}.txt").read_text()

    return constraints


def applying(text, platform=LINUX, python="3.12"):
    lines = [Requirement(line) for line in text.splitlines() if line and not line.startswith("#")]
    markers = marker_environment(platform, python)
    return [f"{line.name}{line.specifier}" for line in lines if not line.marker or line.marker.evaluate(markers)]


def test_each_platform_and_python_gets_its_own_last_good_build(host, constraints):
    channel = Nightlies(host, {"cpu": [LINUX, WINDOWS, MAC]}, pythons=("3.11", "3.12", "3.13"), nights=3)
    channel.build("cpu", requires=["absent"], platforms=[LINUX], pythons=["3.12"])
    text = constraints(channel.watch, "cpu")
    assert applying(text) == [f"engine==3.0.0.dev{night(1)}+cpu", f"vision==1.0.0.dev{night(1)}+cpu"]
    for place in [(LINUX, "3.11"), (LINUX, "3.13"), (WINDOWS, "3.12")]:
        assert applying(text, *place) == [f"engine==3.0.0.dev{night()}+cpu", f"vision==1.0.0.dev{night()}+cpu"]
    assert applying(text, MAC)[0] == f"engine==3.0.0.dev{night()}"
    assert applying(text, LINUX, "3.14") == applying(text, "linux-aarch64") == []
    assert text.count("win32") == 2 and "unresolvable-pin" in text and "pruned" not in text


def test_free_threaded_and_usual_pythons_share_the_older_build(host, constraints):
    channel = Nightlies(host, {"cpu": [LINUX]}, pythons=("3.13", "3.13t"), nights=3)
    channel.build("cpu", requires=["absent"], pythons=["3.13t"])
    text = constraints(channel.watch, "cpu")
    assert applying(text, python="3.13")[0] == f"engine==3.0.0.dev{night(1)}+cpu" and "no marker tells" in text


@pytest.fixture
def project(host):
    """Tonight's wheel is pure, installs, and brings a library of another CUDA."""
    project = PipProject(host, variants=["cu126"])
    project.dependency("nvidia-cublas-cu11", "11.11.3.6")
    for days_ago in (2, 1):
        project.publish(days_ago)
    project.publish(0, requires=["nvidia-cublas-cu11"])
    return project


def test_pure_wheels_are_constrained_everywhere(project, constraints):
    text = constraints(project.watch, "cu126")
    for place in [(LINUX, "3.9"), (WINDOWS, "3.14"), (MAC, "3.12")]:
        assert applying(text, *place) == [f"acme=={version(1)}"]


def test_pip_and_uv_stay_off_the_bad_night_at_the_served_address(project, scan):
    def gets(*installer):
        command = [*installer, "--dry-run", "--pre", "--index-url", project.index.url, "acme", "-c", address]
        done = subprocess.run(command, env={"PIP_CONFIG_FILE": os.devnull}, capture_output=True, text=True)
        return done.returncode == 0 and (done.stdout + done.stderr).split()[-1]

    pip = sys.executable, "-m", "pip", "install", "--no-cache-dir", "--disable-pip-version-check"
    uv = find_uv_bin(), "pip", "install", "--no-cache", "--no-config", "--python", sys.executable
    scan(project.watch)
    config = load_config(scan.configure(project.watch))
    with Database(scan.database_url) as database, serving(Site(config, database)) as client:
        address = str(client.base_url.join("watches/nightly/constraints/cu126.txt"))
        assert (gets(*pip), gets(*uv)) == (f"acme-{version(1)}", f"acme=={version(1)}")
        cell = next(iter(scan(project.watch).cells))
        assert f"acme-{version(1)}" in client.get(f"/watches/nightly/cells/{cell}/requirements.txt").text
        for path in ("constraints/cu999.txt", f"cells/{cell}/explicit.txt", f"cells/{CELL}/requirements.txt"):
            assert client.get(f"/watches/nightly/{path}").status_code == 404

        for days_ago in (2, 1):
            project.index.remove(f"acme-{version(days_ago)}*")
        scan(project.watch, at="21:00")
        assert "No good build" in client.get(address).text and not gets(*pip) and not gets(*uv)


def test_the_pins_outlast_an_outage(host, project, constraints):
    constraints(project.watch, "cu126")
    host.faults["*"] = 401
    for at in ("20:15", "20:30"):
        text = constraints(project.watch, "cu126", at)
        assert applying(text) == [f"acme=={version(1)}"] and "could not tell" in text


@pytest.mark.parametrize("seen_before", [True, False])
def test_a_search_for_the_good_build_that_was_cut_short_is_not_taken_for_none(host, project, constraints, seen_before):
    project.dependency("helper", "1.0")
    project.publish(1, requires=["helper"])
    if seen_before:
        constraints(project.watch, "cu126", "19:00")
    host.faults["*/helper/"] = 401
    text = constraints(project.watch, "cu126")
    assert applying(text) == [f"acme=={version(1)}" if seen_before else "acme<0"]


@pytest.mark.parametrize(("good", "warns"), [(11, "within 1 night."), (9, "within 3 nights."), (8, None)])
def test_a_build_among_the_oldest_that_the_index_keeps_is_about_to_be_pruned(host, constraints, good, warns):
    project = PipProject(host)
    for days_ago in range(12):
        project.publish(days_ago, requires=["absent"] * (days_ago < good))
    text = constraints(project.watch).replace("\n# ", " ")
    assert f"acme=={version(good)}" in text and (warns in text if warns else "pruned" not in text)


def test_a_build_that_an_error_names_is_not_pinned_whatever_its_verdict(host, scan):
    project = PipProject(host)
    project.publish(0)
    report = scan(project.watch).report
    error = Finding("gpu-dropped", Severity.ERROR, "acme", "", cells=tuple(report.by_name), level=Level.LIBRARIES)
    for muted, expected in ((None, "acme<0"), ("known", f"acme=={version()}")):
        found = cell_statuses(replace(report, findings=(replace(error, muted=muted),)))
        assert applying(variant_constraints("nightly", "default", found.values())) == [expected]


def test_an_error_that_every_night_has_blocks_the_install_unless_it_is_muted(project, scan):
    for days_ago in (2, 1):
        project.publish(days_ago, requires=["nvidia-cublas-cu11"])
    for mute, expected in (("", "acme<0"), ('[[mute]]\ncheck = "cuda-mismatch"\n', f"acme=={version()}")):
        found = cell_statuses(scan(project.watch, more=mute).report)
        assert applying(variant_constraints("nightly", "cu126", found.values())) == [expected]
