import re
from pathlib import Path

import pytest

from checks.model import plain
from checks.model.cell import Cell
from checks.model.finding import Finding
from checks.model.report import WatchReport
from monitor.machine import local_python
from tests.support.gpu_nightlies import GPUS, GpuNightlies
from tests.support.index import Index, make_wheel, wheel_name
from tests.support.libraries import NCCL_2_18, elf
from tests.support.nightlies import LINUX, MAC, Nightlies, night, wheel_tag
from tests.support.project import CondaProject, PipProject, conda_file, encoded, version
from tests.support.scanning import Outcome

TAG = wheel_tag(LINUX, "3.12")


def read_report(printed):
    cells = [cell | {"cell": "/".join(cell[part] for part in Cell._fields), "offers": []} for cell in printed["cells"]]
    findings = list(map(Finding.from_json, printed["findings"]))
    return plain.load(WatchReport, printed | {"cells": cells, "findings": findings})


@pytest.fixture
def dist(tmp_path):
    def add(name, version, tag="py3-none-any", requires=(), members=None):
        members = encoded({f"{name}/__init__.py": ""} if members is None else members)
        add.file(wheel_name(name, version, tag), make_wheel(name, version, tag, requires, members))

    (tmp_path / "dist/job").mkdir(parents=True)
    add.file = lambda name, content: (tmp_path / "dist/job" / name).write_bytes(content)
    return add


@pytest.fixture
def gate(commands):
    def gate(watch, *words, **options):
        ran = commands(watch, "gate", "dist", "--format", "json", *words, **options)
        assert ran.out, ran.err
        return ran.status, Outcome(read_report(ran.json["watches"][0]))

    return gate


@pytest.fixture
def project(host):
    project = PipProject(host, ready_by="23:00")  # tonight is not due yet
    project.dependency("helper", "1.0")
    project.publish(1, {"acme/tools/__init__.py": ""}, ["helper"])
    return project


WHOLE = {"acme/__init__.py": "", "acme/tools/__init__.py": ""}


def test_a_good_wheel_passes_and_nothing_is_stored(project, dist, gate, tmp_path):
    dist("acme", version(), requires=["helper"], members=WHOLE)
    dist.file("acme-1.0.tar.gz", b"source")
    status, result = gate(project.watch)
    assert status == 0 and result.is_quiet() and not list(tmp_path.glob("history.db*"))
    assert [cell.gets["acme"].version for cell in result.cells.values()] == [version()]


@pytest.mark.parametrize("days_ago", [0, 1, 2])
def test_a_bad_pin_stops_it_whether_its_night_is_not_due_published_or_past(project, dist, gate, days_ago):
    project.publish(3)
    dist("acme", version(days_ago), requires=["helper==99.0"], members=WHOLE)
    status, result = gate(project.watch)
    assert (status, result.causes) == (1, [("unresolvable-pin", "helper")])


@pytest.mark.parametrize("days_ago", [0, 20])
def test_a_wheel_that_lost_its_python_is_stopped_however_old_its_night(project, dist, gate, days_ago):
    project.publish(20, WHOLE)
    dist("acme", version(days_ago), members={})
    status, result = gate(project.watch)
    assert (status, result.causes) == (1, [("files-lost", "acme")])


def test_a_dependency_that_is_uploaded_with_it_counts(project, dist, gate):
    dist("acme", version(), requires=["helper==2.0"], members=WHOLE)
    dist("helper", "2.0", members={"helper.py": ""})
    assert gate(project.watch)[0] == 0


def test_a_wheel_that_a_higher_version_would_outrank(project, dist, gate):
    dist("acme", f"0.9.dev{night()}", members=WHOLE)
    assert gate(project.watch)[1].causes == [("outranked", "acme")]


@pytest.mark.parametrize("tag", ["py3-none-any", TAG.replace("2_28", "2_17")])
@pytest.mark.parametrize(
    ("source", "requires", "check"),
    [("", "helper", None), ("import absent", "helper", "import-error"), ("", "helper==99", "unresolvable-pin")],
)
def test_a_wheel_that_every_cell_passes_over_for_another_is_judged(project, dist, gate, tag, source, requires, check):
    dist("acme", version(), TAG, ["helper"], WHOLE)
    dist("acme", version(), tag, [requires], {"acme/__init__.py": source})  # it may lack what the other has
    status, result = gate(project.watch)
    assert status == bool(check) and not result.cells[f"default/{LINUX}/3.12"].skipped
    assert not check or wheel_name("acme", version(), tag) in result.says(check)


def test_a_wheel_that_no_cell_can_install_is_said_to_be_unchecked(project, dist, gate):
    dist("acme", version(), TAG, ["helper"], WHOLE)
    dist("acme", version(), tag := TAG.replace("2_28", "2_39"), ["helper"], WHOLE)
    status, result = gate(project.watch)
    [skip] = result.cells[f"default/{LINUX}/3.12"].skipped
    assert (status, skip.reason) == (0, f"{wheel_name('acme', version(), tag)}, which no cell would install")


def test_smoke_runs_only_when_asked_for(project, dist, gate):
    dist("acme", version(), members=WHOLE | {"acme/__init__.py": "assert len('no paper shows this') == 0"})
    watch = project.watch | {"pythons": [local_python()], "smoke": True}
    assert gate(watch)[0] == 0
    assert gate(watch, "--smoke")[1].causes == [("smoke-failed", "acme")]


def test_a_damaged_wheel(project, dist, gate):
    dist.file(wheel_name("acme", version()), b"PK cut short")
    assert gate(project.watch)[1].causes == [("bad-metadata", "acme")]


def engine(gpus=GPUS):
    return {"engine/libengine.so": elf("libengine.so", uses=NCCL_2_18, needs=("libnccl.so.2",), gpus=gpus)}


@pytest.mark.parametrize("published", [1, 0])
def test_it_compares_with_the_newest_published_build_even_of_its_own_name(host, dist, gate, published):
    channel = GpuNightlies(host, ("cu126", "cu128"))
    channel.compile(published)
    dist("engine", f"3.0.0.dev{night()}+cu128", TAG, ["nvidia-nccl-cu12==2.18.1"], engine("sm_80 sm_90"))
    status, result = gate(channel.watch | {"inspect": False})
    assert (status, result.causes) == (1, [("gpu-dropped", "engine")])
    assert list(result.cells) == [f"cu128/{LINUX}/3.12"]
    assert gate(channel.watch, more='[[mute]]\ncheck = "gpu-dropped"\n')[0] == 0


def test_a_version_that_is_the_same_every_night(host, dist, gate):
    project = PipProject(host)
    project.dependency("acme", "2.0.dev0", 1, engine(), tag=TAG)
    dist("acme", "2.0.dev0", TAG, members=engine("sm_90"))
    assert ("gpu-dropped", "acme") in gate(project.watch)[1].causes


@pytest.fixture
def matrix(host):
    channel = Nightlies(host, {"cpu": [LINUX, MAC]}, nights=0)
    channel.build("cpu", 1)
    return channel


def test_each_cell_installs_only_the_packages_given_for_it(matrix, dist, gate):
    for python in ("3.12", "3.13"):
        dist("engine", f"3.0.0.dev{night()}+cpu", wheel_tag(LINUX, python))
    dist("vision", f"1.0.0.dev{night()}+cpu", TAG, [f"engine==3.0.0.dev{night()}"])
    status, result = gate(matrix.watch)
    assert status == 0
    assert {name: list(cell.gets) for name, cell in result.cells.items()} == {
        f"cpu/{LINUX}/3.12": ["engine", "vision"], f"cpu/{LINUX}/3.13": ["engine"],
    }  # fmt: skip


def test_complete_asks_for_every_cell(matrix, dist, gate):
    dist("engine", f"3.0.0.dev{night()}+cpu", TAG)
    status, result = gate(matrix.watch, "--complete")
    assert (status, result.causes) == (1, [("missing-build", "engine")])
    assert set(result.finding("missing-build").cells) == set(result.cells) - {f"cpu/{LINUX}/3.12"}
    assert len(result.cells) == 4


def test_a_wheel_for_too_new_a_glibc_is_not_passed_over(matrix, dist, gate):
    dist("engine", f"3.0.0.dev{night()}+cpu", TAG.replace("2_28", "2_39"))
    status, result = gate(matrix.watch)
    assert status == 1 and "glibc 2.28" in result.says("missing-build")


def test_an_index_that_does_not_answer_is_no_pass(host, project, dist, commands):
    dist("acme", version(), members=WHOLE)
    host.faults["*"] = 401
    ran = commands(project.watch, "gate", "dist")
    assert ran.status == 3 and ran.out.endswith("a source did not answer.\n")


def test_markdown_starts_with_the_decision(project, dist, commands):
    dist("acme", version(), requires=["absent"], members=WHOLE)
    assert commands(project.watch, "gate", "dist", "--format", "markdown").out.startswith(
        "# Do not upload: unresolvable-pin\n"
    )


@pytest.mark.parametrize(
    ("days_ago", "needs", "causes"),
    [
        (0, "libhelp", []),
        (0, "libhelp >=9", [("unresolvable-pin", "libhelp")]),
        (1, "libhelp >=9", [("unresolvable-pin", "libhelp")]),  # the published file of its name must not stand in
    ],
)
def test_conda(host, dist, gate, days_ago, needs, causes):
    project = CondaProject(host)
    project.dependency("libhelp", "1.0")
    project.publish(1, depends=["libhelp"])
    file = f"acme-{version(days_ago)}-0.conda"
    dist.file(file, conda_file(file, {"share/acme": ""}, [needs]))
    status, result = gate(project.watch)
    assert (status, result.causes, list(result.cells)) == (bool(causes), causes, [f"default/{LINUX}/any"])


@pytest.mark.parametrize(
    ("files", "says"),
    [
        ([], "there is no wheel in dist"),
        (["acme.whl"], "has a name that installers refuse"),
        ([wheel_name("other", "1.0")], "neither tracks nor lists other"),
        ([wheel_name("acme", version(0)), wheel_name("acme", version(1))], "several versions"),
        ([wheel_name("acme", version(), "cp312-cp312-manylinux_2_28_s390x")], "no cell of the watch"),
    ],
)
def test_bad_input_gets_one_line(project, dist, commands, files, says):
    for file in files:
        dist.file(file, b"")
    ran = commands(project.watch, "gate", "dist")
    assert (ran.status, ran.out, ran.err.count("\n")) == (2, "", 1) and says in ran.err


def test_a_variant_wheel_is_passed_over_and_named(project, dist, gate, commands):
    labelled = wheel_name("acme", version(), "py3-none-any-cu128")
    dist.file(labelled, b"")
    alone = commands(project.watch, "gate", "dist")
    assert alone.status == 3 and f"only variant wheels (PEP 825), which pip and uv pass over: {labelled}" in alone.out
    dist("acme", version(), members=WHOLE)
    status, result = gate(project.watch)
    assert status == 0 and all(labelled in str(cell.skipped) for cell in result.cells.values())


def test_a_level_that_runs_in_no_cell_is_no_pass(project, dist, commands):
    dist("acme", version(), wheel_tag(MAC, "3.12"), members=WHOLE)
    ran = commands(project.watch, "gate", "dist", "--smoke")
    assert ran.status == 3 and "the level smoke could run in no cell" in ran.out


@pytest.mark.parametrize(
    ("named", "inside", "warns"),
    [
        ("macosx_11_0_arm64", "macosx_110_0_arm64", True),
        ("manylinux2014_x86_64", "manylinux_2_28_x86_64", True),
        ("manylinux_2_28_x86_64", "manylinux2014_x86_64", False),
        ("manylinux_2_27_x86_64.manylinux_2_28_x86_64", "manylinux_2_27_x86_64.manylinux_2_28_x86_64", False),
        ("manylinux1_x86_64", "linux_x86_64", False),
    ],
)
def test_a_wheel_file_that_asks_for_a_newer_system_than_the_name(project, dist, gate, named, inside, warns):
    content = make_wheel("acme", version(), f"cp312-cp312-{inside}", members=encoded(WHOLE))
    dist.file(wheel_name("acme", version(), f"cp312-cp312-{named}"), content)
    status, result = gate(project.watch)
    assert (status, result.causes) == (0, [("bad-metadata", "acme")] * warns)


def test_the_commands_of_the_publishers_guide(project, dist, commands):
    guide = (Path(__file__).parents[2] / "docs" / "publishing.md").read_text()
    project.publish(2, WHOLE, ["helper"])
    dist("acme", version(), requires=["helper"], members=WHOLE)
    lines = re.findall(r"^    nightly-monitor (.*)", guide, re.MULTILINE)
    typed = [re.sub(r"https://\S+", project.index.url, line).split() for line in lines]
    assert [(words[0], commands(None, *words).status) for words in typed] == [("init", 0), ("scan", 0), ("gate", 0)]


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_a_package_with_a_source_of_its_own_is_compared_with_what_is_there(host, project, dist, gate, installer):
    other = Index(host, "/vision")
    other.wheel("vision", version(1), members=encoded({"vision/__init__.py": "", "vision/ops/__init__.py": ""}))
    watch = project.watch | {"install": ["acme", "vision"], "sources": {"vision": other.url}, "installer": installer}
    dist("vision", version(), requires=["helper"])
    status, result = gate(watch)
    assert (status, result.causes, result.verdicts()) == (1, [("files-lost", "vision")], {"ok"})
    assert {cell.gets["vision"].version for cell in result.cells.values()} == {version()}


@pytest.mark.parametrize("flags", [[], ["--complete"]])
def test_a_package_is_gated_only_where_its_marker_holds(project, dist, gate, flags):
    project.publish(1, name="kernels")
    dist("kernels", version())
    watch = project.watch | {"install": ["acme", "kernels; sys_platform == 'linux'"], "platforms": [LINUX, MAC]}
    status, result = gate(watch, *flags)
    assert (status, result.names("*")) == (0, result.names(f"*/{LINUX}/*"))
