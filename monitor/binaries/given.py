"""Package files as a user names them: by path or by URL."""

import os
import re
import uuid
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote, urljoin, urlsplit

import httpx
from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from monitor.binaries.package_file import PackageFile
from monitor.errors import UsageError
from monitor.fetch.client import Http
from monitor.fetch.credentials import Credentials, without_secrets
from monitor.fetch.ranges import FileNotServed
from monitor.text import keep_conda_token


def is_url(argument: str) -> bool:
    return argument.lower().startswith(("http://", "https://"))


def credentials_in(arguments: Iterable[str]) -> Credentials:
    """The passwords and conda tokens of the URLs among them, each for its folder."""
    urls = list(filter(is_url, arguments))
    try:
        for url in urls:
            if urlsplit(url).path.endswith((".conda", ".tar.bz2")):
                keep_conda_token(url)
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


def _remote(url: str, http: Http) -> PackageFile:
    parts = urlsplit(without_secrets(url))
    file = unquote(parts.path.rpartition("/")[2])
    name, version = _name_and_version(file)
    url = parts._replace(path=parts.path.replace("+", "%2B")).geturl()  # object stores read a bare plus as a space
    probe = http.probe(url)
    if probe.absent:
        raise FileNotServed(url, probe.status)
    # With no ETag nothing shows that the bytes are those read before.
    return PackageFile(name, version, file, url, f"{url} {probe.etag or uuid.uuid4()} {probe.size}", probe.size)


def _name_and_version(file: str) -> tuple[str, str]:
    if match := re.fullmatch(r"(.+)-([^-]+)-[^-]+\.(?:conda|tar\.bz2)", file):
        return match[1], match[2]
    try:
        name, version, _, _ = parse_wheel_filename(file)
    except InvalidWheelFilename:
        raise UsageError(
            f"{file} is not named like a wheel (NAME-VERSION-PYTHON-ABI-PLATFORM.whl) "
            "or a conda package (NAME-VERSION-BUILD.conda or .tar.bz2)"
        ) from None
    return name, str(version)
