"""One corpus of odd and bad wheels: `inspect`, `gate` and `scan` accept just those that real pip installs."""

import io
import json
import subprocess
import sys
import zipfile

import pytest
from uv import find_uv_bin

from monitor.binaries import limits
from monitor.binaries.packages.content import LocalContent
from monitor.binaries.packages.wheel import Wheel, refusals
from monitor.cli.app import run
from monitor.machine import local_python
from tests.support.index import Index
from tests.support.libraries import elf
from tests.support.project import version

TAG = f"cp{local_python().replace('.', '')}-none-any"
FILE, INFO, DATA = (f"acme-{version()}{ending}" for ending in (f"-{TAG}.whl", ".dist-info", ".data"))
METADATA = f"Metadata-Version: 2.1\nName: acme\nVersion: {version()}\n"
WHEEL = f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {TAG}\n"


def info(**files):
    return {f"{INFO}/{name}".replace("scripts", "entry_points.txt"): content for name, content in files.items()}


def moved(folder):
    files = {"METADATA": METADATA, "WHEEL": WHEEL, "RECORD": ""}
    return info(**dict.fromkeys(files)) | {f"{folder}/{name}": content for name, content in files.items()}


def wheel(changes=None, method=zipfile.ZIP_DEFLATED):
    members = {"acme/__init__.py": "size = 1\n", **info(METADATA=METADATA, WHEEL=WHEEL, RECORD=""), **(changes or {})}
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for path, content in members.items():
            if content is not None:
                archive.writestr(zipfile.ZipInfo(path), content, method, compresslevel=1)
    return data.getvalue()


ODD = {
    "lzma": lambda: wheel(method=zipfile.ZIP_LZMA),
    "bzip2": lambda: wheel(method=zipfile.ZIP_BZIP2),
    "70 MiB of zeros": lambda: wheel({"acme/table.bin": bytes(70 << 20)}),
    "a launcher before the archive": lambda: b"\x7fELF" + bytes(500) + wheel(),
    "every scheme": lambda: wheel({f"{DATA}/{key}/x": "" for key in ("data", "headers", "purelib", "scripts")}),
    "a vendored dist-info": lambda: wheel({"acme/_vendor/other-1.dist-info/METADATA": METADATA}),
    "dist-info in capitals": lambda: wheel(moved(f"ACME-{version()}.dist-info")),
    "a later minor format": lambda: wheel(info(WHEEL=WHEEL.replace("1.0", "1.9"))),
    "dots that stay inside": lambda: wheel({"acme/a/../x": ""}),
    "a script with an extra": lambda: wheel(info(scripts="[console_scripts]\r\n# note\r\na = acme:m.n [x]\r\n")),
}
BAD_METADATA = {
    "cut short": lambda: wheel()[:-30],
    "an unparsable requirement": lambda: wheel(info(METADATA=METADATA + "Requires-Dist: helper>=1.0.*foo bar\n")),
    "Requires-Python against the tag": lambda: wheel(info(METADATA=METADATA + "Requires-Python: >=3.99\n")),
    "another name": lambda: wheel(info(METADATA=METADATA.replace("acme", "other"))),
    "a byte order mark": lambda: wheel(info(METADATA="\ufeff" + METADATA)),
}
BAD_LAYOUT = {
    "two dist-info folders": lambda: wheel({"other-1.0.dist-info/LICENSE": ""}),
    "another project's dist-info": lambda: wheel(moved("other-1.0.dist-info")),
    "a module that fails its checksum": lambda: wheel(method=zipfile.ZIP_STORED).replace(b"size = 1", b"size = 2"),
    "no WHEEL": lambda: wheel(info(WHEEL=None)),
    "no RECORD": lambda: wheel(info(RECORD=None)),
    "no Wheel-Version": lambda: wheel(info(WHEEL=WHEEL.partition("\n")[2])),
    "format 2": lambda: wheel(info(WHEEL=WHEEL.replace("1.0", "2.0"))),
    "METADATA in Latin-1": lambda: wheel(info(METADATA=METADATA.encode() + b"Author: \xe9\n")),
    "an unknown scheme": lambda: wheel({f"{DATA}/lib/x": ""}),
    "a file directly in .data": lambda: wheel({f"{DATA}/x": ""}),
    "a folder that only looks like .data": lambda: wheel({"weights.data/x/y": ""}),
    "a path that leads out": lambda: wheel({"../x": ""}),
    "a file that is a folder too": lambda: wheel({"acme/a": "", "acme/a/b/c": ""}),
    "too long a name": lambda: wheel({f"acme/{'a' * 300}": ""}),
    "a script with no function": lambda: wheel(info(scripts="[console_scripts]\na = acme\n")),
    "a script that leads out": lambda: wheel(info(scripts="[gui_scripts]\n../../a = acme:main\n")),
    "a line that is no entry point": lambda: wheel(info(scripts="[plugins]\nnonsense\n")),
}
CORPUS = ODD | BAD_METADATA | BAD_LAYOUT

# pip is imported once, and forked for each wheel.
PIP = """
import json, os, sys
import pip._internal.commands.install, pip._internal.resolution.resolvelib.resolver
from pip._internal.cli.main import main

def installs(folder):
    if not os.fork():
        options = "--isolated -q --no-index --no-deps --no-compile --disable-pip-version-check --pre".split()
        os._exit(main(["install", *options, "--target", f"{folder}/../pip", "--find-links", folder, "acme"]))
    return os.wait()[1] == 0

print(json.dumps([installs(folder) for folder in sys.argv[1:]]))
"""


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """Each wheel's path, and whether pip installs it."""
    paths = [tmp_path_factory.mktemp("corpus") / "dist" / FILE for _ in CORPUS]
    for path, make in zip(paths, CORPUS.values(), strict=True):
        path.parent.mkdir()
        path.write_bytes(make())
    done = subprocess.run(
        [sys.executable, "-c", PIP, *(path.parent for path in paths)], capture_output=True, check=True
    )
    return dict(zip(CORPUS, zip(paths, json.loads(done.stdout.splitlines()[-1]), strict=True), strict=True))


@pytest.mark.parametrize("case", CORPUS)
def test_every_command_agrees_with_pip(corpus, case, host, commands, monkeypatch):
    path, installs = corpus[case]
    assert installs == (case in ODD)
    (index := Index(host)).add("acme", FILE, path.read_bytes())
    watch = {"kind": "pip", "index": index.url, "install": ["acme"], "ready_by": "15:00", "inspect": "sample"}
    gate, scan = commands(watch, "gate", path), commands(watch, "scan")
    monkeypatch.setattr(sys, "argv", ["nightly-monitor", "inspect", str(path)])
    assert [gate.status, scan.status, run()] == [0 if installs else 1] * 3, gate.out + scan.out


@pytest.mark.parametrize(("limit", "value"), [("LIBRARY", 10), ("LIBRARIES", 0), ("SYMBOLS", 0), ("MEMBERS", 1)])
def test_a_limit_of_ours_is_said_and_is_no_error(host, commands, monkeypatch, capfd, tmp_path, limit, value):
    monkeypatch.setattr(limits, limit, value)
    (path := tmp_path / FILE).write_bytes(wheel({"acme/libacme.so": elf("libacme.so", defines="run")}))
    (index := Index(host)).add("acme", FILE, path.read_bytes(), METADATA.encode())
    watch = {"kind": "pip", "index": index.url, "install": ["acme"], "ready_by": "15:00", "inspect": "sample"}
    results = [commands(watch, *words, "--format", "json")[:2] for words in (["gate", path], ["scan"])]
    monkeypatch.setattr(sys, "argv", ["nightly-monitor", "inspect", str(path), "--format", "json"])
    for status, report in [*results, (run(), capfd.readouterr().out)]:
        assert status in (0, 3) and "more than the limit" in report and '"error"' not in report


@pytest.mark.parametrize("case", BAD_LAYOUT)
def test_it_is_known_what_uv_overlooks(corpus, case, tmp_path):
    path = corpus[case][0]
    options = ["--no-config", "--no-cache", "--no-index", f"--python={sys.executable}", f"--target={tmp_path / 'a/b'}"]
    installs = not subprocess.run([find_uv_bin(), "pip", "install", *options, path], capture_output=True).returncode
    assert {refusal.uv_overlooks for refusal in refusals(Wheel("acme", LocalContent.at(path)))} == {installs}
