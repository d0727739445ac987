import pytest

from tests.binaries.channel import kinds, only, said
from tests.support.in_memory import DARWIN, MACOS, PYD, SO, WINDOWS, dll, dylib, judge, package, so

CHECK = "abi-mismatch"
IMPORTS_CORE = {"app/__init__.py": "from app import _core"}


@pytest.mark.parametrize(("version", "found"), [("1.26.4", []), ("2.0.2", [(CHECK, "error", "app")])])
def test_an_extension_for_numpy_1_fails_beside_numpy_2(version, found):
    app = package("app", IMPORTS_CORE | {f"app/_core{SO}": so(for_numpy1=True)}, ["numpy"])
    result = judge(app, package("numpy", {}, version=version))
    assert kinds(result) == found
    for finding in result.findings:
        assert "NumPy 1" in finding.summary and "numpy 2.0.2" in finding.summary and finding.remedy == ("numpy<2",)


def test_a_back_end_for_numpy_1_is_only_noted():
    app = package("app", IMPORTS_CORE | {f"app/_core{SO}": so(), f"app/_old{SO}": so(for_numpy1=True)})
    only(judge(app, package("numpy", {}, version="2.1")), CHECK, "info")


@pytest.mark.parametrize("source", ["from app import _core", "import app._core", ""])
def test_an_extension_is_only_there_for_another_python(source):
    app = package("app", {"app/__init__.py": source, "app/_core.cpython-39-x86_64-linux-gnu.so": so()})
    finding = only(judge(app), CHECK)
    assert finding.breaks and all(word in said(finding) for word in ("cpython-39", "Python 3.9", "Python 3.12"))


def test_a_leftover_for_another_python_beside_the_right_one_is_ignored():
    members = {f"app/_core{SO}": so(), "app/_core.cpython-39-x86_64-linux-gnu.so": so("libpython3.9.so.1.0")}
    assert kinds(judge(package("app", members))) == []


def test_an_extension_that_imports_the_dll_of_another_python():
    app = package("app", IMPORTS_CORE | {f"app/_core{PYD}": dll("python39.dll")}, cell=WINDOWS)
    assert "Python 3.9" in only(judge(app, cell=WINDOWS), CHECK).summary


@pytest.mark.parametrize(
    ("members", "built_for"),
    [
        (IMPORTS_CORE | {f"app/_core{SO}": so(machine="aarch64")}, "Linux on aarch64"),
        (IMPORTS_CORE | {"app/_core.so": dylib()}, "macOS on arm64"),
        (IMPORTS_CORE | {f"app/_core{SO}": so("libx.so", rpath="$ORIGIN"), "app/libx.so": so(machine="i386")}, "i386"),
        ({"app/libapp.so": so(machine="aarch64")}, "aarch64"),
        ({f"app/_one{SO}": so(), f"app/_two{SO}": so(machine="aarch64")}, "aarch64"),
    ],
)
def test_a_library_for_another_platform(members, built_for):
    assert f"{built_for}, but is installed on linux-x86_64" in only(judge(package("app", members)), CHECK).summary


def test_an_intel_extension_in_a_wheel_for_apple_silicon():
    app = package("app", IMPORTS_CORE | {f"app/_core{DARWIN}": dylib(machine="x86_64")}, cell=MACOS)
    assert "macOS on x86_64" in only(judge(app, cell=MACOS), CHECK).summary


def test_a_need_of_the_intel_copy_of_a_library_that_is_shipped_for_both_processors():
    members = {
        f"app/_core{DARWIN}": dylib("@loader_path/intel/libx.dylib"),
        "app/arm/libx.dylib": dylib(),
        "app/intel/libx.dylib": dylib(machine="x86_64"),
    }
    finding = only(judge(package("app", IMPORTS_CORE | members, cell=MACOS), cell=MACOS), CHECK)
    assert finding.evidence[0].startswith("app/intel/libx.dylib is for macOS on x86_64")


@pytest.mark.parametrize(
    ("members", "tag"),
    [
        ({"app/attach_amd64.so": so(), "app/attach_x86.so": so(machine="i386"), "app/attach.dll": dll()}, None),
        ({"app/helper.so": so(machine="aarch64")}, "any"),
    ],
)
def test_helpers_for_other_platforms_are_no_fault(members, tag):
    assert kinds(judge(package("app", members, tag=tag))) == []


def test_an_extension_for_another_python_is_found_with_no_library_read():
    dependency = package("dep", {"dep/__init__.py": "from . import _c", "dep/_c.cpython-311-darwin.so": dylib()})
    finding = only(judge(package("app", {"app/__init__.py": "import dep"}, ["dep"]), dependency), CHECK)
    assert (finding.package, finding.level, finding.failing_imports) == ("dep", "imports", ("app",))
    assert finding.summary.startswith("dep 1 has dep._c only for Python 3.11, but is installed for Python 3.12")


@pytest.mark.parametrize(
    ("name", "uses", "built_for"),
    [
        ("_core.abi3.so", "PyList_New PyType_GetName", None),
        ("_core.abi3.so", "PyList_New PyList_GetItemRef", "Python 3.13 to"),
        ("_core.so", "PyUnicode_AsUnicode PyType_GetName", "Python 3.11,"),
        ("_core.so", "PyOwnThing_Type", None),
    ],
)
def test_an_extension_must_find_its_names_in_this_pythons_c_api(name, uses, built_for):
    result = judge(package("app", IMPORTS_CORE | {f"app/{name}": so(uses=uses)}))
    assert built_for in only(result, CHECK).summary if built_for else kinds(result) == []


def test_a_package_may_ship_a_library_for_each_python_or_define_the_name_itself():
    for_each = {"app/py312/libbind.so": so(), "app/py313/libbind.so": so(uses="PyList_GetItemRef")}
    own = {
        "app/_core.so": so("libcompat.so", uses="PyList_GetItemRef"),
        "app/libcompat.so": so(defines="PyList_GetItemRef"),
    }
    assert kinds(judge(package("app", for_each))) == kinds(judge(package("app", IMPORTS_CORE | own))) == []
