"""Facts that the first version of the readers stored are used as far as they still hold."""

import json
import zlib

import pytest

from monitor.binaries.package_file import PackageFile
from monitor.binaries.reader import Reader
from monitor.binaries.store import CacheStore
from tests.support.index import make_wheel
from tests.support.libraries import elf, pe
from tests.support.macho import macho

NUMPY1 = {"uses": "PyCapsule_GetPointer", "code": 'const char *api = "_ARRAY_API";'}


def first_listing(tag, paths):
    return ["Binary", {
        "file": "", "package": "", "version": "", "paths": paths, "links": {}, "libraries": [], "unread": paths,
        "faults": [], "kernel_files": [], "overwritten": [], "deleted": [], "kind": "wheel", "stated": ["x", "1"],
        "tags": [tag], "requires": [], "constrains": [],
    }]  # fmt: skip


def first_library(path, kind="elf", imports=()):
    return ["Library", {
        "path": path, "format": kind, "machine": "x86_64", "soname": "as stored", "needs": [], "rpath": [],
        "runpath": [], "imports": [[name, None, None] for name in imports], "exports": "", "versions_needed": {},
        "versions_defined": [], "executable_stack": False, "gpu_code": None, "nccl_is": None, "nccl_cuda": None,
        "nccl_built_against": None,
    }]  # fmt: skip


@pytest.fixture
def gather(http, host):
    def gather(tag, members, stored):
        store = CacheStore(http.cache)
        for part, facts in stored.items():
            store.put(f"binaries/1 key {part!a}", zlib.compress(json.dumps(facts).encode()))
        name = f"x-1-{tag}.whl"
        host.files[f"/{name}"] = make_wheel("x", "1", tag, members=members)
        [binary] = Reader(http, store).gather([PackageFile("x", "1", name, f"{host.url}/{name}", "key")])
        return {library.path: library for library in binary.libraries}

    return gather


def test_a_library_that_would_be_read_no_differently_is_not_fetched_again(gather, host):
    tag = "py3-none-manylinux_2_28_x86_64"
    stored = {"/listing": first_listing(tag, ["x/libx.so"]), "x/libx.so": first_library("x/libx.so")}
    assert gather(tag, {"x/libx.so": elf("libx.so")}, stored)["x/libx.so"].soname == "as stored"
    assert host.bytes_sent == 0


def test_of_a_linux_wheel_only_the_extensions_are_read_again(gather):
    tag, members = "py3-none-manylinux_2_28_x86_64", {"x/libx.so": elf("libx.so"), "x/_x.so": elf("_x.so", **NUMPY1)}
    stored = {
        "/listing": first_listing(tag, list(members)),
        "x/libx.so": first_library("x/libx.so"),
        "x/_x.so": first_library("x/_x.so", imports=["PyCapsule_GetPointer"]),
    }
    libraries = gather(tag, members, stored)
    assert libraries["x/libx.so"].soname == "as stored" and libraries["x/_x.so"].for_numpy1


def test_a_dll_is_read_again_for_its_names(gather):
    tag = "py3-none-win_amd64"
    stored = {"/listing": first_listing(tag, ["x/x.dll"]), "x/x.dll": first_library("x/x.dll", "pe")}
    assert gather(tag, {"x/x.dll": pe(exports="run")}, stored)["x/x.dll"].exports.defines("run")


def test_a_macos_wheel_is_listed_and_read_again(gather):
    tag, members = "py3-none-macosx_11_0_arm64", {"x/_x.so": macho("_x"), "x/libx.dylib": macho("libx")}
    stored = {"/listing": first_listing(tag, ["x/_x.so"]), "x/_x.so": ["NoneType", None]}
    assert gather(tag, members, stored).keys() == members.keys()
