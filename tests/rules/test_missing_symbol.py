import pytest

from tests.binaries.channel import kinds, only, said
from tests.support.in_memory import DARWIN, MACOS, PYD, SO, WINDOWS, dll, dylib, judge, package, so

CHECK = "missing-symbol"
CHECK_FAIL = "_ZN3c106detail14torchCheckFailEPKcS2_jRKSs"


def test_a_cxx_name_is_demangled_and_its_namespace_tells_the_provider():
    core = package("core", {"core/libc10.so": so()}, version="2")
    finding = only(judge(package("app", {"app/_C.so": so("libc10.so", uses=CHECK_FAIL)}, ["core"]), core), CHECK)
    assert finding.summary == (
        "app 1 imports c10::detail::torchCheckFail(char const*, char const*, unsigned int, std::string const&), "
        "which is not in core 2"
    )
    assert CHECK_FAIL in said(finding) and "Require the version of core" in finding.fix


def test_a_name_that_would_demangle_to_a_vast_text_is_shown_short():
    doubling = "_Z1f1AIiiE" + "".join(f"S_IS{number}_S{number}_E" for number in "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ")
    assert len(said(only(judge(package("app", {"app/_C.so": so(uses=doubling)})), CHECK))) < 1000


def test_symbols_of_a_library_that_is_missing_are_not_blamed_on_its_sibling():
    core = package("core", {"core/libc10.so": so()})
    app = package("app", {"app/_C.so": so("libc10.so libc10_cuda.so", uses="_ZN3c104cuda9SetDeviceEi")}, ["core"])
    only(judge(app, core), "missing-library")


@pytest.mark.parametrize(
    ("working", "failing", "level"),
    [
        ("vendors/a/libCompiler_A.so", "vendors/b/libCompiler_B.so", "info"),
        ("libops_torch25.so", "libops_torch22.so", "info"),
        ("_wrap_model.so", "_wrap_tensor.so", "error"),
    ],
)
def test_where_importing_reaches_no_library_a_plug_in_or_another_version_may_lack_a_symbol(working, failing, level):
    members = {"app/__init__.py": "", f"app/{working}": so(), f"app/{failing}": so(uses="gone")}
    only(judge(package("app", members)), CHECK, level)


def test_a_bridge_to_a_package_that_is_not_installed_is_optional():
    members = {
        "app/__init__.py": "from app import _core",
        f"app/_core{SO}": so(),
        f"app/_bridge{SO}": so(uses="aoti_x"),
    }
    assert "aoti_x" in only(judge(package("app", members)), CHECK, "info").summary


def test_a_library_that_importing_loaded_earlier_wins_over_the_search_path():
    def both(order):
        old = {
            "old/__init__.py": "from . import _x",
            f"old/_x{SO}": so("libz3.so", rpath="$ORIGIN"),
            "old/libz3.so": so(),
        }
        members = {
            "app/__init__.py": f"import {order}",
            f"app/_y{SO}": so("libz3.so", rpath="$ORIGIN", uses="z3_new"),
            "app/libz3.so": so(defines="z3_new"),
        }
        return judge(package("app", members, ["old"]), package("old", old))

    assert kinds(both("app._y, old")) == []
    assert "old/libz3.so" in said(only(both("old, app._y"), CHECK))


def test_alternatives_each_get_their_own_copy_of_a_library():
    members = {}
    for folder in ("cu12", "cu13"):
        members[f"app/{folder}/libops.so"] = so("libcore.so", rpath="$ORIGIN", uses=f"core_{folder}")
        members[f"app/{folder}/libcore.so"] = so(defines=f"core_{folder}")
    assert kinds(judge(package("app", members))) == []


@pytest.mark.parametrize(("defines", "lacks"), [("?check@c10@@YAXH@Z", False), ("other", True)])
def test_a_dll_must_export_the_names_that_another_imports(defines, lacks):
    uses = "?check@c10@@YAXH@Z<C10.dll Sleep<KERNEL32.dll _Mtx_new<MSVCP140.dll"
    app = package("app", {f"app/_C{PYD}": dll("C10.dll KERNEL32.dll MSVCP140.dll", uses=uses)}, cell=WINDOWS)
    core = package("core", {"core/c10.dll": dll(defines=defines), "core/msvcp140.dll": dll()}, cell=WINDOWS)
    result = judge(app, core, cell=WINDOWS)
    if lacks:
        assert only(result, CHECK).summary == "app 1 imports void c10::check(int), which is not in core 1"
    else:
        assert kinds(result) == []


@pytest.mark.parametrize(
    ("facade", "lacks"),
    [
        (dylib(defines="solve"), False),
        (dylib("@rpath/libimpl.dylib", reexports=("@rpath/libimpl.dylib",)), False),
        (dylib("/usr/lib/libblas.dylib", reexports=("/usr/lib/libblas.dylib",)), False),
        (dylib("@rpath/libimpl.dylib"), True),  # dyld looks only in the library that the import names
    ],
)
def test_on_macos_a_symbol_must_be_in_the_library_that_it_is_bound_to(facade, lacks):
    members = {
        f"app/_C{DARWIN}": dylib(
            "@rpath/libm2.dylib", rpath="@loader_path", uses="solve<@rpath/libm2.dylib PyList_New"
        ),
        "app/libm2.dylib": facade,
        "app/libimpl.dylib": dylib(defines="solve"),
    }
    assert kinds(judge(package("app", members, cell=MACOS), cell=MACOS)) == [(CHECK, "error", "app")] * lacks
