import io
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from checks.model.binary import Exports, Fault, Import, Library
from monitor.binaries import codec
from monitor.binaries.formats.fatbin import gpu_code
from monitor.binaries.formats.image import Image
from monitor.binaries.formats.library import named_like_library, read_library
from monitor.binaries.formats.nccl import built_against as decode_version
from monitor.binaries.limits import InvalidArchive
from tests.support.libraries import built_against, bundle, container, elf, nccl, pe


def read(data, path="lib/libx.so"):
    return read_library(io.BytesIO(data), path)


def code_in(data, section=b".nv_fatbin"):
    return gpu_code(Image(io.BytesIO(data)), [(section, 0, len(data))])


def rich_library(flags=""):
    provider = elf("libdep.so.1", defines="dep_open", version="DEP_2")
    return elf(
        "libx.so.3", defines="x_run", uses="dep_open plain", may_use="optional", version="X_1", gpus="sm_80 compute_80",
        needs=(("libdep.so.1", provider),), runpath="$ORIGIN:/opt/x", code=built_against(2, 19, 3), flags=flags,
        sections=((".hip_fatbin", bundle("gfx90a") + bundle("gfx90a", 2)),),
    )  # fmt: skip


def test_elf_gives_needs_symbols_versions_and_targets():
    library = read(rich_library())
    assert (library.soname, library.machine, library.runpath) == ("libx.so.3", "x86_64", ("$ORIGIN", "/opt/x"))
    assert library.needs == ("libdep.so.1", "libc.so.6")
    assert set(library.imports) == {Import("dep_open", "DEP_2", "libdep.so.1"), Import("plain")}
    assert library.versions_defined == ("X_1",)
    assert library.exports.defines("x_run") and library.exports.defines("x_run", "X_1")
    assert not library.exports.defines("x_run", "X_2") and not library.exports.defines("plain")
    assert library.gpu_code.counts == {"compute_80": 2, "gfx90a": 2, "sm_80": 2}
    assert (library.nccl_built_against, library.executable_stack) == ("2.19.3", False)
    assert codec.decode(codec.encode(library)) == library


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


@pytest.mark.parametrize(
    ("path", "content"),
    [
        ("libc.so", b"/* GNU ld script */ GROUP ( libc.so.6 )"),
        ("libx.so", b"libx.so.1"),  # a link, as some archivers store it
        ("_x.so", b"\xcf\xfa\xed\xfe" + bytes(60)),  # Mach-O
        ("dummy.so", b""),
        ("x86.dll", pe(machine=0x14C)),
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
    assert not any(map(named_like_library, ["libx.so.6-gdb.py", "libx.so.1.debug", "x.sol", "a.so/b", "libx.a"]))


def test_a_huge_symbol_count_is_refused_before_it_is_read():
    data = bytearray(rich_library())
    (sections,) = struct.unpack_from("<Q", data, 40)
    header = next(at for at in range(sections, len(data), 64) if data[at + 4] == 11)
    struct.pack_into("<Q", data, header + 32, 1 << 60)
    assert "more than the limit" in read(bytes(data)).problem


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
    wanted = {target: sum(target in each[0] for each in containers) for each in containers for target in each[0]}
    assert (code_in(data).containers, code_in(data).counts) == (len(containers), wanted)


@given(st.lists(st.tuples(st.sets(AMD, min_size=1), st.sampled_from([None, 1, 2, 3]), st.integers(0, 1)), min_size=1))
def test_bundles_give_their_targets_however_they_are_compressed(bundles):
    code = code_in(b"".join(bundle(" ".join(targets), *how) for targets, *how in bundles), b".hip_fatbin")
    assert code.containers == len(bundles)
    assert code.counts.keys() == {target.partition(":")[0] for each in bundles for target in each[0]}


@given(st.sets(st.text("ab_", min_size=1, max_size=4)), st.text("ab_", min_size=1, max_size=4))
def test_exports_hold_exactly_the_names_given(names, asked):
    assert Exports.of((name.encode(), None) for name in names).defines(asked, "ANY") == (asked in names)


@given(st.data())
def test_a_cut_library_is_always_a_fault(data):
    whole = data.draw(st.sampled_from([rich_library, lambda: pe("a.dll", "sm_80")]))()
    assert isinstance(read(whole[: data.draw(st.integers(0, len(whole) - 1))]), Fault)


@settings(max_examples=400)
@given(st.randoms(use_true_random=True), st.booleans())
def test_a_damaged_library_gives_facts_or_a_fault_that_can_be_stored(random, windows):
    data = bytearray(pe("a.dll b.dll", "sm_80 compute_80") if windows else rich_library())
    used = [at for at, byte in enumerate(data) if byte not in (0, 0xCC)]
    for at in random.choices(used, k=random.randint(1, 12)):
        junk = random.choice([b"\xff" * 8, bytes(4), random.randbytes(1), random.randbytes(4)])
        data[at : at + len(junk)] = junk
    facts = read(bytes(data))
    assert facts is None or isinstance(facts, Library | Fault)
    assert codec.decode(codec.encode(facts)) == facts
