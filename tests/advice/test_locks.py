"""Each lock format, installed by the real installers."""

import hashlib
import os
import shutil
import subprocess
import sys
import tomllib

import pytest
from packaging.pylock import Pylock
from uv import find_uv_bin

from checks.advice.locks import as_explicit, as_requirements
from checks.model.build import Resolution, ResolvedFile
from checks.model.cell import Cell
from monitor.machine import local_python
from tests.support.nightlies import LINUX
from tests.support.project import CELL, CondaProject, PipProject, version

LOCKED = [f"acme-{version(1)}+cpu", "extra-1.0", "helper-1.0"]
INSTALLERS = {
    "pip": [sys.executable, "-m", "pip", "install", "--no-cache-dir", "--no-compile", "--disable-pip-version-check"],
    "uv": [find_uv_bin(), "pip", "install", "--no-cache", "--no-config", "--python", sys.executable],
}


@pytest.fixture
def install(tmp_path):
    """Gives the installer nothing but the lock. Returns what it installed, or None if it failed."""

    def install(installer, text, name="requirements.txt"):
        (tmp_path / name).write_text(text)
        target = tmp_path / f"by-{installer}"
        command = [*INSTALLERS[installer], "--target", target, "-r", tmp_path / name]
        done = subprocess.run(command, env={"PIP_CONFIG_FILE": os.devnull}, capture_output=True, text=True)
        return None if done.returncode else sorted(path.stem for path in target.glob("*.dist-info"))

    return install


@pytest.fixture
def project(host):
    """Tonight cannot be installed. Only some files have a listed hash, and one is asked for with an extra."""
    project = PipProject(host, pythons=[local_python()])
    project.dependency("extra", "1.0")
    project.dependency("helper", "1.0", requires=["extra; extra == 'more'"], sha256=True)
    project.dependency("acme", f"{version(1)}+cpu", 1, requires=["helper[more]"], sha256=True)
    project.publish(0, requires=["absent"])
    return project


@pytest.mark.parametrize("installer", INSTALLERS)
@pytest.mark.parametrize(("format", "name"), [("requirements", "requirements.txt"), ("pylock", "pylock.toml")])
def test_a_lock_installs_the_judged_files_and_no_other_bytes(host, project, commands, install, installer, format, name):
    lock = commands(project.watch, "advise", "--format", format).out
    project.dependency("helper", "2.0")
    assert install(installer, lock, name) == LOCKED
    shutil.rmtree(commands.folder / f"by-{installer}")
    project.dependency("helper", "1.0", members={"helper.py": "changed = True"})
    assert install(installer, lock, name) is None


def test_pylock_is_valid_and_computes_only_the_hashes_that_are_not_listed(host, project, commands):
    lock = Pylock.from_dict(tomllib.loads(commands(project.watch, "advise", "--format", "pylock").out))
    for package in lock.packages:
        [wheel] = package.wheels
        assert wheel.hashes == {"sha256": hashlib.sha256(host.content(f"/simple/files/{wheel.name}")).hexdigest()}
    downloads = [seen.path for seen in host.seen if seen.method == "GET" and seen.path.endswith(".whl")]
    assert downloads == ["/simple/files/extra-1.0-py3-none-any.whl"]


@pytest.mark.parametrize("format", ["requirements", "pylock"])
def test_a_lock_holds_no_credential(project, commands, format):
    for entry in project.index.projects["helper"].values():
        entry["url"] += "?signature=signed-secret"
    watch = project.watch | {"index": project.index.url.replace("//", "//user:index-secret@")}
    lock = commands(watch, "advise", "--format", format).out
    assert "secret" not in lock and project.index.projects["helper"].popitem()[1]["hashes"]["sha256"] in lock


def test_an_address_or_a_summary_cannot_become_an_option():
    file = ResolvedFile("a", "1", "a.whl", "http://host.invalid/${TOKEN}/$HOME --pre;x\\/a.whl", None, None, False, ())
    resolution = Resolution("pip", Cell("cpu", LINUX, "3.12"), ("a",), (file,))
    for text in (as_requirements(resolution, ["coding: utf-16\n--pre \\"]), as_explicit(resolution, ["\n--pre"])):
        live = [line for line in text.splitlines() if not line.startswith(("#", "@"))]
        assert [line.removeprefix("a @ ") for line in live] == [
            "http://host.invalid/${TOKEN}/%24HOME%20--pre%3Bx%5C/a.whl"
        ]
        assert "coding:" not in text and "\\" not in text


def test_the_exported_lock_is_the_last_good_build_and_fails_where_there_is_none(project, scan, commands, install):
    def exported():
        scan(project.watch)
        commands(project.watch, "export", "site")
        return (commands.folder / f"site/watches/nightly/cells/{CELL}/requirements.txt").read_text()

    assert install("uv", exported()) == LOCKED
    project.index.remove("extra*")
    text = exported()
    assert "No good build" in text and "unresolvable-pin" in text and install("pip", text) is None


@pytest.mark.skipif(not shutil.which("micromamba"), reason="micromamba is not installed")
def test_micromamba_installs_the_explicit_list_and_checks_its_hashes(host, scan, commands, tmp_path):
    project = CondaProject(host)
    project.dependency("zbase", "1.0")
    project.dependency("libhelp", "1.0", depends=["zbase"])
    project.publish(1, depends=["libhelp"])
    project.publish(0, depends=["absent"])
    lock = commands(project.watch, "advise", "--python", "any", "--format", "explicit").out
    addresses = [line for line in lock.splitlines() if not line.startswith("#")]
    assert [line.rpartition("/")[2].partition("-")[0] for line in addresses] == [
        "@EXPLICIT",
        "zbase",
        "libhelp",
        "acme",
    ]
    scan(project.watch)
    commands(project.watch, "export", "site")
    exported = tmp_path / f"site/watches/nightly/cells/default/{LINUX}/any/explicit.txt"
    assert exported.read_text().splitlines()[-4:] == addresses

    def create(name):
        command = ["micromamba", "create", "--yes", "--no-rc", "-r", tmp_path / name, "-n", "it", "--file", exported]
        return subprocess.run(command, env={"PATH": os.environ["PATH"], "HOME": tmp_path}, capture_output=True)

    assert create("first").returncode == 0
    assert (tmp_path / "first/envs/it/share/acme").read_text() == version(1)
    project.dependency("zbase", "1.0", members={"share/zbase": "other"})
    shutil.rmtree(tmp_path / ".mamba", ignore_errors=True)
    assert create("second").returncode != 0


def test_a_format_of_the_other_kind_is_refused(project, commands):
    ran = commands(project.watch, "advise", "--format", "explicit")
    assert (ran.status, ran.out) == (2, "") and "requirements or pylock" in ran.err


def test_python_is_linked_before_the_pip_that_conda_adds_to_it():
    requires = {"libz": (), "pip": ("python >=3.9", "wheel"), "python": ("libz", "pip"), "wheel": ("python",)}
    files = tuple(ResolvedFile(name, "1", "", name, None, None, False, needs) for name, needs in requires.items())
    text = as_explicit(Resolution("conda", Cell("cpu", LINUX, "3.12"), (), files))
    assert text.splitlines()[-4:] == ["libz", "python", "wheel", "pip"]
