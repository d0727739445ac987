import pytest

from checks.model.evidence import Waiting
from tests.binaries.channel import kinds, only, said
from tests.support.in_memory import (
    DARWIN,
    MACOS,
    PYD,
    SO,
    WINDOWS,
    Evidence,
    dll,
    dylib,
    judge,
    nightly,
    package,
    so,
)  # fmt: skip

CHECK = "missing-library"
IMPORTS_CORE = {"app/__init__.py": "from app import _core", f"app/_core{SO}": so()}


def severity(result):
    [(check, level, _)] = kinds(result)
    assert check == CHECK
    return level


def test_what_importing_loads_is_an_error_in_whichever_package():
    tables = package("tables", {"tables/__init__.py": "from . import _disk", f"tables/_disk{SO}": so("libhdf5.so.3")})
    finding = only(judge(package("app", {"app/__init__.py": "import tables"}, ["tables"]), tables), CHECK)
    assert (finding.package, finding.breaks, finding.failing_imports) == ("tables", True, ("app",))
    assert f"importing loads tables/_disk{SO}: app → tables → tables._disk" in finding.evidence


@pytest.mark.parametrize("source", ["", "try:\n    from app import _tbb\nexcept ImportError:\n    pass"])
def test_a_back_end_that_importing_does_not_depend_on_is_only_noted(source):
    members = IMPORTS_CORE | {f"app/_tbb{SO}": so("libtbb.so.12")}
    members["app/__init__.py"] += f"\n{source}"
    finding = only(judge(package("app", members)), CHECK, "info")
    assert not finding.breaks and "libtbb.so.12" in finding.summary


def test_an_error_leaves_out_the_back_ends():
    members = IMPORTS_CORE | {f"app/_core{SO}": so("libgone.so"), f"app/_tbb{SO}": so("libtbb.so.12")}
    assert "libtbb" not in said(only(judge(package("app", members)), CHECK))


def test_a_back_end_of_a_dependency_is_not_even_noted():
    dependency = package("dep", {"dep/__init__.py": "", "dep/libplug.so": so("libmpi.so")})
    assert kinds(judge(package("app", {"app/__init__.py": "import dep"}, ["dep"]), dependency)) == []


@pytest.mark.parametrize(
    ("requires", "level"),
    [([], "error"), (['nvidia-cublas-cu12; extra == "cuda"'], "info"), (['pytest; extra == "test"'], "error")],
)
def test_gpu_code_must_load_unless_an_extra_offers_what_it_lacks(requires, level):
    members = IMPORTS_CORE | {"app/libkernels.so": so("libcublas.so.12", gpus="sm_80")}
    assert severity(judge(package("app", members, requires))) == level


@pytest.mark.parametrize(
    ("working", "failing", "lacks", "level"),
    [
        ("libops_cuda12.so", "libops_cuda11.so", "libcudart.so.11.0", "info"),
        ("libops_cuda12.so", "libops_rocm6.so", "libamdhip64.so.6", "info"),
        ("libops_attention.so", "libops_moe.so", "libcublas.so.12", "error"),
        ("k_sm80.so", "k_sm90.so", "libc10.so", "error"),
    ],
)
def test_gpu_code_for_another_toolkit_than_the_installed_one_is_optional(working, failing, lacks, level):
    members = {
        f"app/{working}": so("libc.so.6 libcudart.so.12", gpus="sm_80"),
        f"app/{failing}": so(lacks, gpus="sm_80"),
    }
    runtime = package("nvidia-cuda-runtime-cu12", {"nvidia/libcudart.so.12": so()})
    assert severity(judge(package("app", IMPORTS_CORE | members), runtime)) == level


@pytest.mark.parametrize(
    ("working", "failing", "level"),
    [
        (f"MPI.mpich{SO}", f"MPI.openmpi{SO}", "info"),
        (f"omppool{SO}", f"tbbpool{SO}", "info"),
        ("libcodec4.so", "libcodec5.so", "info"),
        ("cu12/libops.so", "cu13/libops.so", "error"),  # each serves its own CUDA
        ("vendors/a/libCompiler_A.so", "vendors/b_c/dispatch/libDispatch_B.so", "info"),
        (f"_fast{SO}", f"_image{SO}", "error"),
        ("libmain.so", "plugins/libextra.so", "error"),  # no plug-in loads
        ("k_sm80.so", "k_sm90.so", "error"),  # each serves its own GPU
    ],
)
def test_where_importing_reaches_no_library_only_an_alternative_may_fail(working, failing, level):
    members = {"app/__init__.py": "", f"app/{working}": so(), f"app/{failing}": so("libgone.so.1")}
    assert severity(judge(package("app", members))) == level


@pytest.mark.parametrize(("core_needs", "level", "named"), [("", "info", "libsox"), ("libgone.so", "error", "libgone")])
def test_a_library_that_importing_only_tries_stands_for_its_package(core_needs, level, named):
    members = {
        "app/__init__.py": "import os\nif os.environ.get('NATIVE', '1') == '1':\n    from app import _core",
        f"app/_core{SO}": so(core_needs),
        "app/libapp_sox.so": so("libsox.so"),
    }
    assert f"needs {named}.so, which" in only(judge(package("app", members)), CHECK, level).summary


def test_alternatives_of_which_none_loads_are_an_error_unless_users_provide_the_library():
    app = package("app", {f"app/libcodec{n}.so": so(f"libavutil.so.{52 + n}", uses="av_log") for n in (4, 5)})
    assert "libavutil.so.56 and libavutil.so.57" in only(judge(app), CHECK).summary
    assert kinds(judge(app, host_provides=("libav*",))) == []


def test_what_only_a_failing_alternative_needs_is_optional_too():
    members = {
        "app/libops4.so": so("libcore4.so", rpath="$ORIGIN"), "app/libcore4.so": so("libavutil.so.56"),
        "app/libops5.so": so("libcore5.so", rpath="$ORIGIN"), "app/libcore5.so": so(),
    }  # fmt: skip
    assert severity(judge(package("app", members))) == "info"


def test_a_back_end_that_loaded_before_is_an_error_until_it_loads_again():
    def night(day, needs):
        return nightly(day, IMPORTS_CORE | {f"app/_tbb{SO}": so(needs)})

    first = judge(night(10, "libtbb.so.12"), previous=night(9, ""))
    second = judge(night(11, "libtbb.so.12"), previous=night(10, "libtbb.so.12"), after=first)
    for result in (first, second):
        assert f"app/_tbb{SO} still loaded in app 1.dev20250609" in only(result, CHECK).evidence
    assert kinds(judge(night(12, ""), after=second)) == []
    assert severity(judge(night(8, "libtbb.so.12"), after=second)) == "info"  # it lost nothing that came later


def test_a_back_end_is_judged_once_the_previous_build_that_was_queued_has_been_read():
    before, tonight = (
        nightly(day, IMPORTS_CORE | {f"app/_tbb{SO}": so(needs)}) for day, needs in [(9, ""), (10, "libtbb.so.12")]
    )

    class Queued(Evidence):
        def facts(self, request, *builds):
            if before in builds:
                raise Waiting
            return super().facts(request, *builds)

    first = judge(tonight, previous=before, evidence=Queued())
    assert (severity(first), "libraries" in first.waiting, first.state["loads"]) == ("info", True, {})
    assert severity(judge(tonight, previous=before, after=first)) == "error"


def test_a_direct_dependencys_kernels_that_need_the_previous_cuda_are_an_error():
    def install(day, major):
        runtime = package(f"nvidia-cuda-runtime-cu{major}", {f"nvidia/libcudart.so.{major}": so()})
        members = {"ops/__init__.py": "", "ops/libkernels.so": so("libcudart.so.12", gpus="sm_80")}
        return nightly(day, IMPORTS_CORE, ["ops", runtime.name]), package("ops", members), runtime

    first = judge(*install(10, 13), after=judge(*install(9, 12)))
    for result in (first, judge(*install(11, 13), after=first)):
        finding = only(result, CHECK)
        assert (finding.package, finding.causes[0].library) == ("ops", "libcudart.so.12")
    assert kinds(judge(*install(10, 13))) == []  # they were never seen to load


def test_the_previous_build_is_read_only_when_a_fault_hangs_on_it():
    evidence, previous = Evidence(), nightly(9, IMPORTS_CORE)
    judge(nightly(10, IMPORTS_CORE), previous=previous, evidence=evidence)
    assert previous not in evidence.read


@pytest.mark.parametrize(
    ("need", "fix"),
    [
        ("libpython3.9.so.1.0", "Build for Python 3.12"),
        ("libc.musl-x86_64.so.1", "tag it musllinux"),
        ("libstdc++.so.5", "Ship what is missing"),  # the policy's names are exact
        ("libcrypt.so.1", "Ship what is missing"),
    ],
)
def test_the_host_does_not_provide(need, fix):
    finding = only(judge(package("app", IMPORTS_CORE | {f"app/_core{SO}": so(need)})), CHECK)
    assert need in finding.summary and fix in finding.fix


@pytest.mark.parametrize("need", ["libpython3.12.so.1.0", "libgomp.so.1", "libxcb.so.1", "ld-linux-x86-64.so.2"])
def test_the_host_provides(need):
    assert kinds(judge(package("app", IMPORTS_CORE | {f"app/_core{SO}": so(need)}))) == []


def test_host_provides_replaces_the_openmp_runtimes():
    only(judge(package("app", {"app/libapp.so": so("libgomp.so.1")}), host_provides=()), CHECK)


def test_a_musllinux_wheel_has_musl_and_its_names():
    app = package("app", {"app/libapp.so": so("libc.musl-x86_64.so.1", uses="atexit")}, tag="musllinux_1_2_x86_64")
    assert kinds(judge(app)) == []


def test_a_musllinux_wheel_has_no_glibc():
    app = package("app", {"app/libapp.so": so("libc.so.6 ld-linux-x86-64.so.2")}, tag="musllinux_1_2_x86_64")
    assert "tag it manylinux" in only(judge(app), CHECK).fix


def bundling(day, rpath, source="from app import _core", blas="libblas-1a2b3c4d.so", **members):
    members |= {"app/__init__.py": source, f"app/_core{SO}": so(blas, rpath=rpath), f"app.libs/{blas}": so()}
    return nightly(day, members)


def test_a_lost_search_path_is_an_error_night_after_night():
    first = judge(bundling(10, "", blas="libblas-99999999.so"), previous=bundling(9, "$ORIGIN/../app.libs"))
    for result in (first, judge(bundling(11, "/build/lib"), after=first)):
        finding = only(result, CHECK)
        assert "no longer finds libblas-" in finding.summary and "$ORIGIN/../app.libs" in finding.fix


@pytest.mark.parametrize(
    "source",
    [
        "import ctypes\nctypes.CDLL(__path__[0] + '/../app.libs/' + 'libblas-1a2b3c4d.so')\nfrom app import _core",
        "from app import _first, _core",
    ],
)
def test_a_search_path_is_not_missed_where_the_library_is_loaded_beforehand(source):
    first = {f"app/_first{SO}": so("libblas-1a2b3c4d.so", rpath="$ORIGIN/../app.libs")}
    assert kinds(judge(bundling(10, "", source, **first), previous=bundling(9, "$ORIGIN/../app.libs"))) == []


def test_a_library_that_never_had_a_search_path_counts_on_being_preloaded():
    assert kinds(judge(bundling(10, ""), previous=bundling(9, ""))) == []


def test_a_driver_that_importing_newly_needs_is_a_warning():
    def night(day, source):
        return nightly(day, IMPORTS_CORE | {"app/__init__.py": source, f"app/_gpu{SO}": so("libcuda.so.1")})

    before, tonight = night(9, "from app import _core"), night(10, "from app import _core, _gpu")
    for result in (judge(tonight, previous=before), judge(tonight, after=judge(before))):
        finding = only(result, CHECK, "warning")
        assert "libcuda.so.1" in finding.summary and not finding.breaks
    assert kinds(judge(tonight, previous=night(9, "from app import _gpu"))) == []
    assert kinds(judge(tonight, previous=before, host_provides=("libcuda.so*",))) == []


@pytest.mark.parametrize(
    ("need", "is_found"),
    [
        ("@loader_path/.dylibs/libpng16.dylib", True),
        ("@rpath/libpng16.dylib", True),
        ("@rpath/libomp.dylib", True),
        ("/opt/homebrew/opt/libomp/lib/libomp.dylib", True),
        ("/System/Library/Frameworks/Metal.framework/Versions/A/Metal", True),
        ("/Library/Frameworks/Python.framework/Versions/3.12/Python", True),
        ("/Library/Frameworks/Python.framework/Versions/3.9/Python", False),
        ("/opt/homebrew/opt/libpng/lib/libpng16.dylib", False),
        ("@loader_path/libpng16.dylib", False),
        ("@rpath/libjpeg.dylib", False),
    ],
)
def test_macos_finds_a_library_by_its_path(need, is_found):
    members = {
        "app/__init__.py": "from app import _core",
        f"app/_core{DARWIN}": dylib(f"/usr/lib/libSystem.B.dylib {need}", weak_needs=("/opt/libmaybe.dylib",)),
        "app/.dylibs/libpng16.dylib": dylib(soname="/DLC/libpng16.dylib"),
    }
    result = judge(package("app", members, cell=MACOS), cell=MACOS)
    assert "libraries" in result.checked
    assert kinds(result) == [] if is_found else need in only(result, CHECK).summary


def test_of_a_universal_file_only_the_slice_for_the_cell_counts():
    both = dylib("/usr/local/lib/libintel.dylib", "x86_64", other_slices=(dylib(),))
    assert kinds(judge(package("app", {"app/libapp.dylib": both}, cell=MACOS), cell=MACOS)) == []


def test_a_dll_under_the_name_of_a_bundled_copy_is_not_the_systems():
    bundled = f"libblas-{'0f' * 16}.dll"
    app = package("app", {f"app/_core{PYD}": dll(f"KERNEL32.dll python312.dll {bundled}")}, cell=WINDOWS)
    assert only(judge(app, cell=WINDOWS), CHECK).summary.startswith(f"app 1 needs {bundled},")
