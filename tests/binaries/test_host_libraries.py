"""In an environment, what the host provides is looked for on the host."""

import subprocess
import sys

import pytest

from monitor.inspect import InspectOptions, inspect_environment
from monitor.progress import no_progress
from tests.support.index import metadata_text
from tests.support.libraries import elf


@pytest.fixture
def judge(tmp_path, monkeypatch):
    """Install `app/_core.so`, and return the findings once the real loader has agreed with them."""

    def judge(core, host=(), source="from app import _core"):
        site = tmp_path / "venv/lib/python3.12/site-packages"
        files = {"app/__init__.py": source.encode(), "app/_core.so": core}
        files["app-1.dist-info/RECORD"] = "".join(f"{path},,\n" for path in files).encode()
        files["app-1.dist-info/METADATA"] = metadata_text("app", "1", ())
        for path, content in [*((site / path, data) for path, data in files.items()), *dict(host).items()]:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path / "host"))
        findings = inspect_environment(tmp_path / "venv", InspectOptions(), no_progress).findings
        load = [sys.executable, "-S", "-c", "import ctypes, sys; ctypes.CDLL(sys.argv[1])", site / "app/_core.so"]
        if source:
            assert bool(subprocess.run(load, capture_output=True).returncode) == bool(findings)
        return [
            (finding.check, finding.package, " ".join([finding.summary, *finding.evidence])) for finding in findings
        ]

    return judge


@pytest.mark.parametrize("runpath", ["$ORIGIN/private", "$ORIGIN/elsewhere"])
def test_a_library_of_the_host_finds_its_needs_by_its_own_runpath(judge, tmp_path, runpath):
    host = {
        tmp_path / "host/libsound.so.0": elf("libsound.so.0", needs=("libsoundcommon.so",), runpath=runpath),
        tmp_path / "host/private/libsoundcommon.so": elf("libsoundcommon.so"),
    }
    findings = judge(elf("_core.so", needs=("libsound.so.0",)), host)
    assert [(check, package) for check, package, _ in findings] == [("missing-library", "app")] * ("else" in runpath)
    assert all("libsoundcommon.so is needed by" in text for _, _, text in findings)


def test_a_library_that_manylinux_promises_is_read_from_the_host(judge):
    future = elf("libz.so.1", defines="inflate", version="ZLIB_99.0")
    [(check, _, text)] = judge(elf("_core.so", uses="inflate", needs=(("libz.so.1", future),)))
    assert check == "missing-symbol" and "version ZLIB_99.0, which is not in this machine's libz.so.1" in text


def test_a_driver_that_the_host_lacks_is_missed_only_if_importing_needs_it(judge):
    core = elf("_core.so", needs=("libnvidia-absent.so.1",))
    assert judge(core, source="") == []
    assert [check for check, _, _ in judge(core)] == ["missing-library"]
