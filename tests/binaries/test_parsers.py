import io
import re
import struct
from collections import Counter

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from checks.model.binary import Fault, Import, Library, definers, digests
from monitor.binaries.formats.elf import built_against as decode_version
from monitor.binaries.formats.fatbin import gpu_code
from monitor.binaries.formats.image import Image
from monitor.binaries.formats.library import named_like_library, read_library
from monitor.binaries.limits import InvalidArchive
from monitor.binaries.reader import LIBRARY
from tests.support.libraries import built_against, bundle, container, elf, nccl, pe
from tests.support.macho import LIBSYSTEM, macho, universal


def as_stored(facts):
    return LIBRARY.decode(msgspec.msgpack.encode([facts]))[0]


def read(data, path="lib/libx.so"):
    return read_library(io.BytesIO(data), path)


def defines(exports, name, version=None):
    return any(definers([Import(name, version)], {None: exports}).values())


def code_in(data, section=".nv_fatbin"):
    return gpu_code(Image(io.BytesIO(data)), {section: (0, len(data))})


def rich_library(flags=""):
    provider = elf("libdep.so.1", defines="dep_open", version="DEP_2")
    return elf(
        "libx.so.3", defines="x_run", uses="dep_open plain", may_use="optional", version="X_1", gpus="sm_80 compute_80",
        needs=(("libdep.so.1", provider),), runpath="$ORIGIN:/opt/x", code=built_against(2, 19, 3), flags=flags,
        sections=((".hip_fatbin", bundle("gfx90a") + bundle("gfx90a", 2)),),
    )  # fmt: skip


def rich_dylib(**changes):
    return macho(
        "@rpath/libx.dylib", needs="@rpath/liba.dylib", weak_needs="/opt/libw.dylib", reexports="@rpath/libr.dylib",
        rpaths="@loader_path /opt", defines="x_run x_stop", may_use="optional",
        uses=(("a_open", "@rpath/liba.dylib"), ("PyList_New", None)), **changes,
    )  # fmt: skip


SAMPLES = [
    rich_library,
    lambda: pe("a.dll:one,two b.dll", "sm_80 compute_80", exports="three"),
    lambda: universal(rich_dylib(), rich_dylib(processor="x86_64", stripped=True)),
]


def test_elf_gives_needs_symbols_versions_and_targets():
    library = read(rich_library())
    assert (library.soname, library.machine, library.runpath) == ("libx.so.3", "x86_64", ("$ORIGIN", "/opt/x"))
    assert library.needs == ("libdep.so.1", "libc.so.6")
    assert set(library.imports) == {Import("dep_open", "DEP_2", "libdep.so.1"), Import("plain")}
    assert library.versions_defined == ("X_1",)
    assert defines(library.exports, "x_run") and defines(library.exports, "x_run", "X_1")
    assert not defines(library.exports, "x_run", "X_2") and not defines(library.exports, "plain")
    assert library.gpu_code.counts == {"compute_80": 2, "gfx90a": 2, "sm_80": 2}
    assert (library.nccl_built_against, library.executable_stack) == ("2.19.3", False)
    assert as_stored(library) == library


@pytest.mark.parametrize("style", ["gnu", "sysv"])
def test_symbols_are_found_without_section_headers(style):
    whole = rich_library(f"-Wl,--hash-style={style}")
    stripped = read(whole[:40] + bytes(8) + whole[48:60] + bytes(4) + whole[64:])
    assert (stripped.imports, stripped.exports) == (read(whole).imports, read(whole).exports)


def test_nccl_tells_its_own_version():
    library = read(nccl("2.18.1"))
    assert (library.nccl_is, library.nccl_cuda) == ("2.18.1", 12)


@pytest.mark.parametrize("flags", ["-O0", "-O2", "-O2 -fcf-protection"])
def test_the_version_built_against_is_read_however_it_was_compiled(flags):
    code = "long _ZN5torch4cuda4nccl7versionEv(void) { return 2L << 32 | 21 << 16 | 5; }"
    assert read(elf("libx.so", code=code, flags=flags)).nccl_built_against == "2.21.5"


def test_aarch64_returns_the_nccl_version_in_three_moves():
    code = struct.pack("<4I", 0xD2800000 | 7 << 5, 0xF2A00000 | 30 << 5, 0xF2C00000 | 2 << 5, 0xD65F03C0)
    assert decode_version(code, "aarch64") == "2.30.7"
    assert decode_version(code[:12] + struct.pack("<I", 0x94000001), "aarch64") is None  # it calls something


def test_dll_gives_imports_and_targets():
    library = read(pe("KERNEL32.dll cudart64_12.dll", "sm_75 sm_120f"), "x.dll")
    assert (library.format, library.needs) == ("pe", ("KERNEL32.dll", "cudart64_12.dll"))
    assert library.gpu_code.counts == {"sm_120f": 2, "sm_75": 2}


def test_dll_gives_the_names_that_it_imports_and_exports():
    library = read(pe("c10.dll:?check@c10@@YAXH@Z,plain KERNEL32.dll", exports="run stop"), "x.dll")
    assert library.imports == (Import("?check@c10@@YAXH@Z", None, "c10.dll"), Import("plain", None, "c10.dll"))
    assert [defines(library.exports, name) for name in ("run", "stop", "plain")] == [True, True, False]


@pytest.mark.parametrize("stripped", [False, True])
def test_macho_gives_needs_search_path_symbols_and_minimum_macos(stripped):
    library = read(rich_dylib(macos=(13, 3), stripped=stripped), "libx.dylib")
    assert (library.format, library.machine, library.soname) == ("macho", "aarch64", "@rpath/libx.dylib")
    assert library.needs == (LIBSYSTEM, "@rpath/liba.dylib", "@rpath/libr.dylib")
    assert (library.weak_needs, library.reexports) == (("/opt/libw.dylib",), ("@rpath/libr.dylib",))
    assert (library.rpath, library.minimum_macos) == (("@loader_path", "/opt"), (13, 3))
    assert library.imports == (Import("a_open", None, "@rpath/liba.dylib"), Import("PyList_New"))
    assert [defines(library.exports, name) for name in ("x_run", "x_stop", "local")] == [True, True, False]


def test_a_universal_file_gives_each_slice():
    library = read(universal(macho("x", processor="x86_64", macos=(10, 9)), macho("x", needs="/opt/liba.dylib")))
    assert [(part.machine, part.minimum_macos, len(part.needs)) for part in library.slices] == [
        ("x86_64", (10, 9), 1),
        ("aarch64", (11, 0), 2),
    ]
    assert as_stored(library) == library


def test_a_trie_of_exports_that_loops_is_a_fault():
    looping = rich_dylib(stripped=True).replace(b"x_run\0\5", b"x_run\0\0")
    assert "loops" in read(looping).problem


def test_a_library_for_another_processor_tells_which():
    assert read(pe(machine=0x14C), "x.dll").machine == "i386"
    assert read(rich_library()[:18] + b"\x15\0" + rich_library()[20:]).machine == "ppc64"


@pytest.mark.parametrize(
    ("uses", "text", "for_numpy1"),
    [
        ("PyCapsule_GetPointer", "numpy.core._multiarray_umath _ARRAY_API", True),
        ("PyCapsule_GetPointer", "numpy._core._multiarray_umath numpy.core._multiarray_umath _ARRAY_API", False),
        ("PyCapsule_GetPointer", "numpy", False),
        ("PyType_Ready", "numpy.core.multiarray failed to import flatiter", True),  # Cython, with no import_array
        ("", "_ARRAY_API", False),  # it cannot call Python
    ],
)
def test_an_extension_tells_whether_it_knows_only_numpy_1(uses, text, for_numpy1):
    assert read(elf("x.so", uses=uses, code=f'const char *text = "{text}";')).for_numpy1 == for_numpy1


@pytest.mark.parametrize(
    ("path", "content"),
    [
        ("libc.so", b"/* GNU ld script */ GROUP ( libc.so.6 )"),
        ("libx.so", b"libx.so.1"),  # a link, as some archivers store it
        ("x.dylib", macho("x")[:12] + b"\x0a" + macho("x")[13:]),  # debug information
        ("._libx.dylib", b"\0\5\x16\7" + bytes(60)),  # a resource fork
        ("dummy.so", b""),
        ("libx.so.1-notes", b"not a library at all"),
    ],
)
def test_other_things_under_a_library_name_are_no_fault(path, content):
    assert read(content, path) is None


@pytest.mark.parametrize("content", [b"", b"<html>Not Found</html>", b"\x7fELF", b"MZ" + bytes(100)])
def test_junk_under_a_library_name_is_a_fault(content):
    assert read(content).path == "lib/libx.so"
    assert isinstance(read(content), Fault)


def test_library_names():
    assert all(map(named_like_library, ["a/libx.so", "libx.so.1.2", "_x.cpython-312.so", "X.DLL", "x.pyd"]))
    assert all(map(named_like_library, ["libx.1.dylib", "a/Qt.framework/Versions/A/Qt", "a/.dylibs/QtCore"]))
    assert not named_like_library("a/Qt.framework/Resources/Info.plist")
    assert not any(map(named_like_library, ["libx.so.6-gdb.py", "libx.so.1.debug", "x.sol", "a.so/b", "libx.a"]))


def test_a_huge_symbol_count_is_corruption_and_is_not_read():
    data = bytearray(rich_library())
    (sections,) = struct.unpack_from("<Q", data, 40)
    header = next(at for at in range(sections, len(data), 64) if data[at + 4] == 11)
    struct.pack_into("<Q", data, header + 32, 1 << 60)
    assert "beyond the end of the file" in read(bytes(data)).problem


def patched(data, offset, layout, *values):
    data = bytearray(data)
    struct.pack_into(layout, data, offset, *values)
    return bytes(data)


def with_many_exports():
    dll = pe(exports="run")
    return patched(dll, dll.index(b"run\0") + 8 + 24, "<I", 1 << 20)


def with_one_slice_twice():
    return struct.pack(">II", 0xCAFEBABE, 2) + struct.pack(">8xII4x", 48, len(macho("x"))) * 2 + macho("x")


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: patched(rich_library(), 56, "<H", 60_000), "60,000 program headers"),
        (lambda: elf("libx.so", runpath=":".join(["/a"] * 1001)), "1,001 folders"),
        (lambda: patched(pe(), 0x46, "<H", 500), "500 sections"),
        (lambda: pe("a.dll " * 1001), "1,001 imported DLLs"),
        (lambda: pe("x" * 5000 + ".dll"), "5,004 characters in a name"),
        (with_many_exports, "1,048,576 exported names"),
        (lambda: patched(macho("x"), 16, "<I", 1 << 30), "load commands"),
        (lambda: macho("x", needs="/a " * 1000), "1,001 needed libraries"),
        (lambda: universal(*[macho("x")] * 17), "17 slices"),
        (with_one_slice_twice, "slices overlap"),
    ],
)
def test_a_library_beyond_a_limit_is_a_fault_that_names_it(make, words):
    assert words in read(make()).problem


def test_names_that_overlap_in_their_table_count_at_their_full_length():
    """One name of 60 kB, imported 301 times, would take 18 MB to keep."""
    dylib = macho("x", uses=[("a" * 60_000, None)] + [("b", None)] * 300)
    rows = dylib.index(struct.pack("<IB", 2, 0x0E)) + 16
    assert (
        "bytes of imported names"
        in read(dylib[:rows] + dylib[rows : rows + 16] * 301 + dylib[rows + 301 * 16 :]).problem
    )


def test_a_fatbin_entry_of_no_length_does_not_loop():
    with pytest.raises(InvalidArchive, match="corrupt entry"):
        code_in(container("sm_80")[:16] + bytes(88))


NVIDIA = st.builds(
    "{}_{}{}".format, st.sampled_from(["sm", "compute"]), st.integers(30, 121), st.sampled_from(["", "a", "f"])
)
AMD = st.sampled_from(
    ["gfx900", "gfx90a:xnack-", "gfx942:sramecc+:xnack-", "gfx1100", "gfx11-generic", "gfx9-4-generic"]
)


@given(
    st.lists(
        st.tuples(st.sets(NVIDIA, min_size=1), st.binary(max_size=40), st.integers(64, 184), st.integers(0, 9)),
        min_size=1,
    )
)
def test_fatbin_counts_the_containers_of_each_target(containers):
    data = b"".join(container(" ".join([*t, "lto_90"]), *shape) + bytes(gap) for t, *shape, gap in containers)
    wanted = Counter(target for targets, *_ in containers for target in targets)
    assert (code_in(data).containers, code_in(data).counts) == (len(containers), wanted)


@given(st.lists(st.tuples(st.sets(AMD, min_size=1), st.sampled_from([None, 1, 2, 3]), st.integers(0, 1)), min_size=1))
def test_bundles_give_their_targets_however_they_are_compressed(bundles):
    code = code_in(b"".join(bundle(" ".join(targets), *how) for targets, *how in bundles), ".hip_fatbin")
    assert code.containers == len(bundles)
    assert code.counts.keys() == {target.partition(":")[0] for targets, *_ in bundles for target in targets}


@given(st.sets(st.text("ab_", min_size=1, max_size=4)), st.text("ab_", min_size=1, max_size=4))
def test_exports_hold_exactly_the_names_given(names, asked):
    assert defines({"": digests(name.encode() for name in names)}, asked, "ANY") == (asked in names)


@given(st.data())
def test_a_cut_library_is_always_a_fault(data):
    whole = data.draw(st.sampled_from(SAMPLES))()
    assert isinstance(read(whole[: data.draw(st.integers(0, len(whole) - 1))]), Fault)


@settings(max_examples=400)
@given(st.randoms(use_true_random=True), st.sampled_from(SAMPLES))
def test_a_damaged_library_gives_facts_or_a_fault_that_can_be_stored(random, sample):
    data = bytearray(sample())
    used = [at for at, byte in enumerate(data) if byte not in (0, 0xCC)]
    for at in random.choices(used, k=random.randint(1, 12)):
        junk = random.choice([b"\xff" * 8, bytes(4), random.randbytes(1), random.randbytes(4)])
        data[at : at + len(junk)] = junk
    facts = read(bytes(data))
    assert facts is None or isinstance(facts, Library | Fault)
    assert as_stored(facts) == facts


@given(st.lists(st.integers(0, 700_000), min_size=1, max_size=6), st.data())
def test_names_and_texts_are_found_wherever_a_window_ends(lengths, data):
    table = b"".join(b"a" * length + b"end\0" for length in lengths)
    offsets = data.draw(st.lists(st.integers(0, len(table) - 1)))
    image = Image(io.BytesIO(b"before" + table + b"after")).part(6, len(table), "table")
    assert sorted(image.names(offsets)) == sorted(table[offset : table.index(0, offset)] for offset in offsets)
    assert [*image.places(b"end\0")][::-1] == [match.start() for match in re.finditer(b"end", table)]


@pytest.mark.parametrize("offset", [3, 6, 1 << 63])
def test_a_name_must_end_within_its_table(offset):
    with pytest.raises(InvalidArchive, match="name has no end"):
        Image(io.BytesIO(b"ab\0cde\0")).part(0, 6, "table").text(offset)


def test_a_name_of_over_a_megabyte_is_past_a_limit_and_no_damage():
    fault = read(pe(exports="x" * 3_000_000), "x.dll")
    assert fault.past_limit and "bytes in a name" in fault.problem
