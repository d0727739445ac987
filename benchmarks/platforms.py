"""Judges the published packages of `platforms.toml`, mostly for other systems, and counts false alarms and misses.

python -m benchmarks.platforms FOLDER [--scan] [GLOB…]

`inspect` judges the wheels that uv picks, or the environment that micromamba makes. They are kept in FOLDER, with
each report. With `--scan`, a scan of the real index judges the working sets. A glob is over `SET/PLATFORM`.
"""

import argparse
import json
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from collections import Counter
from fnmatch import fnmatch
from pathlib import Path
from urllib.parse import unquote

import httpx

from benchmarks.measure import MONITOR, run

SETS = tomllib.loads(Path(__file__).with_name("platforms.toml").read_text())

# For each platform: uv's name, and a wheel's tag.
PLATFORMS = {
    "windows-x86_64": ("x86_64-pc-windows-msvc", "win_amd64"),
    "windows-arm64": ("aarch64-pc-windows-msvc", "win_arm64"),
    "macos-arm64": ("aarch64-apple-darwin", "macosx_14_0_arm64"),
    "macos-x86_64": ("x86_64-apple-darwin", "macosx_14_0_x86_64"),
    "linux-aarch64": ("aarch64-manylinux_2_39", "manylinux_2_39_aarch64"),
    "musl-x86_64": ("x86_64-unknown-linux-musl", "musllinux_1_2_x86_64"),
    "linux-x86_64": ("x86_64-manylinux_2_39", "manylinux_2_39_x86_64"),
}
ALL = list(PLATFORMS)[:-1]


def output(*command, **variables):
    assignments = [f"{name}={value}" for name, value in variables.items()]
    return subprocess.run(["env", *assignments, *command], capture_output=True, text=True, check=True).stdout


def wheel_urls(folder, entry, platform):
    for name in ("install", "force"):
        (folder / f"{name}.txt").write_text("\n".join(entry.get(name, "").split()))
    lock = output(
        *(
            "uv",
            "pip",
            "compile",
            "-q",
            folder / "install.txt",
            "--override",
            folder / "force.txt",
            "--format=pylock.toml",
        ),
        *("--python", sys.executable, "--python-version", entry["python"], "--python-platform", PLATFORMS[platform][0]),
        *("--only-binary=:all:", "--exclude-newer", SETS["as_of"]),
        MACOSX_DEPLOYMENT_TARGET="15.0",
    )
    fitting = ([wheel["url"] for wheel in package["wheels"]] for package in tomllib.loads(lock)["packages"])
    return [next((url for url in urls if entry.get("prefer", "\0") in url), urls[-1]) for urls in fitting]


def conda_environment(folder, entry):
    if not (folder / "conda-meta").exists():
        specs = [f"python={entry['python']}", *entry["conda"].split()]
        output(
            "micromamba",
            "create",
            "-y",
            "-p",
            folder,
            "-c",
            "conda-forge",
            *specs,
            CONDA_OVERRIDE_CUDA=entry.get("cuda", ""),
        )
        output(folder / "bin/python", "-I", "-B", "-c", "import " + ", ".join(entry["imports"].split()))
    return folder


def download(url, folder):
    path = folder / unquote(url.rpartition("/")[2])
    if not path.exists():
        part = folder / "download"
        with httpx.stream("GET", url, follow_redirects=True, timeout=300) as answer, part.open("wb") as file:
            file.writelines(answer.raise_for_status().iter_bytes())
        part.rename(path)
    return path


def retagged(wheel, folder, python, platform):
    """Copy a wheel under the tags of another Python and platform, as a confused build would publish it."""
    tag = "cp{0}-cp{0}-{1}".format(python.replace(".", ""), PLATFORMS[platform][1])
    path = folder / "-".join([*wheel.name.split("-")[:2], f"{tag}.whl"])
    with zipfile.ZipFile(wheel) as source, zipfile.ZipFile(path, "w") as copy:
        for name in source.namelist():
            content = source.read(name)
            copy.writestr(name, re.sub(rb"Tag: \S+", f"Tag: {tag}".encode(), content) if "/WHEEL" in name else content)
    return path


def wheels_of(root, folder, entry, platform):
    listed = folder / "files.json"
    if not listed.exists():
        built = entry | {"on": platform} | entry.get("built_for", {})
        (store := root / "files" / "wheels").mkdir(parents=True, exist_ok=True)
        files = [download(url, store) for url in wheel_urls(folder, built, built["on"])]
        if "built_for" in entry:
            first = re.match(r"\w+", entry["install"])[0]
            files = [retagged(file, folder, entry["python"], platform) for file in files if file.name.startswith(first)]
        listed.write_text(json.dumps(list(map(str, files))))
    return json.loads(listed.read_text())


def inspect(root, folder, entry, platform):
    imports = [f"--import={module}" for module in entry.get("imports", "").split()]
    if "conda" in entry:
        arguments = [conda_environment(folder / "environment", entry)]
    else:
        arguments = [*imports, *wheels_of(root, folder, entry, platform)]
    done = run([*MONITOR, "inspect", "--format=json", *arguments])
    (folder / "inspect.json").write_text(done.output)
    report = json.loads(done.output)
    assert "libraries" in report["checked"], report["skipped"]
    return report["findings"], done


def scan(root, folder, entry, platform):
    """A release may be old, or lack a platform that others have, so only what the files hold is counted."""
    watch = {
        "name": folder.parent.name,
        "install": entry.get("conda", entry.get("install")).split(),
        "platforms": [platform],
        "pythons": [entry["python"]],
        "max_age": "never",
        "glibc": "2.39",
        "macos": "15.0",
        **({"kind": "conda", "channels": ["conda-forge"]} if "conda" in entry else {"kind": "pip", "index": "pypi"}),
        **({"variants": [f"cu{entry['cuda'].replace('.', '')}"]} if "cuda" in entry else {}),
        **({"imports": entry["imports"].split()} if "imports" in entry else {}),
        **({} if "conda" in entry else {"pre": False}),
    }
    watch["track"] = [re.match(r"[\w.-]+", text)[0] for text in watch["install"] if "<" not in text]
    shutil.rmtree(history := folder / "history", ignore_errors=True)
    history.mkdir()
    lines = [f'database = "sqlite:///{history}/history.db"', f'cache = "{root}/cache"', "[[watch]]"]
    lines += (f"{key} = {json.dumps(value)}" for key, value in watch.items())
    (folder / "monitor.toml").write_text("\n".join(lines))
    done = run([*MONITOR, "scan", "--inspect", "--format=json", "--config", folder / "monitor.toml"])
    (folder / "scan.json").write_text(done.output)
    if not any("libraries" in cell["checked"] for cell in done.report["cells"]):
        raise LookupError([finding["summary"] for finding in done.report["findings"]])
    return [finding for finding in done.report["findings"] if finding["level"] != "metadata"], done


def outcome(entry, findings):
    if "check" not in entry:
        return "FALSE ALARM" if any(finding["severity"] != "info" for finding in findings) else "quiet"
    errors = [finding for finding in findings if (finding["severity"], finding["check"]) == ("error", entry["check"])]
    return "caught" if any(entry["cause"] in json.dumps(error) for error in errors) else "MISSED"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--scan", action="store_true")
    parser.add_argument("globs", nargs="*", default=["*"])
    options = parser.parse_intermixed_args()
    root, counts = options.folder.resolve(), Counter()
    for name, entry in (SETS["working"] | ({} if options.scan else SETS["broken"])).items():
        for platform in ALL if entry["on"] == "all" else entry["on"].split():
            is_asked_for = any(fnmatch(f"{name}/{platform}", glob) for glob in options.globs)
            if not is_asked_for or (options.scan and platform.startswith("musl")):  # a watch has no musl cells
                continue
            (folder := root / name / platform).mkdir(parents=True, exist_ok=True)
            try:
                findings, done = (scan if options.scan else inspect)(root, folder, {"python": "3.12"} | entry, platform)
            except (subprocess.CalledProcessError, LookupError) as error:
                print(f"{name}/{platform}: not installable: {str(getattr(error, 'stderr', error))[:200]!r}", flush=True)
                continue
            counts[result := outcome(entry, findings)] += 1
            print(f"{name}/{platform}: {result} ({done})")
            for finding in findings:
                print(f"    {finding['severity']} {finding['check']}: {finding['summary'][:300]}")
            sys.stdout.flush()
    print(", ".join(f"{number} {result}" for result, number in counts.items()))


if __name__ == "__main__":
    main()
