import json

import pytest

from checks.context.install import InstallContext
from checks.cuda.gpus import find_gpu
from checks.model.smoke import SmokeFailure, SmokeOutcome, SmokeResult, Step
from monitor import machine
from tests.support.gpu_nightlies import GpuNightlies
from tests.support.index import Index
from tests.support.libraries import elf
from tests.support.nightlies import LINUX, day, night
from tests.support.project import CondaProject, PipProject, version


@pytest.fixture
def advise(cli):
    def advise(*options, python="3.12", format="json"):
        done = cli(
            "advise", "--now", f"{day()}T20:00Z", "--platform", LINUX, "--python", python, "--format", format, *options
        )
        return done.returncode, json.loads(done.stdout) if format == "json" else done.stdout

    return advise


@pytest.fixture
def channel(host, scan):
    """The V100 was dropped nine nights ago."""
    channel = GpuNightlies(host, ("cu126", "cu128"), pythons=("3.12", "3.13"))
    for days_ago in range(26):
        channel.compile(days_ago, gpus="sm_80 sm_90" if days_ago < 9 else "sm_70 sm_80 sm_90")
    scan.configure(channel.watch | {"inspect": False})
    return channel


def test_the_newest_night_and_variant_and_only_the_files_of_that_cell(host, channel, advise, tmp_path):
    status, advice = advise("--gpu", "H100", "--driver", "570.86")
    assert (status, advice["variant"], advice["binaries_read"]) == (0, "cu128", True)
    assert advice["install"] == {"engine": f"3.0.0.dev{night()}+cu128"}
    assert not [each for each in host.seen if "cp313" in each.path or "+cu126" in each.path]
    assert not list(tmp_path.glob("history.db*"))


def test_a_dropped_gpu_gets_its_last_night_without_reading_every_night(host, channel, advise):
    status, line = advise("--gpu", "V100", "--driver", "570", "--variant", "cu126", format="command")
    assert (status, line) == (
        0,
        f"pip install --pre engine==3.0.0.dev{night(9)}+cu126 --index-url {channel['cu126'].url}\n",
    )
    opened = {seen.path for seen in host.seen if seen.method == "GET" and seen.path.endswith("_2_28_x86_64.whl")}
    assert len(opened) <= 12  # of 26: the nights that are judged, and the member lists of those before them


@pytest.mark.parametrize(
    ("options", "obstacle"),
    [
        (["--platform", "windows-arm64"], "platform"),
        (["--python", "3.9"], "python"),
        (["--gpu", "V100", "--driver", "570", "--max-age", "5"], "age"),
        (["--gpu", "H100", "--driver", "470.57"], "driver"),
    ],
)
def test_when_nothing_fits_it_names_the_obstacle(channel, advise, options, obstacle):
    status, advice = advise(*options)
    assert (status, advice["obstacle"], advice["command"]) == (1, obstacle, None)


def test_a_file_that_fits_many_pythons_serves_one_that_is_no_cell(host, scan, advise):
    index = Index(host)
    index.wheel("engine", f"1.0.dev{night()}", "cp310-abi3-manylinux_2_28_x86_64")
    scan.configure({"kind": "pip", "index": index.url, "install": ["engine"]})
    assert advise(python="3.14")[1]["install"] == {"engine": f"1.0.dev{night()}"}


def test_a_source_that_does_not_answer_is_no_obstacle(host, channel, cli):
    host.faults["*"] = 401
    done = cli("advise")
    assert (done.returncode, done.stdout) == (3, "")
    assert "HTTP 401" in done.stderr


MACHINE = "--platform", LINUX, "--python", "3.12", "--format", "json"


def test_without_a_named_gpu_a_build_that_dropped_one_is_not_recommended(host, commands):
    channel = GpuNightlies(host)
    channel.compile(1)
    channel.compile(0, gpus="sm_80 sm_90")
    assert commands(channel.watch, "advise", *MACHINE).json["night"] == str(day(1))


def test_a_variant_that_stopped_long_ago_still_serves_an_old_driver(host, commands):
    project = PipProject(host, variants=["cu*"])
    for label, days_ago in (("cu118", 50), ("cu128", 0)):
        project.dependency("acme", f"{version(days_ago)}+{label}", days_ago)
    found = commands(project.watch, "advise", "--driver", "470", *MACHINE).json
    assert found["variant"] == "cu118" and "no longer built" in found["why"]
    refusal = commands(project.watch, "advise", "--driver", "470", "--max-age", "30", *MACHINE).json
    assert refusal["obstacle"] == "age" and "50 days old" in refusal["why"]


def test_builds_that_are_all_broken_are_refused_with_their_cause(host, commands):
    project = PipProject(host)
    project.publish(0, requires=["absent"])
    ran = commands(project.watch, "advise", *MACHINE)
    assert (ran.status, ran.json["obstacle"]) == (1, "broken") and "absent" in ran.json["why"]


@pytest.fixture
def releases(host, monkeypatch):
    """The default index has years of releases. Those from 7.0 on bring CUDA 13, and one dated build came last."""
    project = PipProject(host)
    monkeypatch.setenv("PIP_INDEX_URL", project.index.url)
    project.dependency("nvidia-cuda-runtime-cu12", "12.8.90")
    project.dependency("nvidia-cuda-runtime", "13.0.88")
    for major in range(1, 13):
        runtime = "nvidia-cuda-runtime==13.0.88" if major >= 7 else "nvidia-cuda-runtime-cu12==12.8.90"
        project.dependency("acme", f"{major}.0", 1300 - 100 * major, requires=[runtime])
    project.dependency("acme", f"13.0.dev{night()}", 0)
    return project


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["acme"], "12.0"),
        (["Acme<9"], "8.0"),
        (["acme", "--pre"], f"13.0.dev{night()}"),
        (["acme", "--driver", "535"], "6.0"),
    ],
)
def test_any_project_with_no_configuration(releases, commands, words, expected):
    assert commands(None, "advise", *words, *MACHINE).json["install"] == {"acme": expected}


def test_a_release_that_the_driver_holds_back_says_so_and_is_not_downloaded(host, releases, commands):
    shown = commands(None, "advise", "acme", "--driver", "535", "--platform", LINUX).out
    assert shown.startswith("pip install acme==6.0\n\nHeld back from the newest: acme 12.0 needs driver 580")
    assert "may not import" in " ".join(shown.split())


def test_several_projects_are_one_install(releases, commands):
    releases.dependency("sight", "1.0", requires=["acme==3.0"])
    advice = commands(None, "advise", "acme", "sight", *MACHINE).json
    assert advice["install"] == {"acme": "3.0", "sight": "1.0"}
    assert advice["held_back"] == ["sight 1.0 requires acme==3.0, which rules out acme 12.0."]
    assert "no preset is named 'sihgt'" in commands(None, "advise", "acme", "sihgt").err


@pytest.mark.parametrize(("glibc", "expected"), [((2, 36), "2.0"), ((2, 28), "1.0")])
def test_this_machines_glibc_counts(releases, commands, monkeypatch, glibc, expected):
    monkeypatch.setattr(machine, "local_glibc", lambda: glibc)
    monkeypatch.setattr(machine, "local_platform", lambda: LINUX)
    releases.index.wheel("serve", "1.0", "cp38-abi3-manylinux_2_28_x86_64")
    releases.index.wheel("serve", "2.0", "cp38-abi3-manylinux_2_31_x86_64")
    advice = commands(None, "advise", "serve", "--format", "json").json
    assert advice["install"] == {"serve": expected}
    if expected == "1.0":
        assert "serve-2.0-cp38-abi3-manylinux_2_31_x86_64.whl has tags" in advice["held_back"][0]
        assert "glibc 2.28" in commands(None, "advise", "serve==2.0", "--format", "json").json["why"]


def test_a_gpu_and_driver_that_are_found_count_as_if_named(releases, commands, monkeypatch):
    monkeypatch.setattr(machine, "local_gpu", lambda: (find_gpu("A100"), "535.104.05"))
    for number, gpus, cuda in ((1, "sm_80", 12), (2, "sm_90", 12), (3, "sm_80", 13)):
        library = elf("libfast.so", gpus=gpus, needs=(f"libcudart.so.{cuda}",))
        extra = ['nvidia-cuda-runtime; extra == "cuda"']
        members = {"fast/libfast.so": library}
        releases.index.wheel("fast", f"{number}.0", "py3-none-manylinux_2_28_x86_64", extra, members=members)
    advice = commands(None, "advise", "fast", "--format", "json").json
    assert advice["install"] == {"fast": "1.0"} and "fast 3.0 needs driver 580" in advice["held_back"][0]
    assert commands(None, "advise", "fast", "--gpu", "none", "--format", "json").json["install"] == {"fast": "3.0"}


def test_a_project_that_has_no_gpu_code_is_still_advised_on_a_machine_with_a_gpu(releases, commands):
    releases.index.wheel("tables", "1.0", "py3-none-manylinux_2_28_x86_64", members={"t/libt.so": elf("libt.so")})
    advice = commands(None, "advise", "tables", "--gpu", "A100", *MACHINE).json
    assert advice["install"] == {"tables": "1.0"} and "holds no GPU code" in advice["why"]


@pytest.mark.parametrize(
    ("typed", "offered"), [("advise py", "pytorch"), ("explain gpu", "gpu-dropped"), ("advise --gpu MI300", "MI300X")]
)
def test_completion_offers_presets_checks_and_gpus(cli, monkeypatch, typed, offered):
    monkeypatch.setenv("_NIGHTLY_MONITOR_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", f"nightly-monitor {typed}")
    monkeypatch.setenv("COMP_CWORD", str(len(typed.split())))
    words = cli().stdout.split()
    assert offered in words and all(word.startswith(typed.split()[-1]) for word in words)


def test_a_watchs_own_project_and_its_sources_count(host, commands):
    project, other = PipProject(host), Index(host, "/arrow")
    project.publish(0), project.publish(1)
    other.wheel("arrow", f"2.0.dev{night()}")
    (commands.folder / "requirements.txt").write_text(f"acme!={version()}\narrow\n")
    keys = {"install": [], "project": "requirements.txt", "track": ["acme", "arrow"], "sources": {"arrow": other.url}}
    advice = commands(project.watch | keys, "advise", *MACHINE).json
    assert advice["install"] == {"acme": version(1), "arrow": f"2.0.dev{night()}"}
    assert other.url in advice["command"] and version() in advice["held_back"][0]


def test_a_conda_project(host, commands):
    project = CondaProject(host)
    project.dependency("acme", "2.0")
    words = "advise", "acme", "--channel", project.channel.url, "--platform", LINUX, "--python", "any"
    assert "conda install acme=2.0=0" in commands(None, *words).out


def test_a_name_that_is_no_preset_and_no_project(releases, commands):
    ran = commands(None, "advise", "pytroch")
    assert ran.status == 2 and "no preset is named 'pytroch'" in ran.err


def test_it_cannot_tell_when_the_newest_fails_its_smoke_test_and_no_other_can_be_tested(host, commands, monkeypatch):
    def smoke(context):
        if context.tracked[0].night == day():
            return SmokeResult(failures=(SmokeFailure(Step.IMPORT, "acme", SmokeOutcome.RAISED, "RuntimeError"),))
        return SmokeResult(skipped="a download failed", temporary=True)

    monkeypatch.setattr(vars(InstallContext)["smoke"], "_read", smoke)
    project = PipProject(host, smoke=True)
    for days_ago in range(3):
        project.publish(days_ago)
    ran = commands(project.watch, "advise", *MACHINE)
    assert (ran.status, ran.out) == (3, "") and "cannot tell which build is good" in ran.err


def test_binaries_count_as_read_where_only_the_gpu_makers_runtime_holds_code(host, commands):
    project = PipProject(host)
    runtime = {"nvidia/cublas/lib/libcublas.so.12": elf("libcublas.so.12", gpus="sm_80")}
    project.dependency("nvidia-cublas-cu12", "12.8.4.1", members=runtime, tag="py3-none-manylinux_2_28_x86_64")
    project.publish(0, requires=["nvidia-cublas-cu12"])
    advice = commands(project.watch, "advise", *MACHINE, "--gpu", "A100").json
    assert advice["binaries_read"] and "libraries" in advice["checked"]
