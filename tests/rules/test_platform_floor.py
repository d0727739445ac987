import pytest

from checks.model.cell import Cell
from tests.binaries.channel import kinds, only
from tests.support.in_memory import MACOS, SO, dylib, judge, package, so

CHECK = "platform-floor"


def needing(soname, version, machine="x86_64"):
    return so(soname, machine, versions_needed={soname: (version,)})


@pytest.mark.parametrize(
    ("tag", "soname", "version", "is_allowed"),
    [
        ("manylinux2014_x86_64", "libz.so.1", "ZLIB_1.2.5.2", True),
        ("manylinux2014_x86_64", "libz.so.1", "ZLIB_1.2.9", False),
        ("manylinux2014_x86_64", "libgcc_s.so.1", "GCC_7.0.0", False),
        ("manylinux2014_x86_64", "libatomic.so.1", "LIBATOMIC_1.0", False),
        ("manylinux2014_aarch64", "libatomic.so.1", "LIBATOMIC_1.0", True),
        ("manylinux2014_aarch64", "libc.so.6", "GLIBC_2.18", True),
        ("manylinux2014_aarch64", "libc.so.6", "GLIBC_2.22", False),
        ("manylinux2014_x86_64", "libc.so.6", "GLIBC_2.18", False),
        ("manylinux2014_x86_64", "libstdc++.so.6", "CXXABI_FLOAT128", False),
        ("manylinux_2_28_x86_64", "libstdc++.so.6", "CXXABI_1.3.11", True),
        ("manylinux_2_28_x86_64", "libstdc++.so.6", "GLIBCXX_3.4.25", False),
        ("manylinux_2_30_x86_64", "libstdc++.so.6", "GLIBCXX_3.4.28", True),  # between two policies
        ("manylinux_2_39_x86_64", "libstdc++.so.6", "GLIBCXX_3.4.99", False),  # newer than any policy
        ("manylinux_2_35_x86_64", "libc.so.6", "GLIBC_ABI_DT_RELR", False),
        ("manylinux_2_28_x86_64", "libc.so.6", "GLIBC_PRIVATE", True),
    ],
)
def test_every_family_of_versions_is_held_against_the_policy_of_the_processor(tag, soname, version, is_allowed):
    machine = "aarch64" if tag.endswith("aarch64") else "x86_64"
    app = package("app", {"app/libapp.so": needing(soname, version, machine)}, tag=tag)
    result = judge(app, cell=Cell("cpu", f"linux-{machine}", "3.12"))
    assert kinds(result) == [] if is_allowed else f"app/libapp.so needs {version}" in only(result, CHECK).evidence


@pytest.mark.parametrize(("version", "found"), [("GLIBC_2.27", []), ("GLIBC_2.34", [(CHECK, "error", "dep")])])
def test_a_dependency_is_only_held_against_the_system(version, found):
    members = {"dep/__init__.py": "from . import _x", f"dep/_x{SO}": needing("libc.so.6", version)}
    dependency = package("dep", members, tag="manylinux2014_x86_64")
    assert kinds(judge(package("app", {"app/__init__.py": "import dep"}, ["dep"]), dependency)) == found


@pytest.mark.parametrize("gpus", ["", "sm_80"])
@pytest.mark.parametrize("requires", [[], ["nvidia-cuda-runtime-cu11"]])
def test_a_library_for_another_cuda_is_no_excuse(gpus, requires):
    needs = "libc.so.6 libcudart.so.{}" if requires else "libc.so.6"
    members = {
        "app/libapp_cuda118.so": so(needs.format("11.0"), gpus=gpus),
        "app/libapp_cuda126.so": so(needs.format("12"), gpus=gpus, versions_needed={"libc.so.6": ("GLIBC_2.34",)}),
    }
    runtime = package("nvidia-cuda-runtime-cu11", {"nvidia/libcudart.so.11.0": so()})
    result = judge(package("app", members, requires), runtime)
    is_used = gpus or not requires  # else nothing says that this install's users would choose it
    assert (CHECK, "error" if is_used else "info", "app") in kinds(result)


def test_a_back_end_for_newer_systems_stays_a_note():
    members = {
        "app/__init__.py": "from . import _x",
        f"app/_x{SO}": so(),
        "app/libnew.so": needing("libc.so.6", "GLIBC_2.27"),
    }
    app = package("app", members, tag="manylinux2014_x86_64")
    only(judge(app, after=judge(app)), CHECK, "info")


@pytest.mark.parametrize(
    ("tag", "minimum", "breaks"),
    [("10_9", (11, 0), None), ("14_0", (14, 4), None), ("11_0", (14, 0), False), ("11_0", (15, 0), True)],
)
def test_the_minimum_macos_is_held_against_the_tag(tag, minimum, breaks):
    app = package("app", {"app/libapp.dylib": dylib(minimum_macos=minimum)}, tag=f"macosx_{tag}_universal2")
    result = judge(app, cell=MACOS)
    assert [finding.breaks for finding in result.findings] == ([] if breaks is None else [breaks])
    for finding in result.findings:
        assert finding.summary == f"app 1 needs macOS {minimum[0]}.0, but its tag promises macOS 11.0"


def test_the_minimum_macos_of_a_given_dependency_is_no_fault():
    members = {"dep/__init__.py": "from . import _x", "dep/_x.so": dylib(minimum_macos=(26, 0))}
    app, dependency = (
        package("app", {"app/__init__.py": "import dep"}, ["dep"], cell=MACOS),
        package("dep", members, cell=MACOS),
    )
    assert kinds(judge(app, dependency, cell=MACOS, also_read=[dependency])) == []
