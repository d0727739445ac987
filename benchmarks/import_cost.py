"""What the level `imports` costs for every cell of tf-nightly, beside installing and importing two cells with uv.

python -m benchmarks.import_cost NIGHT [LATER_NIGHT]... [--no-uv]

uv must be able to find Python 3.11 and 3.12.
"""

import json
import shlex
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from uv import find_uv_bin

from benchmarks.listing import listed_files
from benchmarks.measure import run
from monitor.config.default_index import default_index
from tests.support.scanning import Scanning

PROJECT, MODULE, PYTHONS = "tf-nightly", "tensorflow", ("3.11", "3.12")

# A scan that counts the bytes of files that it receives, and samples no cell's libraries. No setting asks for that.
SCAN = """
import gc, httpcore
gc.disable()  # as the command does
from checks.engine import levels
from monitor.cli.app import run

levels.sampled_levels = lambda policy: frozenset()
sizes, iter_stream = [], httpcore.Response.iter_stream

def counted(response, *arguments):
    kind = {name.lower(): value for name, value in response.headers}.get(b"content-type", b"")
    is_page = b"html" in kind or b"json" in kind
    for chunk in iter_stream(response, *arguments):
        sizes.append(0 if is_page else len(chunk))
        yield chunk

httpcore.Response.iter_stream = counted
run()
print("\\0", sum(sizes))
"""


def scan(folder, night, inspect):
    watch = {
        "kind": "pip",
        "index": "pypi",
        "install": [PROJECT],
        "pre": False,
        "ready_by": "23:00",
        "inspect": inspect,
    }
    options = ["--config", Scanning(folder).configure(watch), "--now", f"{night}T23:59Z", "--format", "json"]
    measured = run([sys.executable, "-c", SCAN, "scan", *options])
    output, _, received = measured.output.partition("\0")
    report = json.loads(output)["watches"][0]
    cells = [cell for cell in report["cells"] if cell["gets"] and (not inspect or "imports" in cell["checked"])]
    alarms = [finding["summary"] for finding in report["findings"] if finding["check"] == "import-error"]
    summary = f"{len(cells)} cells, {measured}, {report['requests']} requests, {int(received) / 1e6:.1f} MB of files"
    return "; ".join([summary, *alarms]), [cell["gets"][PROJECT] for cell in cells]


def by_hand(folder, version):
    uv = [find_uv_bin(), "--quiet", "--no-config", "--cache-dir", folder / "uv"]
    steps = [
        step
        for python in PYTHONS
        for step in (
            [*uv, "venv", "--python", python, folder / python],
            [
                *uv,
                "pip",
                "install",
                "-p",
                folder / python,
                "-i",
                default_index(prefer_uv=False),
                f"{PROJECT}=={version}",
            ],
            [folder / python / "bin/python", "-c", f"import {MODULE}"],
        )
    ]
    measured = run(["sh", "-c", " && ".join(shlex.join(map(str, step)) for step in [*steps, ["echo", "imported"]])])
    assert measured.output.endswith("imported\n"), "uv could not install and import it"
    return measured


def main(*arguments):
    """Each night's metadata is scanned first, so that the scan with imports fetches only what that level needs."""
    first, *later = nights = [argument for argument in arguments if argument != "--no-uv"]
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        print(f"{first}, metadata alone:", scan(folder, first, False)[0], flush=True)
        print(f"{first}, metadata again:", scan(folder, first, False)[0], flush=True)
        summary, builds = scan(folder, first, "sample")
        print(f"{first}, with imports:", summary, flush=True)
        if "--no-uv" not in arguments:
            print("uv, two cells:", by_hand(folder, builds[0]["version"]), flush=True)
        files = {build["file"] for build in builds}
        size = sum(file["size"] for file in listed_files(PROJECT) if file["filename"] in files)
        print(f"the {len(files)} wheels: {size / 1e6:.0f} MB")
        for night in later:
            scan(folder, night, False)
            print(f"{night}, with imports:", scan(folder, night, "sample")[0], flush=True)
        print("unchanged rescan:", scan(folder, nights[-1], "sample")[0], flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
