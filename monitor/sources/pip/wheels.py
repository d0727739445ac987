"""Getting a wheel's METADATA: from its sidecar (PEP 658), else by ranges, else from the whole file."""

import hashlib
import json
import re
from contextlib import ExitStack
from dataclasses import replace
from typing import NamedTuple

from checks.model.build import Build
from checks.model.evidence import BadFile, Defect, Probe, Unknown
from monitor.binaries import limits
from monitor.binaries.limits import InvalidArchive, PastLimit
from monitor.binaries.packages.content import LocalContent, RemoteContent
from monitor.binaries.packages.wheel import Wheel
from monitor.fetch.bodies import ErrorPage
from monitor.fetch.client import ABSENT, Http, InvalidResponse, Response, as_probe, read_whole
from monitor.fetch.ranges import FileNotServed
from monitor.sources.files import FINGERPRINTED, VERIFIED, Files, fingerprint, hash_mismatch, unreachable, version_of
from monitor.sources.overlay import local_path
from monitor.text import redact

TAIL = 192 << 10  # holds the directory and the METADATA of most wheels


class Fetched(NamedTuple):
    headers: bytes  # METADATA without its description
    size: int  # of the whole METADATA
    version: str | None  # of the file that it came from, where the host tells
    probe: Probe | None = None  # what the host said in this scan


def sidecar_url(build: Build) -> str:
    path, mark, query = build.url.partition("?")
    return f"{path}.metadata{mark}{query}"


def metadata_url(build: Build) -> str:
    return build.url if build.native.sidecar is None else sidecar_url(build)


def cached(http: Http, build: Build) -> Fetched | None:
    if not (stored := http.cache.get(_cache_key(build))):
        return None
    head, _, headers = stored.partition(b"\n")
    return Fetched(headers, *json.loads(head))


def fetch(http: Http, files: Files, build: Build) -> Fetched:
    """Fetch a wheel's metadata and cache it. Raises BadFile or Unknown."""
    fetched = (_from_wheel if build.native.sidecar is None else _from_sidecar)(http, files, build)
    if fetched.version:
        head = json.dumps([fetched.size, fetched.version]).encode()
        http.cache.put(_cache_key(build), head + b"\n" + fetched.headers)
    return fetched


def _cache_key(build: Build) -> str:
    if build.native.sidecar:
        return f"METADATA/2 {build.native.sidecar}"
    return f"METADATA/2 of {redact(metadata_url(build))} {build.digest}"


def _from_sidecar(http: Http, files: Files, build: Build) -> Fetched:
    listed, url = build.native.sidecar, sidecar_url(build)

    def read(answer: Response) -> tuple[Probe, bytes]:
        if answer.status in ABSENT:
            raise unreachable(build, url, answer.status)
        if answer.status != 200:
            raise InvalidResponse(f"HTTP {answer.status} to a request for the whole file")
        return as_probe(answer), read_whole(answer, limits.TEXT, "a metadata file", memory)

    with ExitStack() as memory:
        probe, content = http.request("GET", url, {"Accept-Encoding": "identity"}, read)
        is_metadata = re.search(rb"(?im)^(metadata-version|name):", content[:4096]) and content.lstrip()[:1] != b"<"
        algorithm = listed.partition("=")[0]
        if listed and (served := f"{algorithm}={hashlib.new(algorithm, content).hexdigest()}") != listed:
            if is_metadata and not _may_be_cut(content):
                raise hash_mismatch(build, url, listed, served)
            raise files.malformed_mismatch(build, url, listed, served)
        if not (listed or is_metadata):
            raise Unknown(redact(url), "is empty or not metadata; is it a login or error page?")
        probe = replace(probe, size=len(content))
        return _fetched(url, content, probe, VERIFIED if listed else version_of(probe))


def _may_be_cut(content: bytes) -> bool:
    """Tell whether metadata ends inside a field, or before its version."""
    ends_in_field = not (content.endswith(b"\n") or b"\n\n" in content or b"\n\r\n" in content)
    return ends_in_field or not re.search(rb"(?im)^version:", content)


def _from_wheel(http: Http, files: Files, build: Build) -> Fetched:
    try:
        if path := local_path(build):
            content = Wheel(build.name, LocalContent.at(path)).info("METADATA")
            return _fetched(build.url, content, Probe(200, build.size), VERIFIED)
        remote = RemoteContent(http, build.url, build.size, tail=TAIL, limit=limits.WHOLE_FOR_METADATA)
        content = Wheel(build.name, remote).info("METADATA")
        return _fetched(build.url, content, remote.probe, _version(files, build, remote))
    except FileNotServed as gone:
        raise unreachable(build, build.url, gone.status) from None
    except ErrorPage:
        raise files.error_page_fault(build) from None
    except PastLimit as error:
        raise Unknown(redact(build.url), str(error)) from None
    except InvalidArchive as error:
        files.require_listed_hash(build)
        raise BadFile(build, Defect.MALFORMED, str(error), redact(build.url)) from None


def _version(files: Files, build: Build, content: RemoteContent) -> str:
    """The hash of a wheel that happened to come whole is checked, which spares later scans a request."""
    if build.digest and content.is_whole:
        digest = hashlib.new(algorithm := build.digest.partition("=")[0])
        content.stream(0, content.size, digest.update)
        if f"{algorithm}={digest.hexdigest()}" == build.digest:
            files.note_verified(build)
            return VERIFIED
    end = content.read(max(0, content.size - FINGERPRINTED), FINGERPRINTED)
    return version_of(content.probe) or fingerprint(content.size, end)


def _fetched(url: str, content: bytes, probe: Probe, version: str | None) -> Fetched:
    end = re.search(rb"\r?\n\r?\n", content[: limits.FIELDS + 2])
    headers = content[: end.start()] if end else content
    if len(headers) > limits.FIELDS:
        raise Unknown(redact(url), f"its metadata has more than the limit of {limits.FIELDS >> 20} MiB of fields")
    return Fetched(headers.replace(b"\r\n", b"\n"), len(content), version, probe)
