"""Real installs and imports, in a real bubblewrap."""

import os
import subprocess
import sys
import threading
import zipfile
from uuid import uuid4

import psutil
import pytest

from checks.model.smoke import Frame, SmokeOutcome, SmokeResult, SmokeState, Step
from monitor.config.settings import Config
from monitor.smoke.environment import PythonEnvironment
from monitor.smoke.settings import SmokeSettings
from monitor.smoke.supervisor import Limits, Stopped
from monitor.smoke.tester import SmokeTester
from tests.service.waiting import until
from tests.smoke.packages import conda_package, resolution, wheel

PASSED = SmokeResult(imported=("acme",))


@pytest.fixture
def smoke(host, http):
    """Tests a package acme with the given `__init__.py`."""

    def test(source, *others, sandbox="bubblewrap", members=None, **settings):
        acme = wheel(host, "acme", {"acme/__init__.py": source, **(members or {})})
        return SmokeTester(Config(sandbox=sandbox), http).test(resolution(acme, *others), SmokeSettings(**settings))

    return test


def running(word):
    return [process for process in psutil.process_iter(["cmdline"]) if word in (process.info["cmdline"] or ())]


def test_an_exception_comes_with_its_frames_and_blames_the_module_being_imported(smoke, host):
    helper = wheel(host, "helper-lib", {"helper.py": "def limit(table):\n    return table['device_count']\n"})
    result = smoke("import helper\nhelper.limit({})\n", helper)
    [failure] = result.failures
    assert (failure.step, failure.subject, failure.package) == (Step.IMPORT, "acme", "acme")
    assert (failure.what, failure.message) == ("KeyError", "'device_count'")
    assert failure.frames == (
        Frame("acme/__init__.py", 2, "<module>", "helper.limit({})", "acme"),
        Frame("helper.py", 2, "limit", "return table['device_count']", "helper-lib"),
    )


@pytest.mark.parametrize(
    ("path", "content"), [("dep.py", "1 / 0"), ("dep.py", "def ("), ("dep.so", "no library")], ids=str
)
def test_a_dependency_that_fails_to_import_is_blamed(smoke, host, path, content):
    [failure] = smoke("import dep", wheel(host, "dep", {path: content})).failures
    assert failure.package == "dep"
    assert "/environments/" not in repr(failure)


@pytest.mark.parametrize(
    ("source", "values"),
    [
        ("import mempool.core", {"module": "mempool", "name": None, "is_loading": True}),
        ("from json import gone", {"module": "json", "name": "gone", "is_loading": True}),
        ("import json; json.gone", {"module": "json", "name": "gone", "is_loading": False}),
        ("import importlib.metadata as m; m.version('acme-data')", {"distribution": "acme-data"}),
        (
            "import ctypes\ntry: ctypes.CDLL('libacme.so.2')\nexcept OSError: raise RuntimeError('no back end')",
            {"what": "RuntimeError", "library": "libacme.so.2", "is_loading": True},
        ),
        ("import ctypes; ctypes.CDLL('libm.so.6').ncclGone", {"library": "libm.so.6", "symbols": ("ncclGone",)}),
    ],
)
def test_what_is_missing_is_given_as_values(smoke, source, values):
    [failure] = smoke(source).failures
    assert {name: getattr(failure, name) for name in values} == values


def test_a_result_tells_a_refused_file_from_a_failed_download_and_from_a_missing_driver(smoke, host):
    refused = smoke("", bad := wheel(host, "dep", {"../dep.py": ""}))
    assert refused.state is SmokeState.FAILED
    assert [(found.step, found.subject, found.package) for found in refused.failures] == [
        (Step.INSTALL, bad.file, "dep")
    ]
    assert smoke("", bad._replace(url=f"{host.url}/gone.whl")).state is SmokeState.POSTPONED
    assert smoke("raise RuntimeError('Found no NVIDIA driver')").state is SmokeState.UNTESTABLE
    assert smoke("").state is SmokeState.PASSED


@pytest.mark.parametrize("sandbox", ["bubblewrap", "none"])
@pytest.mark.parametrize(
    ("source", "step", "outcome", "what"),
    [
        ("import ctypes\nctypes.string_at(0)", Step.IMPORT, SmokeOutcome.CRASHED, "SIGSEGV"),
        ("import os\nos._exit(0)", Step.IMPORT, SmokeOutcome.EXITED, "status 0"),
        ("import sys\nsys.exit(0)", Step.IMPORT, SmokeOutcome.RAISED, "SystemExit"),
        ("import atexit, os\natexit.register(os.abort)", Step.EXIT, SmokeOutcome.CRASHED, "SIGABRT"),
    ],
)
def test_every_way_of_not_finishing_is_a_failure(smoke, sandbox, source, step, outcome, what):
    [failure] = smoke(source, sandbox=sandbox).failures
    assert (failure.step, failure.outcome, failure.what) == (step, outcome, what)
    assert what != "SIGSEGV" or failure.frames[0] == Frame("acme/__init__.py", 2, "<module>", "", "acme")


def test_a_pth_file_that_ends_the_interpreter_is_a_failure(smoke):
    [failure] = smoke("", members={"acme.pth": "import os; os.abort()"}).failures
    assert (failure.step, failure.what) == (Step.START, "SIGABRT")


def test_a_hang_that_prints_for_ever_is_ended_and_little_output_is_kept(smoke):
    [failure] = smoke("import time\nwhile True: print('x' * 100_000); time.sleep(0.01)", seconds=1.5).failures
    assert (failure.outcome, failure.what) == (SmokeOutcome.HUNG, "1.5 s")
    assert len(repr(failure)) < 6000


def test_a_failure_counts_only_if_it_happens_twice(smoke, tmp_path):
    once = f"import os\nif not os.path.exists({str(tmp_path / 'ran')!r}):\n os.mkdir({str(tmp_path / 'ran')!r}); 1 / 0"
    assert smoke(once, sandbox="none") == PASSED
    assert (tmp_path / "ran").exists()


def test_one_failing_module_does_not_hide_the_others(smoke):
    members = {"first.py": "1 / 0", "last.py": "[][0]"}
    result = smoke("", members=members, imports=("first", "acme", "last"), script="assert 0", script_name="s.py")
    assert result.imported == ("acme",)
    assert [(failure.subject, failure.what) for failure in result.failures] == [
        ("first", "ZeroDivisionError"),
        ("last", "IndexError"),
    ]


def test_the_script_runs_as_a_program_after_the_imports(smoke):
    def script(text):
        return smoke("def add(a, b): return a - b", script=text, script_name="sums.py")

    assert script("import sys\nsys.exit(__name__ != '__main__')") == PASSED
    assert script("raise SystemExit(125)") == SmokeResult(("acme",), skipped="sums.py asked to be skipped")
    result = script("import acme\nassert acme.add(2, 2) == 4, 'sums are wrong'")
    [failure] = result.failures
    assert (result.imported, failure.step, failure.message) == (("acme",), Step.SCRIPT, "sums are wrong")
    assert [frame.path for frame in failure.frames] == ["sums.py"]


def test_the_harness_imports_nothing_that_would_hide_a_missing_import(smoke):
    [failure] = smoke("import sys\nassert {'json', 'runpy', 'traceback'} & set(sys.modules)").failures
    assert failure.what == "AssertionError"


def test_a_package_sees_nothing_of_the_monitor_and_changes_nothing(smoke, host, http, tmp_path, monkeypatch):
    monkeypatch.setenv("ACME_TOKEN", "open-sesame")
    (tmp_path / "monitor.toml").write_text("")
    source = f"""
import getpass, glob, os, socket, sys
for path in glob.glob("/proc/*/environ"):
    assert not os.access(path, os.R_OK) or b"open-sesame" not in open(path, "rb").read()
assert len(glob.glob("/proc/[0-9]*")) == 2 and os.getuid() and getpass.getuser()
assert not os.path.exists({str(tmp_path / "monitor.toml")!r})
assert not os.path.exists({str(http.cache.folder / "smoke/archives")!r})
assert socket.socket().connect_ex(("127.0.0.1", {host.server_port}))
assert not any(os.access(path, os.W_OK) for path in (__file__, sys.prefix, os.__file__, "/", "/dev", "/usr/lib"))
open(os.path.expanduser("~/settings"), "w").close()
"""
    assert smoke(source) == PASSED


FILL = "import os, time; file = {}; [os.write(file, bytes(10**6)) for _ in range(150)]; time.sleep(60)"


@pytest.mark.parametrize(
    ("source", "limit"),
    [
        ("import time; held = b'x' * 150_000_000; time.sleep(60)", "0.1 GB of memory"),
        (FILL.format("__import__('ctypes').CDLL(None).memfd_create(b'held', 0)"), "0.1 GB of memory"),
        (FILL.format("os.open('/dev/shm/held', os.O_CREAT | os.O_WRONLY)"), "0.1 GB of memory"),
        ("import subprocess as s; [p.wait() for p in [s.Popen(['sleep', '60']) for _ in range(140)]]", "128 processes"),
    ],
)
def test_limits_on_memory_and_processes(smoke, source, limit):
    [failure] = smoke(source, memory=10**8).failures
    assert (failure.outcome, failure.what) == (SmokeOutcome.OVER_LIMIT, limit)


def test_the_limit_on_disk_holds_and_is_not_the_builds_fault(smoke, monkeypatch):
    monkeypatch.setattr("monitor.smoke.tester.Limits", lambda memory: Limits(disk=1 << 20))
    result = smoke("for number in range(3):\n    open(f'/dev/shm/{number}', 'wb').write(bytes(600_000))")
    assert "limit on disk" in result.skipped
    assert not result.failures


@pytest.mark.parametrize("sandbox", ["bubblewrap", "none"])
def test_no_process_outlives_the_test(smoke, sandbox):
    word = uuid4().hex
    source = (
        f"import subprocess, sys; subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(60)', {word!r}])"
    )
    assert smoke(source, sandbox=sandbox) == PASSED
    until(lambda: not running(word))


def test_stopping_ends_the_test_without_a_result(host, http):
    module, tester = f"acme_{uuid4().hex}", SmokeTester(Config(), http)
    package = wheel(host, "acme", {f"{module}.py": "import time; time.sleep(60)"})
    threading.Thread(target=lambda: until(lambda: running(module)) and tester.stop()).start()
    with pytest.raises(Stopped):
        tester.test(resolution(package), SmokeSettings())
    until(lambda: not running(module))
    assert not list(http.cache.folder.glob("smoke/environments/*"))


def test_what_a_package_prints_or_forges_stays_text(smoke):
    source = r"""
import os
os.write(3, b'\n@smoke raised [1, 2, 3, 4, 5]\n@smoke raised {\n@smoke import other\n')
print('\x1b[31mred\x1b]0;title\x07\0')
raise ValueError('\x1b[2J\udc80')
"""
    result = smoke(source)
    [failure] = result.failures
    assert (result.imported, failure.what) == ((), "ValueError")
    assert "".join((failure.message, *failure.output)).isprintable()


@pytest.mark.parametrize(
    ("source", "settings", "reason"),
    [
        ("raise RuntimeError('Found no NVIDIA driver on your system.')", {}, "needs a GPU"),
        ("import ctypes; ctypes.CDLL('libnvidia-none.so.1')", {}, "needs libnvidia-none.so.1"),
        ("import ctypes; ctypes.CDLL('libacmedb.so.2')", {"host_provides": ("libacmedb*",)}, "needs libacmedb.so.2"),
        ("open(__file__ + '.cache', 'w')", {}, "writes outside"),
    ],
)
def test_faults_of_the_testing_machine_are_skipped(smoke, source, settings, reason):
    result = smoke(source, **settings)
    assert reason in result.skipped
    assert not result.failures


def test_a_warning_about_the_driver_does_not_excuse_a_missing_library(smoke):
    result = smoke("print('Found no NVIDIA driver')\nimport ctypes; ctypes.CDLL('libacmedb.so.2')")
    assert (result.skipped, result.failures[0].what) == (None, "OSError")


@pytest.mark.parametrize("refusal", [None, "bwrap: No permissions to create new namespace"])
def test_with_no_sandbox_nothing_is_downloaded_or_run(smoke, host, tmp_path, monkeypatch, refusal):
    monkeypatch.setenv("PATH", str(tmp_path))
    if refusal:
        (tmp_path / "bwrap").write_text(f"#!/bin/sh\necho '{refusal}' >&2\nexit 1\n")
        (tmp_path / "bwrap").chmod(0o755)
    reason = smoke("").skipped
    assert (refusal or "install bubblewrap") in reason
    assert 'sandbox = "none"' in reason
    assert not host.seen


def test_a_conda_install_is_activated_inside_the_sandbox(host, http, tmp_path):
    site = "lib/python{}.{}/site-packages".format(*sys.version_info)
    launcher = f'#!/bin/sh\nshift\nPYTHONPATH=$CONDA_PREFIX/{site} exec /usr/bin/python3 "$@"\n'
    python = conda_package(host, "launcher", {"bin/python": launcher})
    members = {
        f"{site}/acme/__init__.py": "import os\nint(os.environ['ACME_LEVEL'])",
        "etc/conda/activate.d/acme.sh": f"export ACME_LEVEL=high\ntouch {tmp_path}/ran\n",
    }

    def test(members):
        install = resolution(conda_package(host, "acme", members), python, kind="conda")
        return SmokeTester(Config(), http).test(install, SmokeSettings())

    [failure] = test(members).failures
    assert (failure.package, failure.what) == ("acme", "ValueError")
    assert not (tmp_path / "ran").exists()
    assert "post-link script is never run" in test(members | {"bin/.acme-post-link.sh": ""}).skipped


def test_an_existing_environment_through_a_linked_python_with_an_editable_install(host, http, tmp_path):
    (tmp_path / "links").mkdir()
    (tmp_path / "links/python3").symlink_to(os.path.realpath(sys.executable))
    subprocess.run([tmp_path / "links/python3", "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    [site] = tmp_path.glob("env/lib/python*/site-packages")
    (tmp_path / "checkout").mkdir()
    (tmp_path / "checkout/mine.py").write_text("")
    members = {"acme.py": "", "mine.pth": f"{tmp_path / 'checkout'}\n"}
    (tmp_path / "acme.whl").write_bytes(host.files[f"/{wheel(host, 'acme', members).file}"])
    zipfile.ZipFile(tmp_path / "acme.whl").extractall(site)
    tester, settings = SmokeTester(Config(), http), SmokeSettings(imports=("mine", "acme"))
    result = tester.test_environment(PythonEnvironment(tmp_path / "env"), (), settings)
    assert (result.imported, result.failures) == (("acme",), ())
    assert "installed as editable" in result.skipped
