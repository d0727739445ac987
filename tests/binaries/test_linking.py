import pytest

from checks.model.cell import Cell
from tests.binaries.channel import TAG, WINDOWS, kinds, only, said
from tests.support.index import make_wheel
from tests.support.libraries import elf, pe

CPU = Cell("cpu", "linux-x86_64", "3.12")
WINDOWS_TAG = "cp312-cp312-win_amd64"


def app(channel, requires=(), tag="cp312-cp312-manylinux_2_28_x86_64", **library):
    return channel.add("app", "1", {"app/libapp.so": elf("libapp.so", **library)}, requires, tag)


def test_what_the_host_the_driver_and_python_provide_is_not_missing(channel):
    uses = "cuInit nvmlInit PyList_New _Py_Dealloc inflate floor _ZNSt8ios_base4InitC1Ev _Znwm _ZTIi __cxa_throw"
    build = app(channel, uses=uses, may_use="absent", needs=("libcuda.so.1", "libnvidia-ml.so.1", "libz.so.1"))
    assert kinds(channel.judge(build, cell=CPU)) == []


def test_the_driver_excuses_only_its_own_names(channel):
    finding = only(
        channel.judge(app(channel, uses="cuInit helper", needs=("libcuda.so.1",)), cell=CPU), "missing-symbol"
    )
    assert "helper" in finding.summary and "cuInit" not in said(finding)


def test_a_missing_library_is_reported_without_its_symbols(channel):
    finding = only(channel.judge(app(channel, uses="fast", needs=("libfast.so.2",)), cell=CPU), "missing-library")
    assert finding.breaks and "libfast.so.2 is needed by app/libapp.so" in finding.evidence


def test_a_dependency_is_blamed_for_what_is_loaded_and_not_for_its_plug_ins(channel):
    members = {
        "dep/liba.so": elf("liba.so", needs=("libgone.so",)),
        "dep/libplug.so": elf("libplug.so", needs=("libmpi.so",)),
    }
    finding = only(
        channel.judge(app(channel, needs=("liba.so",)), channel.add("dep", "1", members), cell=CPU), "missing-library"
    )
    assert finding.package == "dep" and "libmpi" not in said(finding)


def test_a_stub_to_link_against_does_not_provide_a_library(channel):
    stubs = channel.add("dev", "1", {"lib/stubs/libfast.so.2": elf("libfast.so.2")})
    only(channel.judge(app(channel, needs=("libfast.so.2",)), stubs, cell=CPU), "missing-library")


@pytest.mark.parametrize(
    ("installed", "lacks"),
    [
        ({"defines": "solve", "version": "V2"}, None),
        ({"defines": "solve"}, None),  # the loader accepts a provider with no versions
        ({"defines": "other", "version": "V2"}, "solve@V2"),
        ({"defines": "solve", "version": "V1"}, "solve@V2"),
    ],
)
def test_a_versioned_import_needs_name_and_version(channel, installed, lacks):
    build = app(channel, uses="solve", needs=(("libm2.so", elf("libm2.so", defines="solve", version="V2")),))
    judgement = channel.judge(
        build, channel.add("maths", "1.5", {"maths/libm2.so": elf("libm2.so", **installed)}), cell=CPU
    )
    if lacks:
        assert only(judgement, "missing-symbol").summary == f"app 1 imports {lacks}, which is not in maths 1.5"
    else:
        assert kinds(judgement) == []


def test_of_two_files_of_one_name_the_search_path_decides(channel):
    build = app(channel, uses="fast_new", needs=("libfast.so",), rpath="$ORIGIN/../old")
    new = channel.add("anew", "2", {"new/libfast.so": elf("libfast.so", defines="fast_new")})
    old = channel.add("old", "1", {"old/libfast.so": elf("libfast.so")})
    assert "old/libfast.so" in said(only(channel.judge(build, new, old, cell=CPU), "missing-symbol"))


def test_a_symbol_may_come_from_a_dependency_that_python_imports_first(channel):
    core = channel.add("core", "1", {"core/libcore.so": elf("libcore.so", defines="register_op")})
    assert kinds(channel.judge(app(channel, ["core"], uses="register_op"), core, cell=CPU)) == []


def test_two_packages_that_write_one_library_clash(channel):
    first, second = (channel.add(name, "1", {"shared/libs.so": elf("libs.so")}) for name in ("s-cu11", "s-cu12"))
    finding = only(channel.judge(app(channel), first, second, cell=CPU), "file-clash", "warning")
    assert all(word in finding.summary for word in ("s-cu11", "s-cu12", "shared/libs.so"))


def needing(library, version):
    return {
        "uses": "new_call",
        "needs": ((library, elf(library, defines="new_call", version=version, flags="-nostdlib")),),
    }


@pytest.mark.parametrize(
    ("tag", "library", "version", "outcome"),
    [
        ("manylinux1_x86_64", "libm.so.6", "GLIBC_2.17", "fine"),
        ("manylinux1_x86_64", "libm.so.6", "GLIBC_2.27", "loads here"),
        ("manylinux_2_17_x86_64.manylinux_2_28_x86_64", "libm.so.6", "GLIBC_2.27", "loads here"),
        ("manylinux_2_28_x86_64", "libm.so.6", "GLIBC_2.28", "fine"),
        ("manylinux_2_28_x86_64", "libm.so.6", "GLIBC_2.29", "breaks"),
        ("linux_x86_64", "libm.so.6", "GLIBC_2.27", "fine"),
        ("linux_x86_64", "libm.so.6", "GLIBC_2.29", "breaks"),
        ("manylinux_2_28_x86_64", "libstdc++.so.6", "GLIBCXX_3.4.24", "fine"),
        ("manylinux_2_28_x86_64", "libstdc++.so.6", "GLIBCXX_3.4.29", "breaks"),
    ],
)
def test_floor_is_held_against_the_tag_and_breaks_by_the_system(channel, tag, library, version, outcome):
    judgement = channel.judge(app(channel, tag=f"py3-none-{tag}", **needing(library, version)), cell=CPU)
    if outcome == "fine":
        assert kinds(judgement) == []
    else:
        finding = only(judgement, "platform-floor")
        assert f"needs {version} for new_call" in said(finding) and finding.breaks == (outcome == "breaks")


@pytest.mark.parametrize(("glibc", "breaks"), [((2, 28), False), ((2, 41), True)])
def test_an_executable_stack_is_an_error_that_breaks_on_a_new_glibc(channel, glibc, breaks):
    finding = only(channel.judge(app(channel, flags="-Wl,-z,execstack"), cell=CPU, glibc=glibc), "platform-floor")
    assert "executable stack" in finding.summary and finding.breaks == breaks


@pytest.mark.parametrize(
    ("named", "inside", "agrees"),
    [
        (TAG, "cp312-cp312-linux_x86_64", True),
        (TAG, "cp311-cp311-linux_x86_64", False),
        (TAG, "cp312-cp312-linux_aarch64", False),
        ("cp312-none-macosx_10_9_x86_64", "cp312-cp312-macosx_10_13_x86_64", True),  # as torch's are
        ("cp312-none-macosx_11_0_arm64", "cp312-cp312-macosx_11_0_x86_64", False),
        ("cp312-cp312-macosx_11_0_arm64", "cp312-cp312-macosx_10_9_universal2", True),
        ("py3-none-manylinux1_x86_64", "py3-none-any", True),
        ("py3-none-any", "cp312-cp312-linux_x86_64", False),
        ("cp312-abi3-manylinux1_x86_64", "cp312-cp312-linux_x86_64", False),  # `pip check` refuses it on 3.13
    ],
)
def test_the_wheel_file_must_agree_with_the_name(channel, named, inside, agrees):
    judgement = channel.judge(channel.add("app", "1", {}, tag=named, content=make_wheel("app", "1", inside)), cell=CPU)
    assert kinds(judgement) == [] if agrees else inside in only(judgement, "bad-metadata").summary


@pytest.mark.parametrize("damage", ["archive", "library"])
def test_a_damaged_dependency_is_the_only_finding(channel, damage):
    members = {"dep/liba.so": elf("liba.so", defines="work")[:2000]}
    dep = channel.add("dep", "1", members, content=b"junk" if damage == "archive" else None)
    finding = only(channel.judge(app(channel, ["dep"], uses="work", needs=("liba.so",)), dep), "bad-metadata")
    assert finding.breaks and dep.file in finding.summary


def windows_night(channel, day, imports, *dlls):
    members = {"app/app.pyd": pe(f"KERNEL32.dll nvcuda.dll {imports}", "sm_80"), **{f"app/{dll}": pe() for dll in dlls}}
    return channel.add("app", f"1.dev202506{day}", members, tag=WINDOWS_TAG)


def test_windows_needs_cuda_dlls_in_the_install_whatever_their_case(channel):
    assert kinds(channel.judge(windows_night(channel, 10, "CUBLAS64_12.dll", "cublas64_12.dll"), cell=WINDOWS)) == []
    only(channel.judge(windows_night(channel, 11, "CUBLAS64_12.dll"), cell=WINDOWS), "missing-library")


def test_a_lost_dll_stays_missing_until_it_returns_or_is_no_longer_imported(channel):
    before, good = windows_night(channel, 10, "uv.dll"), windows_night(channel, 11, "uv.dll", "uv.dll")
    first = channel.judge(windows_night(channel, 12, "uv.dll"), cell=WINDOWS, previous=good)
    second = channel.judge(windows_night(channel, 13, "uv.dll"), cell=WINDOWS, state=first.state)
    for judgement in (first, second):
        assert "app 1.dev20250611 still shipped uv.dll" in only(judgement, "missing-library").evidence
    assert kinds(channel.judge(before, cell=WINDOWS, state=second.state)) == []
    mended = channel.judge(windows_night(channel, 14, ""), cell=WINDOWS, state=second.state)
    assert kinds(mended) == [] and "uv.dll" not in str(mended.state)
