"""A secret in each supported form reaches its host, and no output, table or cache file."""

import json
import os
import subprocess
import sys
import zlib
from base64 import b64encode
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, unquote

import pytest
import sqlalchemy as sa
from uv import find_uv_bin

from monitor.history import queries
from monitor.history.database import Database
from tests.history.test_releases import Release
from tests.sources.random_indexes import PYTHON
from tests.support.conda import Channel
from tests.support.index import Index
from tests.support.nightlies import night
from tests.support.receivers import FakeGitHub
from tests.support.scanning import toml_table

CORE = "Zq8s3cr3tT0k3nXy"  # the part that every spelling of the secrets keeps
CELL = f"default/linux-x86_64/{PYTHON}"

# The secret, the folder that the host serves, the watch's keys, and the variables.
FORMS = {
    "password": (CORE, "/simple", {"index": "http://me:SECRET@HOST/simple"}, {}),
    "password from a variable": (CORE, "/simple", {"index": "http://me:${PW}@HOST/simple"}, {"PW": "SECRET"}),
    "token as the user": (CORE, "/simple", {"index": "http://${PAT}@HOST/simple"}, {"PAT": "SECRET"}),
    "token in the path": (CORE, "/SECRET/simple", {"index": "http://HOST/SECRET/simple"}, {}),
    "token that links quote": (
        f"{CORE}==", "/SECRET/simple", {"index": "http://HOST/${A_TOKEN}/simple"}, {"A_TOKEN": "SECRET"},
    ),
    "address with a token": (CORE, "/SECRET/simple", {"index": "${URL}"}, {"URL": "http://HOST/SECRET/simple"}),
    "address with a password": (CORE, "/simple", {"index": "${URL}"}, {"URL": "http://me:SECRET@HOST/simple"}),
    "default index": (CORE, "/SECRET/simple", {"index": "pypi"}, {"PIP_INDEX_URL": "http://HOST/SECRET/simple"}),
    "entry of sources": (
        CORE, "/SECRET/simple", {"index": "http://HOST/SECRET/no", "sources": {"*": "http://HOST/SECRET/simple"}}, {},
    ),
    "query": (CORE, "/simple", {"find_links": ["http://HOST/simple/all.html?sig=SECRET"]}, {}),
    "query by variable": (CORE, "/simple", {"find_links": ["http://HOST/simple/all.html?sig=${S}"]}, {"S": "SECRET"}),
    "conda token": (f"a.{CORE}", "/t/SECRET/acme", {"channels": ["http://HOST/t/${KEY}/acme"]}, {"KEY": "SECRET"}),
    "conda password": (CORE, "/acme", {"channels": ["http://me:${PW}@HOST/acme"]}, {"PW": "SECRET"}),
    "conda address": (CORE, "/SECRET/acme", {"channels": ["${URL}"]}, {"URL": "http://HOST/SECRET/acme"}),
}  # fmt: skip


def private_source(host, form, monkeypatch):
    """Publish two good nights and a bad one, for those who know the secret. Return the watch and the variables."""
    secret, *settings = FORMS[form]
    filled = json.dumps(settings).replace("SECRET", secret).replace("HOST", host.url.removeprefix("http://"))
    root, watch, variables = json.loads(filled)
    logins = ["Basic " + b64encode(login.encode()).decode() for login in (f"me:{secret}", f"{secret}:")]
    host.faults["*"] = lambda request: (
        request.serve()
        if secret in unquote(request.path) or request.headers["Authorization"] in logins
        else request.send(401)
    )
    if "channels" in watch:
        channel = Channel(host, root[1:], compressed=True)
        channel.package("python", f"{PYTHON}.1")
        for ago in range(3):
            channel.package("engine", f"1.0.dev{night(ago)}", depends=["python", *["absent"] * (ago == 0)])
    else:
        index = Index(host, root)
        for ago in range(3):
            index.wheel("engine", f"1.0.dev{night(ago)}", requires=["absent"] * (ago == 0), members={"engine.py": b""})
        for entry in index.projects["engine"].values():
            entry["url"] = host.url + entry["url"] + f"?sig={quote(secret)}" * ("find_links" in watch)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    kind = {"kind": "conda"} if "channels" in watch else {"kind": "pip", "inspect": True}
    return watch | kind | {"install": ["engine"], "pythons": [PYTHON], "ready_by": "15:00"}, variables


def stored(url):
    """Everything in a database's tables, with packed reports unpacked."""
    with Database(url) as database, database.read() as session:
        connection = session.connection()
        for table in sa.inspect(connection).get_table_names():
            for value in (value for row in connection.execute(sa.text(f"SELECT * FROM {table}")) for value in row):
                with suppress(zlib.error, TypeError):
                    value = zlib.decompress(value)
                yield table, str(value)


@pytest.mark.parametrize("form", FORMS)
def test_no_secret_gets_out_and_locks_install(form, host, scan, commands, tmp_path, monkeypatch, caplog):
    watch, variables = private_source(host, form, monkeypatch)
    outputs = {}
    with FakeGitHub() as github:
        receiver = {"repo": "acme/builds", "token": FakeGitHub.TOKEN, "api_url": github.url}
        more = toml_table("[github]", receiver) + toml_table("[alerts]", {"open_after": 1})
        lock_format = "explicit" if watch["kind"] == "conda" else "requirements"
        for status, *arguments in (
            (1, "scan", "--format=json"),
            (1, "scan"),
            (0, "export", tmp_path / "site"),
            (0, "incidents", "--format=json"),
            (0, "advise", "--platform=linux-x86_64", f"--python={PYTHON}", f"--format={lock_format}"),
        ):
            ran = commands(watch, *arguments, more=more)
            assert ran.status == status, ran
            outputs[" ".join(map(str, arguments))] = ran.out
            outputs[f"log {len(outputs)}"] = ran.err + caplog.text
        outputs["issues"] = json.dumps(github.issues)
        assert "absent" in outputs["issues"]
    files = (path for path in tmp_path.rglob("*") if path.is_file() and path.name != "monitor.toml")
    everything = [*outputs.items(), *stored(scan.database_url), *((path, str(path.read_bytes())) for path in files)]
    assert not {place for place, text in everything if CORE in text}

    [exported] = (tmp_path / "site").rglob(f"{PYTHON}/{lock_format}.txt")
    (advised := tmp_path / "advised.txt").write_text(next(text for name, text in outputs.items() if "advise" in name))
    for lock in (exported, advised) if variables else ():
        assert f"${{{next(iter(variables))}}}" in lock.read_text()
    if variables and watch["kind"] == "pip":
        assert installs(exported, variables, uv=True) and installs(advised, variables, uv=False)


def installs(lock, variables, uv):
    target = f"--target={lock.parent / 'installed'}"
    command = [find_uv_bin(), "pip", "install", "--no-config", f"--python={sys.executable}", "--no-cache"]
    command = command if uv else [sys.executable, "-m", "pip", "install", "--no-cache-dir", "--no-compile"]
    environment = variables | {"PIP_CONFIG_FILE": os.devnull, "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
    subprocess.run([*command, "--no-index", target, "-r", lock], env=environment, check=True)
    return (lock.parent / "installed/engine.py").exists()


def test_an_upgrade_removes_what_a_release_stored(database_url, host, tmp_path):
    """The history is that of a watch whose index had a token in its path."""
    with FakeGitHub() as github:
        Release("0.2.0", tmp_path, host, github).restore(database_url)
    engine = sa.create_engine(database_url.replace("postgresql:", "postgresql+psycopg:"))

    def planted(value):
        if isinstance(value, bytes):
            return zlib.compress(planted(zlib.decompress(value).decode()).encode())
        return json.loads(json.dumps(value).replace("/nightly/", f"/{CORE}/nightly/"))

    with engine.begin() as connection:
        for name, *columns in (
            ("latest_scan", "report"), ("night_report", "report"), ("remembered", "key", "value"),
            ("finding_span", "finding"), ("incident", "findings"),
        ):  # fmt: skip
            table = sa.Table(name, sa.MetaData(), autoload_with=connection)
            for row in connection.execute(sa.select(table)).mappings().all():
                this = [key == row[key.name] for key in table.primary_key]
                connection.execute(table.update().where(*this).values({each: planted(row[each]) for each in columns}))
    engine.dispose()
    assert not {table for table, text in stored(database_url) if CORE in text}
    with Database(database_url) as database, database.read() as session:
        [report] = queries.latest_reports(session, ["nightly"])
    assert "/${SECRET_" in report.cells[0].command
    assert not [path for path in Path(tmp_path).glob("history.db*") if CORE.encode() in path.read_bytes()]
