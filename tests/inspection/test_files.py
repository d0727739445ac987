"""Given files: one install for each platform and Python, and what `--previous` takes."""

import pytest

from monitor.errors import MonitorError
from tests.inspection.support import inspect
from tests.support.index import make_wheel, wheel_name
from tests.support.libraries import elf

LINUX, MUSL, WINDOWS = "manylinux_2_28_x86_64", "musllinux_1_2_x86_64", "win_amd64"


@pytest.fixture
def wheel(tmp_path):
    def wheel(tag, gpus="", version="2", name="app", folder="dist", requires=(), **library):
        members = {f"{name}/lib{name}.so": elf(f"lib{name}.so", gpus=gpus, **library)} if gpus or library else {}
        path = tmp_path / folder / wheel_name(name, version, tag)
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(make_wheel(name, version, tag, requires, members))
        return path

    return wheel


@pytest.mark.parametrize(
    ("tags", "installs"),
    [
        (
            [f"cp311-cp311-{LINUX}", f"cp313-cp313t-{LINUX}", f"cp311-cp311-{WINDOWS}", "py3-none-any"],
            ["linux-x86_64/3.11", "linux-x86_64/3.13t", "windows-x86_64/3.11"],
        ),
        ([f"cp311-cp311-{LINUX}", f"cp311-cp311-{MUSL}"], ["linux-x86_64/3.11"]),
        ([f"cp314-abi3-{LINUX}", f"cp311-cp311-{LINUX}"], ["linux-x86_64/3.11", "linux-x86_64/3.14"]),
        (["cp312-cp312-macosx_11_0_universal2"], ["macos-arm64/3.12", "macos-x86_64/3.12"]),
    ],
)
def test_files_make_one_install_for_each_platform_and_python(wheel, tags, installs):
    files = [wheel(tag) for tag in tags]
    report = inspect(*files)
    assert report["installs"] == [f"default/{name}" for name in installs]
    assert [file["file"] for file in report["files"]] == [file.name for file in files]


@pytest.mark.parametrize(
    ("wanted", "source", "python"),
    [(">=3.14", "type Shape = int", "3.14"), ("<3.10", "import binhex", "3.9")],
)
def test_a_pure_wheel_is_judged_on_a_python_that_it_asks_for(tmp_path, wanted, source, python):
    path, members = tmp_path / wheel_name("app", "2"), {"app.py": source.encode()}
    path.write_bytes(make_wheel("app", "2", "py3-none-any", (), members, {"Requires-Python": wanted}))
    report = inspect(path)
    assert (report["installs"], report["findings"]) == ([f"default/linux-x86_64/{python}"], [])


def test_variants_of_one_package_are_judged_apart_and_a_folder_stands_for_its_files(wheel):
    wheel(f"cp312-cp312-{LINUX}", version="2+cpu", uses="")
    folder = wheel(f"cp312-cp312-{LINUX}", version="2+cu128", uses="").parent
    [finding] = inspect(folder)["findings"]
    assert (finding["check"], finding["cells"]) == ("no-gpu-code", ["cu128/linux-x86_64/3.12"])


def test_a_file_for_another_processor_is_named_as_not_checked(wheel):
    report = inspect(wheel("cp312-cp312-manylinux_2_28_s390x"), wheel(f"cp312-cp312-{LINUX}"))
    assert any("s390x" in skip["reason"] for skip in report["skipped"])


def test_files_that_an_installer_would_refuse_together(wheel):
    files = wheel("py3-none-any", requires=["helper>=3"]), wheel("py3-none-any", name="helper")
    assert inspect(*files)["findings"][0]["summary"] == "app 2 requires helper>=3, but 2 is given"


@pytest.mark.parametrize("old_folder", ["last-night", "dist"])
@pytest.mark.parametrize("spelling", ["after", "before", "repeated", "quoted"])
def test_previous_takes_what_a_glob_expands_to(wheel, old_folder, spelling):
    tags = [f"cp312-cp312-{LINUX}", f"cp313-cp313-{LINUX}"]
    old = [wheel(tag, "sm_70 sm_80", "1", folder=old_folder) for tag in tags]
    new = [wheel(tags[0], "sm_70 sm_80"), wheel(tags[1], "sm_80")]
    arguments = {
        "after": [*new, "--previous", *old],
        "before": ["--previous", *old, *new],
        "repeated": ["--previous", old[0], *new, "--previous", old[1]],
        "quoted": [new[0].parent / "app-2-*", "--previous", old[0].parent / "app-1-*"],
    }
    report = inspect(*arguments[spelling])
    assert [file["version"] for file in report["files"]] == ["2", "2"]
    assert [(found["check"], found["cells"]) for found in report["findings"]] == [
        ("gpu-dropped", ["default/linux-x86_64/3.13"])
    ]


def test_a_damaged_previous_build_is_refused(wheel):
    old = wheel(f"cp312-cp312-{LINUX}", version="1")
    old.write_bytes(old.read_bytes()[:50])
    with pytest.raises(MonitorError, match=f"--previous: {old.name}"):
        inspect(wheel(f"cp312-cp312-{LINUX}"), "--previous", old)


@pytest.mark.parametrize("broken", [None, "py3-none-any", f"cp312-cp312-{LINUX}", "cp312-cp312-manylinux2014_x86_64"])
def test_files_of_one_version_that_compete_for_an_install_are_all_judged(tmp_path, broken):
    for tag in ("py3-none-any", f"cp312-cp312-{LINUX}", "cp312-cp312-manylinux2014_x86_64"):
        members = {"app/__init__.py": b"import absent" if tag == broken else b""}
        (tmp_path / wheel_name("app", "1", tag)).write_bytes(make_wheel("app", "1", tag, members=members))
    report = inspect(tmp_path)
    assert (report["kinds"], report["skipped"]) == ([("import-error", "error")] if broken else [], [])


def test_a_pure_fallback_is_not_blamed_for_lacking_the_libraries_of_the_previous_build(wheel):
    old = wheel(f"cp312-cp312-{LINUX}", "sm_80", "1", folder="old"), wheel("py3-none-any", version="1", folder="old")
    new = wheel(f"cp312-cp312-{LINUX}", "sm_80"), wheel("py3-none-any")
    assert not inspect(*new, "--previous", *old)["findings"]
    assert not inspect(*new, "--previous", old[0])["findings"]
