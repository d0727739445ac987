import pytest

from tests.support.gpu_nightlies import GpuNightlies
from tests.support.libraries import NCCL_2_19
from tests.support.nightlies import LINUX, Nightlies, day
from tests.support.project import CondaProject, PipProject, version

OLD, NEW = "1a" * 20, "2b" * 20
SOURCE = {"Project-URL": "Source, https://github.com/acme/acme"}


@pytest.fixture
def project(host):
    project = PipProject(host)
    for days_ago, commit, module, helper, more in [(2, OLD, "old", "1.0", "gone"), (1, NEW, "new", "2.0", "fresh")]:
        project.dependency("helper", helper, days_ago)
        project.dependency(more, "1.0")
        members = {"acme/version.py": f"git_version = '{commit}'", f"acme/{module}.py": ""}
        project.publish(days_ago, members, ["helper", more], fields=SOURCE)
    project.dependency("helper", "3.0", days_ago=0)
    return project


def changed(found):
    return {package["name"]: (package["from"], package["to"]) for package in found["packages"]}


def test_each_night_has_the_dependencies_of_its_time(project, commands):
    found = commands(project.watch, "diff", "--from", day(2), "--format", "json").json
    assert (found["from"], found["to"]) == (str(day(2)), str(day(1)))
    assert changed(found) == {
        "acme": (version(2), version(1)), "fresh": (None, "1.0"), "gone": ("1.0", None), "helper": ("1.0", "2.0"),
    }  # fmt: skip
    assert [(line["from"], line["to"]) for line in found["requirements"]] == [(None, "fresh"), ("gone", None)]
    files = {"package": "acme", "added": ["acme/new.py"], "removed": ["acme/old.py"], "changed": ["acme/version.py"]}
    assert found["files"][0] == files
    assert [size["package"] for size in found["sizes"]] == ["acme", "helper"]
    url = f"https://github.com/acme/acme/compare/{OLD}...{NEW}"
    assert found["commits"] == [{"package": "acme", "from": OLD, "to": NEW, "url": url}]


def test_a_pin_that_was_uploaded_late_stays_while_other_late_files_are_hidden(project, commands):
    project.dependency("late", "1.0", days_ago=0)
    project.publish(1, requires=["helper", "late==1.0"])
    found = changed(commands(project.watch, "diff", "--from", day(2), "--format", "json").json)
    assert (found["late"], found["helper"]) == ((None, "1.0"), ("1.0", "2.0"))


def test_a_night_that_cannot_be_installed_still_shows_what_it_asks_for(project, commands):
    project.publish(0, requires=["helper==9", "fresh"])
    ran = commands(project.watch, "diff", "--from", day(1))
    assert ran.status == 0
    assert "acme needs helper==9, was helper" in ran.out and f"{day()} cannot be installed" in ran.out


def test_it_fits_one_screen_and_full_prints_the_rest(project, commands):
    project.publish(0, {f"acme/module_{number}\x1b[2J.py": "" for number in range(200)}, ["helper"])
    short, full = (commands(project.watch, "diff", "--from", day(1), *flag).out for flag in ([], ["--full"]))
    assert len(short.splitlines()) < 40 and "- acme/new.py" in short and "more; --full prints them" in short
    assert full.count("+ acme/module_") == 200 and "\x1b" not in full


def test_markdown_links_the_commits(project, commands):
    out = commands(project.watch, "diff", "--from", day(2), "--format", "markdown").out
    assert f"[{OLD[:10]}...{NEW[:10]}](https://github.com/acme/acme/compare/{OLD}...{NEW})" in out


def test_a_file_that_is_gone_leaves_the_rest_and_exits_3(host, project, commands):
    host.faults[f"*/acme-{version(2)}-*.whl"] = 404
    ran = commands(project.watch, "diff", "--from", day(2))
    assert ran.status == 3 and "1.0 → 2.0" in ran.out and "the contents of acme" in ran.out


def test_inspect_adds_gpus_and_symbols(host, commands):
    channel = GpuNightlies(host)
    channel.compile(1)
    channel.compile(0, gpus="sm_80 sm_90 sm_100", uses=NCCL_2_19)
    words = "diff", "--from", day(1), "--platform", LINUX, "--python", "3.12", "--inspect"
    found = commands(channel.watch, *words, "--format", "json").json
    assert found["gpus"] == [{"package": "engine", "added": ["sm_100"], "removed": ["sm_70"]}]
    assert [change["added"] for change in found["symbols"]] == [["ncclCommRegister"]]
    assert "+ ncclCommRegister (libengine.so)" in commands(channel.watch, *words).out


def test_the_cell_is_the_one_for_the_machine_and_siblings_pins_are_no_news(host, commands):
    words = Nightlies(host, nights=2).watch, "diff", "--from", day(1), "--platform", LINUX, "--python", "3.13"
    plain = commands(*words).out
    assert f"cpu/{LINUX}/3.13" in plain and "Requirements" not in plain
    assert f"cu128/{LINUX}/3.13" in commands(*words, "--driver", "570").out


def test_conda(host, commands):
    project = CondaProject(host)
    project.dependency("libhelp", "1.0")
    project.dependency("libhelp", "2.0", days_ago=0)
    project.publish(1, {"share/old": ""}, ["libhelp"], build="260319_1a2b3c4d")
    project.publish(0, {"share/new": ""}, ["libhelp >=1"], build="260320_5e6f7a8b")
    watch = project.watch | {"repositories": {"acme": "https://github.com/acme/acme"}}
    found = commands(watch, "diff", "--from", day(1), "--platform", LINUX, "--python", "any", "--format", "json").json
    assert changed(found) == {"acme": (version(1), version(0)), "libhelp": ("1.0", "2.0")}
    assert (found["files"][0]["added"], found["files"][0]["removed"]) == (["share/new"], ["share/old"])
    assert found["commits"][0]["url"].endswith("/compare/1a2b3c4d...5e6f7a8b")


@pytest.mark.parametrize(
    ("words", "says"),
    [
        (["--from", day(9)], f"the nearest is {day(2)}"),
        (["--from", day(2), "--to", day()], f"--to: {day()} is not a listed night"),
        (["--from", "tuesday"], "is not a date"),
        (["--from", day(2), "--variant", "cu999"], "has no variant cu999"),
    ],
)
def test_bad_input_gets_one_line(project, commands, words, says):
    ran = commands(project.watch, "diff", *words)
    assert (ran.status, ran.out, ran.err.count("\n")) == (2, "", 1) and says in ran.err


def test_any_cell_can_be_named_even_a_retired_one(host, commands):
    channel = Nightlies(host, {"cpu": [LINUX], "cu128": [LINUX, "windows-x86_64"]}, nights=2)
    cell = {"variant": "cu128", "platform": "windows-x86_64", "python": "3.13"}
    words = [word for key, value in cell.items() for word in (f"--{key}", value)]
    ran = commands(channel.watch | {"retired": "cu128/*/*"}, "diff", "--from", day(1), "--format", "json", *words)
    assert cell.items() <= ran.json.items()
