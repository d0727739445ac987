"""The commit that a package was built from, and the address that compares two. Files are only read as text."""

import re
from collections.abc import Iterable, Mapping
from email.parser import HeaderParser
from typing import NamedTuple

from checks.model.binary import required_name
from checks.model.build import Build
from checks.model.evidence import Evidence, Members, Texts

_HASH = r"[0-9a-f]{7,40}"
# `+g1a2b3c4`, `+git1a2b3c4`, `+git20250610.1a2b3c4`, `+123.g1a2b3c4.cu129`. A bare number is a date or a count.
_MARKED = re.compile(rf"(?:^|[._-])(?:g|git\.?(?:\d{{8}}\.)?(?!20\d{{6}}\b))({_HASH})(?:$|[._-])")
_BARE = re.compile(rf"(?:^|\.)(?=\d*[a-f])({_HASH})(?:$|\.)")
# RAPIDS ends a build string with a date and the commit. The hash of conda's own variants starts with `h`.
_AFTER_DATE = re.compile(rf"(?:^|_)\d{{6,14}}_({_HASH})$")

_VERSION_FILE = re.compile(r"[^/]+/(?:_*(?:\w+_)?(?:version|build_info|git_info)\w*\.py|GIT_COMMIT)")
_ASSIGNMENT = re.compile(
    rf"""^[ \t]*"?([\w-]{{1,40}})"?(?:[ \t]*:[^=\n"']{{1,40}})?(?:[ \t]*=[ \t]*\w{{1,40}})?[ \t]*[=:][ \t]*"""
    rf"""["'](?:[\w.+-]{{0,60}}-g|g)?({_HASH})(?:[.-]dirty)?["']""",
    re.MULTILINE,
)
_COMMIT_NAME = re.compile(r"git(_(version|revision|hash|commit|sha))?|commit(_(id|hash|sha))?|(full-)?revision(id)?")

_REPOSITORY = re.compile(r"https?://(?:www\.)?((?:github|gitlab)\.com|codeberg\.org)/(\w[\w.-]*)/(\w[\w.-]*)", re.ASCII)
_LABELS = ("source", "repo", "code", "github", "home", "issue", "bug", "tracker")  # most telling first


class CommitRange(NamedTuple):
    package: str
    old: str
    new: str
    url: str | None  # None if the package's repository is not known


def read_commits(source: Evidence, old: Build, new: Build, repositories: Mapping[str, str]) -> CommitRange | None:
    """Find the commits between two builds, opening them only for what their names and `repositories` do not tell.

    Raises Unknown or BadFile.
    """
    after = _commit(source, new)
    if not (found := commit_range(new.name, after and _commit(source, old), after, None)):
        return None
    repository = repositories.get(required_name(new.name)) or repository_in_metadata(_metadata(source, new))
    return commit_range(new.name, found.old, found.new, repository)


def read_tracker(source: Evidence, build: Build, repositories: Mapping[str, str]) -> str | None:
    """Find a package's tracker, else its repository's issues, else its home page. Raises Unknown or BadFile."""
    metadata = "" if build.sdist else _metadata(source, build)
    addresses = [(label, url) for label, url in _addresses(metadata) if re.fullmatch(r"https?://[!-~]{1,300}", url)]
    if tracker := next((url for label, url in addresses if re.search("issue|bug|track", label)), None):
        return tracker
    if repository := repositories.get(required_name(build.name)) or repository_in_metadata(metadata):
        return f"{repository.rstrip('/').removesuffix('.git')}/issues"
    return next((url for label, url in addresses if "home" in label), None)


def _commit(source: Evidence, build: Build) -> str | None:
    if named := commit_in_name(build.version, build.file):
        return named
    members = source.facts(Members(), build)
    paths = tuple(members.site + path for path in version_files(members.in_site()))
    texts = source.facts(Texts(paths), build) if paths else {}
    return next(filter(None, (commit_in_text(texts.get(path, "")) for path in paths)), None)


def _metadata(source: Evidence, build: Build) -> str:
    members = source.facts(Members(), build)
    paths = [members.site + path for path in members.in_site() if path.partition(".dist-info/")[2] == "METADATA"]
    top = tuple(path for path in paths if path.removeprefix(members.site).count("/") == 1)[:1]
    return "".join(source.facts(Texts(top), build).values()) if top else ""


def commit_in_name(version: str, file: str) -> str | None:
    """Find a commit in a local version, or in a conda package's build string."""
    local = version.partition("+")[2]
    found = _MARKED.search(local) or _BARE.search(local)
    if not found and (conda := re.fullmatch(r".+-([^-]+)\.(?:conda|tar\.bz2)", file)):
        found = _MARKED.search(conda[1]) or _AFTER_DATE.search(conda[1])
    return found[1] if found else None


def version_files(paths: Iterable[str]) -> list[str]:
    """Select the files directly in a top-level package that may name its commit. Paths start in site-packages."""
    return sorted(filter(_VERSION_FILE.fullmatch, paths), key=lambda path: (len(path), path))[:6]


def commit_in_text(text: str) -> str | None:
    """Find a commit in a version file. One of a dependency, such as `xla_git_hash`, is passed over."""
    if re.fullmatch(_HASH, text.strip()):
        return text.strip()
    found = _ASSIGNMENT.findall(text)
    return next((commit for name, commit in found if _COMMIT_NAME.fullmatch(name.strip("_").lower())), None)


def _addresses(metadata: str) -> list[tuple[str, str]]:
    headers = HeaderParser().parsestr(metadata)
    entries = [*headers.get_all("Project-URL", ()), *(f"home,{url}" for url in headers.get_all("Home-page", ()))]
    return [(label.lower(), url.strip()) for label, _, url in (str(entry).partition(",") for entry in entries)]


def repository_in_metadata(metadata: str) -> str | None:
    """Find the source repository in a `METADATA`. Only a well-known host counts, since it becomes a live link."""
    addresses = _addresses(metadata)
    for word in _LABELS:
        for label, url in addresses:
            if word in label and (found := _REPOSITORY.match(url)) and found[2] not in ("sponsors", "orgs"):
                return f"https://{found[1]}/{found[2]}/{found[3].removesuffix('.git')}"
    return None


def is_known_tracker(url: str) -> bool:
    return bool(re.fullmatch(rf"{_REPOSITORY.pattern}(/-)?/issues/?", url, re.ASCII))


def commit_range(package: str, old: str | None, new: str | None, repository: str | None) -> CommitRange | None:
    """Return None unless both commits are known and differ."""
    if not (old and new) or old.startswith(new) or new.startswith(old):
        return None
    if repository is None:
        return CommitRange(package, old, new, None)
    scheme, _, rest = repository.rstrip("/").removesuffix(".git").partition("://")
    place = rest.rpartition("@")[2]
    compare = "-/compare" if "gitlab" in place.partition("/")[0] else "compare"
    return CommitRange(package, old, new, f"{scheme}://{place}/{compare}/{old}...{new}")
