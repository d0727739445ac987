"""The Linux loader on paper is held against this machine's, on generated layouts."""

import io
import json
import os
import random
import subprocess
import sys
from functools import cache

import pytest

from checks.linking.loader import Loader
from checks.linking.symbols import undefined_symbols
from checks.linking.system import Search, System
from checks.model.binary import Binary
from checks.model.cell import Platform
from monitor.binaries.formats.library import read_library
from tests.support.libraries import elf

LAYOUTS = 200
FOLDERS = ("a", "b", "c", "e")  # the last is in LD_LIBRARY_PATH
NAMES = ("libp.so", "libq.so", "libr.so", "libs.so", "libt.so")
NO_PATH = "/nonexistent"
ROOM = NO_PATH + "/" * 50

# One process for each layout opens its libraries in order, and tells which files it then has mapped.
OPEN = """
import ctypes, json, os, sys
for root, paths in json.load(sys.stdin):
    if not os.fork():
        os.chdir(root)
        try:
            for path in paths:
                ctypes.CDLL(path, os.RTLD_NOW)
            mapped = sorted({line.split()[-1] for line in open("/proc/self/maps") if root in line})
        except OSError as error:
            mapped = str(error)
        print(json.dumps(mapped), flush=True)
        os._exit(0)
    os.wait()
"""


@cache
def template(needs, kind):
    """A library whose names are then overwritten, which is a thousand times faster than linking each."""
    placeholders = tuple(f"lib{number}.so" for number in range(needs))
    return elf("libX.so", defines="made_X", uses="used_X" * bool(needs), needs=placeholders, **{kind: ROOM})


def library(soname, needs, kind, folders, uses):
    data = template(len(needs), kind).replace(b"libX.so", soname.encode())
    for number, need in enumerate(needs):
        data = data.replace(f"lib{number}.so".encode(), need.encode())
    # The defined name is in a hash table, and so stays. A library imports either it, or a name that nothing has.
    data = data.replace(b"used_X", uses.encode())
    search_path = ":".join(f"$ORIGIN/../{folder}" for folder in folders) or NO_PATH
    return data.replace(ROOM.encode(), search_path.encode().ljust(len(ROOM), b"\0"))


def generate(seed, root):
    """Write a layout, and return its facts with the libraries to open."""
    chance, libraries, links = random.Random(seed), [], {}
    for folder in FOLDERS:
        (root / folder).mkdir(parents=True)
    for number, name in enumerate(NAMES):
        homes = chance.sample(FOLDERS, chance.choice([1, 2, 2, 3]))
        for folder in homes:
            path = root / folder / name
            if folder != homes[0] and chance.random() < 0.2:
                path.symlink_to(root / homes[0] / name)
                links[str(path)] = str(root / homes[0] / name)
                continue
            later = NAMES[number + 1 :] if chance.random() < 0.9 else [other for other in NAMES if other != name]
            data = library(
                chance.choice(NAMES) if chance.random() < 0.1 else name,
                chance.sample(later, chance.randint(0, min(2, len(later)))),
                chance.choice(["rpath", "runpath"]),
                chance.sample(FOLDERS[:3], chance.choice([0, 2, 2, 3])),
                "absent" if chance.random() < 0.05 else "made_X",
            )
            path.write_bytes(data)
            libraries.append(read_library(io.BytesIO(data), str(path)))
    paths = (*(found.path for found in libraries), *links)
    opened = [found.path for found in libraries if found.name in NAMES[:2]]
    return Binary("x", "x", "1", paths, links, tuple(libraries)), chance.sample(opened, 2)


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    """For each layout, the loader on paper, and the files that the real one mapped or else its message."""
    folder = tmp_path_factory.mktemp("layouts").resolve()
    layouts = {f"{folder}/{seed:03}": generate(seed, folder / f"{seed:03}") for seed in range(LAYOUTS)}
    real = subprocess.check_output(
        [sys.executable, "-I", "-S", "-c", OPEN],
        input=json.dumps([(root, opened) for root, (_, opened) in layouts.items()]),
        env={**os.environ, "LD_LIBRARY_PATH": "e"},
        cwd=next(iter(layouts)),
        text=True,
    )
    loaders = [
        Loader([], [binary], System(Platform("linux", "x86_64"), search=Search((f"{root}/e",))), opened)
        for root, (binary, opened) in layouts.items()
    ]
    return list(zip(loaders, map(json.loads, real.splitlines()), strict=True))


def is_sure(loader):
    return all(found.way != "preloaded" for needs in loader.loaded.values() for found in needs.values() if found)


def test_what_really_loads_is_found_by_the_search_paths_and_is_the_same_files(outcomes):
    loading = [(loader, mapped) for loader, mapped in outcomes if isinstance(mapped, list)]
    assert len(loading) > LAYOUTS / 4
    for loader, mapped in loading:
        assert sorted(entry.path for entry in loader.loaded) == mapped
        assert is_sure(loader) and not undefined_symbols(loader, lambda binary: False)


def test_a_library_that_is_really_not_found_is_found_by_its_name_alone(outcomes):
    failing = [(loader, message) for loader, message in outcomes if "cannot open shared object" in message]
    assert len(failing) > LAYOUTS / 10
    for loader, message in failing:
        by_name = [
            name
            for needs in loader.loaded.values()
            for name, found in needs.items()
            if not found or found.way == "preloaded"
        ]
        assert message.partition(":")[0] in by_name


def test_a_symbol_that_is_really_undefined_is_so_on_paper(outcomes):
    failing = [(loader, message) for loader, message in outcomes if "undefined symbol" in message]
    assert len(failing) > LAYOUTS / 50
    for loader, message in failing:
        blamed = {os.path.realpath(lack.entry.path) for lack in undefined_symbols(loader, lambda binary: False)}
        assert os.path.realpath(message.partition(":")[0]) in blamed or (message.startswith("e/") and blamed)
