"""Package files as a user names them: by path or by URL."""

import os
import re
import uuid
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote, urljoin, urlsplit

import httpx

from checks.model.wheel_name import parse_wheel_name, why_refused
from monitor.binaries.package_file import PackageFile
from monitor.errors import UsageError
from monitor.fetch.client import Http
from monitor.fetch.credentials import Credentials
from monitor.fetch.ranges import FileNotServed
from monitor.secrets import protect, redact


def is_url(argument: str) -> bool:
    return argument.lower().startswith(("http://", "https://"))


def credentials_in(arguments: Iterable[str]) -> Credentials:
    """The passwords and conda tokens of the URLs among them, each for its folder."""
    urls = list(filter(is_url, arguments))
    try:
        for url in urls:
            _protected(url)
        return Credentials(urljoin(url, ".") for url in urls)
    except (ValueError, httpx.InvalidURL):  # their messages may quote a password
        raise UsageError("an argument that starts with http(s):// is not a URL") from None


def given_file(argument: str, http: Http) -> PackageFile:
    """`http` must hold the `credentials_in` the argument. Raises UsageError, or for a URL FileNotServed or Unknown."""
    if is_url(argument):
        return _remote(argument.partition("#")[0], http)
    path = Path(argument)
    if not path.is_file() or not os.access(path, os.R_OK):
        raise UsageError(f"{argument} is not a readable file" if path.exists() else f"there is no file {argument}")
    stat = path.stat()
    key = f"{path.resolve().as_uri()} {stat.st_ino} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"
    return PackageFile(*_name_and_version(path.name), path.name, path, key, stat.st_size)


def _protected(url: str) -> str:
    """Put stand-ins for a login, a query or a conda token. A file's folders often only look like tokens."""
    parts = urlsplit(url)
    has_token = "/t/" in parts.path and parts.path.endswith((".conda", ".tar.bz2"))
    return protect(url, is_channel=has_token) if has_token or "@" in parts.netloc or parts.query else url


def _remote(url: str, http: Http) -> PackageFile:
    parts = urlsplit(_protected(url))
    file = unquote(parts.path.rpartition("/")[2])
    name, version = _name_and_version(file)
    url = parts._replace(path=parts.path.replace("+", "%2B")).geturl()  # object stores read a bare plus as a space
    probe = http.probe(url)
    if probe.absent:
        raise FileNotServed(url, probe.status)
    # With no ETag nothing shows that the bytes are those read before.
    key = f"{redact(url)} {probe.etag or uuid.uuid4()} {probe.size}"
    return PackageFile(name, version, file, url, key, probe.size, probe.etag)


def _name_and_version(file: str) -> tuple[str, str]:
    if match := re.fullmatch(r"(.+)-([^-]+)-[^-]+\.(?:conda|tar\.bz2)", file):
        return match[1], match[2]
    if wheel := parse_wheel_name(file):
        return wheel.name, wheel.version
    if file.endswith(".whl"):
        raise UsageError(f"{file} {why_refused(file)}")
    raise UsageError(
        f"{file} is not named like a wheel (NAME-VERSION-PYTHON-ABI-PLATFORM.whl) "
        "or a conda package (NAME-VERSION-BUILD.conda or .tar.bz2)"
    )
