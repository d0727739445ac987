"""Packages that aim outside their environment. Every target lies in the test's own folder."""

import bz2
import io
import json
import os
import tarfile
import zipfile
from contextlib import suppress
from pathlib import Path
from tempfile import mkdtemp

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from monitor.compat import zstd
from monitor.fetch.cache import Cache
from monitor.fetch.client import Http
from monitor.smoke import validation
from monitor.smoke.installer import EnvironmentMaker
from monitor.smoke.sandbox import Sandbox
from monitor.smoke.store import InstallError, Refused, Unsupported
from tests.smoke.packages import resolution, served, wheel

SECRET = b"what only the monitor may read"
needs_sandbox = pytest.mark.skipif(bool(Sandbox().problem), reason="no sandbox can be made")


def tar(members):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in members:
            entry = tarfile.TarInfo(name)
            if isinstance(content, tuple):
                entry.type, entry.linkname = content
                archive.addfile(entry)
            else:
                entry.size = len(content)
                archive.addfile(entry, io.BytesIO(content.encode()))
    return buffer.getvalue()


def link(target):
    return tarfile.SYMTYPE, target


def conda(host, suffix, name="acme", members=(), listed=None, info=None, **index):
    """`listed` maps the paths of paths.json to more of their keys. By default it lists the members truly."""
    if listed is None:
        listed = {path: {"path_type": "softlink"} if content[:1] == link("")[:1] else {} for path, content in members}
    paths = [{"_path": path, "path_type": "hardlink", **more} for path, more in listed.items()]
    described = {
        "info/index.json": json.dumps({"name": name, "version": "3.11.0", "build": "0", "build_number": 0, **index}),
        "info/paths.json": json.dumps({"paths_version": 1, "paths": paths}),
    }
    described = [item for item in (described | (info or {})).items() if item[1] is not None]
    stem, buffer = f"{name}-3.11.0-0", io.BytesIO()
    if suffix == ".conda":
        with zipfile.ZipFile(buffer, "w") as archive:
            archive.writestr(f"info-{stem}.tar.zst", zstd.compress(tar(described)))
            archive.writestr(f"pkg-{stem}.tar.zst", zstd.compress(tar(members)))
    else:
        buffer.write(bz2.compress(tar([*described, *members])))
    return served(host, name, "3.11.0", stem + suffix, buffer.getvalue())


def noarch(host, suffix, entry_points=(), members=(), **of_python):
    told = {"package_metadata_version": 1, "noarch": {"type": "python", "entry_points": entry_points}}
    package = conda(host, suffix, members=members, info={"info/link.json": json.dumps(told)}, noarch="python")
    return [package, conda(host, suffix, "python", [("bin/python3.11", "")], **of_python)]


PLACEHOLDER = {"prefix_placeholder": "/opt/placeholder", "file_mode": "text"}
# Each takes the host, the archive's suffix, and the folder that it aims at as a path from where it is unpacked.
CONDA_ATTACKS = {
    "member": lambda h, s, to: [conda(h, s, members=[(f"{to}/notes", "x")], listed={})],
    "listed path": lambda h, s, to: [conda(h, s, listed={f"{to}/notes": {}})],
    "rewritten path": lambda h, s, to: [conda(h, s, listed={f"{to}/notes": PLACEHOLDER})],
    "listed folder": lambda h, s, to: [conda(h, s, listed={f"{to}/new": {"path_type": "directory"}})],
    "old list": lambda h, s, to: [conda(h, s, info={"info/paths.json": None, "info/files": f"{to}/notes\n"})],
    "second list": lambda h, s, to: [
        conda(h, s, members=[("info/paths.json", json.dumps({"paths": [{"_path": f"{to}/notes"}]}))], listed={})
    ],
    "link": lambda h, s, to: [conda(h, s, members=[("x", link(to))])],
    "below a link": lambda h, s, to: [conda(h, s, members=[("x", link(to)), ("x/notes", "x")])],
    "over a link": lambda h, s, to: [conda(h, s, members=[("x", link(f"{to}/notes")), ("x", "x")])],
    "copy of a link": lambda h, s, to: [conda(h, s, members=[("x", link(f"{to}/notes"))], listed={"x": PLACEHOLDER})],
    "hard link": lambda h, s, to: [conda(h, s, members=[("x", (tarfile.LNKTYPE, f"{to}/notes"))])],
    "another's link": lambda h, s, to: [conda(h, s, members=[("x", link(to))]), conda(h, s, "b", [("x/notes", "x")])],
    "entry point": lambda h, s, to: noarch(h, s, [f"{to}/notes = acme:main"]),
    "site-packages": lambda h, s, to: noarch(
        h, s, members=[("site-packages/notes", "x")], python_site_packages_path=to
    ),
    "build string": lambda h, s, to: [conda(h, s, build=f"0/{to}/new")],
}
WHEEL_ATTACKS = {
    "wheel member": lambda to: {f"{to}/notes": "x"},
    "data member": lambda to: {f"acme-1.0.data/data/{to}/notes": "x"},
    "script": lambda to: {"acme-1.0.dist-info/entry_points.txt": f"[console_scripts]\n{to}/notes = acme:main\n"},
}
KINDS = [
    *((name, suffix) for name in CONDA_ATTACKS for suffix in (".conda", ".tar.bz2")),
    *((name, "") for name in WHEEL_ATTACKS),
]


class Place:
    """A cache too deep in a folder for any generated path to leave that, with a file of the user's at each level."""

    def __init__(self, tmp_path):
        self.top = Path(mkdtemp(dir=tmp_path))
        self.cache = self.top.joinpath(*"abcdefgh", "cache")
        self.smoke = self.cache / "smoke"
        for folder in (self.smoke / "pythons", *self.smoke.parents):
            if folder.is_relative_to(self.top):
                folder.mkdir(parents=True, exist_ok=True)
                (folder / "notes").write_bytes(SECRET if folder.name != "pythons" else b"public")
        Cache(self.cache)
        self.before = self.outside()

    def outside(self):
        paths = (path for path in self.top.rglob("*") if self.smoke not in path.parents or "pythons" in path.parts)
        return {path: path.is_file() and path.read_bytes() for path in paths}

    def install(self, host, kind, to):
        attack, suffix = kind
        files = CONDA_ATTACKS[attack](host, suffix, to) if suffix else [wheel(host, "acme", WHEEL_ATTACKS[attack](to))]
        with (
            Http(Cache(self.cache)) as http,
            EnvironmentMaker(http).install(resolution(*files, kind="conda" if suffix else "pip")) as environment,
        ):
            copies = (Path(folder, name) for folder, _, names in os.walk(environment.prefix) for name in names)
            assert not any(not path.is_symlink() and path.read_bytes() == SECRET for path in copies)


# `{}` is the folder of the cache.
ways_out = st.one_of(
    st.sampled_from(["{}", "/{}", "{}/../cache", "{}/smoke/pythons"]),
    st.builds(
        lambda start, up: start + "/".join([".."] * up), st.sampled_from(["", "./", "lib/../"]), st.integers(4, 8)
    ),
)


def examples(count):
    unchecked = [HealthCheck.function_scoped_fixture]
    return settings(max_examples=count, derandomize=True, deadline=None, database=None, suppress_health_check=unchecked)


@pytest.mark.parametrize("kind", KINDS, ids="".join)
@examples(3)
@given(way=ways_out)
def test_a_package_that_leads_out_is_refused_and_touches_nothing(host, tmp_path, kind, way):
    place = Place(tmp_path)
    with pytest.raises(Refused):
        place.install(host, kind, way.format(place.cache))
    assert place.outside() == place.before
    assert not list(place.smoke.glob("unpacked/conda/*"))


@needs_sandbox
@examples(24)
@given(kind=st.sampled_from(KINDS), way=ways_out)
def test_what_the_validation_misses_stays_in_the_sandbox(host, tmp_path, monkeypatch, kind, way):
    def unchecked(archive, limit):
        parts = validation._members(archive, limit) if archive.suffix != ".whl" else ()
        records = [json.load(content) for member, content in parts if member.name == "info/index.json"]
        return validation.Manifest(1, [], {}, records[0] if records else {})

    monkeypatch.setattr("monitor.smoke.store.read_manifest", unchecked)
    monkeypatch.setattr("monitor.smoke.installer.first_escape", lambda manifests: None)
    place = Place(tmp_path)
    with suppress(InstallError):
        place.install(host, kind, way.format(place.cache))
    assert place.outside() == place.before


@pytest.mark.parametrize(
    "packages",
    [
        [{"a": link("."), "b": link("a/a/..")}],  # each looks harmless as text
        [{"a/b/up": link("../..")}, {"a/b/up/out": link("..")}],
        [{"a/b/up": link("../..")}, {"out": link("A/B/UP/..")}],  # where letter case makes no difference
        [{"vendors": link("/etc/OpenCL/vendors")}, {"vendors/new.icd": "x"}],
        [{"conda-meta": link("/usr/share")}],
        [{"pipe": (tarfile.FIFOTYPE, "")}],
    ],
)
def test_links_are_followed_as_the_file_system_would(host, http, monkeypatch, packages):
    monkeypatch.setattr("monitor.smoke.installer.Workshop.run", lambda *_: pytest.fail("it reached the installer"))
    files = [conda(host, ".conda", f"p{number}", list(members.items())) for number, members in enumerate(packages)]
    with pytest.raises(Refused), EnvironmentMaker(http).install(resolution(*files, kind="conda")):
        pass


@pytest.mark.parametrize(
    "members",
    [
        {"acme-1.0.data/scripts/python": "x"},
        {"acme-1.0.data/scripts/pythont": "x"},
        {"acme-1.0.data/data/bin/python3.12": "x"},
        {"acme-1.0.dist-info/entry_points.txt": "[gui_scripts]\npython3 = acme:main"},
    ],
)
def test_a_wheel_may_not_write_over_the_link_to_the_machines_python(host, http, monkeypatch, members):
    monkeypatch.setattr("monitor.smoke.installer.Workshop.run", lambda *_: pytest.fail("it reached the installer"))
    with pytest.raises(Refused, match="the environment's Python"):
        EnvironmentMaker(http).install(resolution(wheel(host, "acme", members))).__enter__()


def test_the_links_of_ordinary_packages_are_installed(host, http):
    members = [
        ("lib/libz.so.1", "z"),
        ("lib/libz.so", link("libz.so.1")),
        ("lib/same", (tarfile.LNKTYPE, "lib/libz.so.1")),
        ("lib64", link("lib")),
        ("share/E/Eterm", link("../e/eterm")),
        ("etc/vendors", link("/etc/OpenCL/vendors")),
    ]
    files = conda(host, ".conda", members=members), conda(host, ".tar.bz2", "b", [("bin/z", link("../lib64/libz.so"))])
    with EnvironmentMaker(http).install(resolution(*files, kind="conda")) as environment:
        assert (environment.prefix / "bin/z").read_text() == (environment.prefix / "lib/same").read_text() == "z"


@pytest.mark.parametrize("members", [[("a/" * 1500 + "x", "")], [("x" * (3 << 20), "")]], ids=["deep", "long header"])
def test_a_package_past_a_limit_is_skipped_and_not_blamed(host, http, members):
    with pytest.raises(Unsupported, match="the limit"):
        EnvironmentMaker(http).install(
            resolution(conda(host, ".conda", members=members, listed={}), kind="conda")
        ).__enter__()


def test_folders_that_an_archive_closes_can_be_removed(host, http):
    package = conda(
        host, ".tar.bz2", members=[("share", (tarfile.DIRTYPE, "")), ("share/x", "x")], listed={"share/x": {}}
    )
    with EnvironmentMaker(http).install(resolution(package, kind="conda")):
        [folder] = http.cache.folder.glob("smoke/unpacked/conda/*/share")
        assert folder.stat().st_mode & 0o700 == 0o700


def test_an_installer_that_aborts_does_not_end_the_monitor(host, http, tmp_path, monkeypatch):
    (program := tmp_path / "linker.py").write_text("import os; os.abort()")
    monkeypatch.setattr("monitor.smoke.linker.__file__", str(program))
    with pytest.raises(InstallError, match="the installer failed") as raised:
        EnvironmentMaker(http).install(resolution(conda(host, ".conda"), kind="conda")).__enter__()
    assert not isinstance(raised.value, Refused)
