"""Choosing what to watch on a source, and how."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime
from typing import Any
from urllib.parse import urlsplit, urlunsplit

from packaging.requirements import Requirement
from rattler import MatchSpec

from checks.advice.answers import Machine
from checks.matrix.context import WatchContext
from checks.matrix.nights import RECENT, is_prerelease
from checks.model.build import Build
from checks.model.cell import ROCM_PREVIEW, dotted, parse_variant, split_label
from checks.model.evidence import BadFile, Unknown
from checks.model.policy import NEVER
from checks.model.wording import listing
from monitor.config.load import watch_config
from monitor.config.settings import Config
from monitor.config.watch import PYPI, Watch
from monitor.errors import MonitorError, UsageError
from monitor.lookup import Query, open_lookup
from monitor.machine import local_platform, local_python
from monitor.secrets import reveal
from monitor.suggest.file import HINTS, Suggestion
from monitor.suggest.schedule import follows_releases, learn_pace, learn_retired
from monitor.suggest.source import BASE_CHANNEL, Projects, find_source

MOST_TRACKED = 3

_ANY_SOURCE: dict[str, dict[str, Any]] = {"pip": {"index": PYPI}, "conda": {"channels": [BASE_CHANNEL]}}
_CUDA_MAJOR = re.compile(r"(-cu(?:da)?)\d\d(?=x?\b)")
# The oldest system for a file, as a wheel's tags and a conda package's dependencies spell it.
_FLOORS = {
    "glibc": re.compile(r"(?:manylinux_|__glibc *>=)(\d+)[._](\d+)"),
    "macos": re.compile(r"(?:macosx_|__osx *>=)(\d+)(?:[._](\d+))?"),
}


def suggest_watch(typed: str, packages: Sequence[str], now: datetime | None = None) -> Suggestion:
    """Guess a watch for what `find_source` takes, from its listing as of `now`. Raises MonitorError."""
    typed, limit = _split_requirement(typed)
    source, projects, address, has_variant_folders = find_source(typed, packages)
    first, is_release = next(iter(projects)), bool(re.search("[<=]", limit.rpartition("]")[2].replace(">=", "")))
    if limit:
        projects = {**projects, first: _matching(projects[first], first + limit, source["kind"])}
    if now:
        by_then = {name: [one for one in builds if _night(one) <= now.date()] for name, builds in projects.items()}
        projects = {name: by_then[name] or builds for name, builds in projects.items()}
    ranked = list(projects) if packages or limit else _ranked(projects)
    tracked = ranked if packages else ranked[:MOST_TRACKED]
    keys = {"name": re.sub(r"-cu(da)?\d+.*", "", tracked[0])[:64], **source, "install": tracked}
    files = [projects[name] for name in tracked]
    if unbuilt := [name for name in tracked if all(build.sdist for build in projects[name])]:
        raise UsageError(f"{unbuilt[0]} is published only as source archives, and only wheels can be watched")
    recent = _recent(files)
    keys |= _conda_variants(keys, recent) if "channels" in keys else _pip_variants(keys, recent, has_variant_folders)
    if limit:
        keys |= {"install": [first + limit, *keys["install"][1:]]} | ({"track": tracked} if tracked[1:] else {})
        keys["name"] = re.sub(r"[^\w.+]+", "-", first + limit).strip("-")[:64]
    suggestion = Suggestion(keys, ["This is a guess from what the source lists: make it the command that you publish."])
    suggestion.notes += [f"Also built there: {listing(others, 10)}"] if (others := ranked[len(tracked) :]) else []
    for key, pattern in _FLOORS.items():
        if (needed := max(_floor(builds, pattern) for builds in files)) > Watch.model_fields[key].default:
            suggestion.add(key, dotted(needed), "the newest files need it")
    if keys.get("index") == PYPI and not any(map(_needs_pre, files)):
        suggestion.add("pre", False, "pip takes these builds without --pre")
    _from_cells(suggestion, Watch.model_validate(_with_credentials(keys, address)), is_release, now)
    return suggestion


def _from_cells(suggestion: Suggestion, watch: Watch, is_release: bool, now: datetime | None) -> None:
    has_own_index = watch.kind == "pip" and watch.index != PYPI
    with open_lookup(Query(Config(), watch, Machine(local_platform(), local_python()), now=now)) as context:
        if context.published.unread and not context.published.by_variant:
            raise MonitorError(f"could not read {next(iter(context.published.unread.values()))}")
        if is_release or follows_releases(context.published):
            suggestion.add("max_age", "never", "it is built for releases, not on a schedule")
            context = WatchContext.gather(replace(context.policy, max_age=NEVER), context.evidence, context.memory)
        else:
            learn_pace(suggestion, context.published)
        if has_own_index and _lacks_dependencies(context):
            suggestion.add("extra_indexes", [PYPI], "the source does not list the dependencies")
    learn_retired(suggestion, context)
    lacking = (key for key in HINTS if key not in suggestion.keys and (has_own_index or key != "extra_indexes"))
    suggestion.notes += (HINTS[key] for key in lacking)


def _split_requirement(typed: str) -> tuple[str, str]:
    """Part `jax[cpu]==0.4.23` into its name and the rest."""
    found = re.fullmatch(r"((?:.+::)?[\w.-]+)\s*([\[<>=!~].*)", typed) if "://" not in typed or "::" in typed else None
    return (found[1], found[2].replace(" ", "")) if found else (typed, "")


def _matching(builds: Sequence[Build], requirement: str, kind: str) -> list[Build]:
    watch_config({"name": builds[0].name[:64], "kind": kind, "install": [requirement], **_ANY_SOURCE[kind]})
    if kind == "conda":
        kept = [build for build in builds if MatchSpec(requirement).matches(build.native)]
    else:
        versions = Requirement(requirement).specifier
        kept = [build for build in builds if versions.contains(build.version, prereleases=True)]
    if not kept:
        nearest = dict.fromkeys(build.version for build in sorted(builds, key=lambda build: build.release)[::-1])
        raise UsageError(f"no listed version matches {requirement}; the newest are {listing(list(nearest)[:3])}")
    return kept


def _with_credentials(keys: Mapping[str, Any], address: str | None) -> dict[str, Any]:
    """Put back the secrets of the address that was read, which the file leaves out."""
    if address is None:
        return dict(keys)
    if "channels" in keys:
        return {**keys, "channels": [address, *keys["channels"][1:]]}
    key = "index" if "index" in keys else "find_links"
    url = reveal(keys["index"] if key == "index" else keys["find_links"][0])
    return {**keys, key: urlunsplit(urlsplit(url)._replace(netloc=urlsplit(address).netloc))}


def _night(build: Build) -> date:
    return build.night or build.uploaded or date.min


def _ranked(projects: Projects) -> list[str]:
    """Rank those that look like nightlies and are still built, the ones with the most recent files first."""
    projects = {name: builds for name, builds in projects.items() if not all(file.sdist for file in builds)} or projects
    nightly = (
        {name: builds for name, builds in projects.items() if any(build.dated for build in builds)}
        or {name: builds for name, builds in projects.items() if any(is_prerelease(file.version) for file in builds)}
        or projects
    )
    newest = max(_night(build) for builds in nightly.values() for build in builds)
    counts = {name: sum((newest - _night(build)).days <= 7 for build in builds) for name, builds in nightly.items()}
    return sorted((name for name in counts if counts[name]), key=lambda name: (-counts[name], len(name), name))


def _recent(files: Sequence[Sequence[Build]]) -> list[Build]:
    """Select the files of the last month, and those of the first package's newest version, whatever their age."""
    night, release = max((_night(build), build.release) for build in files[0])
    recent = [build for builds in files for build in builds if night - _night(build) <= RECENT]
    return [*recent, *(build for build in files[0] if build.release == release and not is_prerelease(build.version))]


def _needs_pre(builds: Sequence[Build]) -> bool:
    """Tell whether a finished release would win over the newest build, which is a pre-release."""
    listed = [build for build in builds if not build.yanked] or builds
    newest = max(listed, key=lambda build: build.release)
    return newest.release.is_prerelease and not all(build.release.is_prerelease for build in listed)


def _labels(builds: Sequence[Build]) -> list[str]:
    return sorted({build.variant for build in builds if build.variant}, key=parse_variant)


def _as_globs(labels: Sequence[str]) -> list[str]:
    """Follow each family of versioned variants as a whole, since its members come and go."""
    variants = map(parse_variant, labels)
    return list(dict.fromkeys(variant.family + "*" * bool(variant.version) for variant in variants))


def _pip_variants(keys: Mapping[str, Any], builds: Sequence[Build], has_variant_folders: bool) -> dict[str, Any]:
    """Put placeholders where the address or the projects' names hold the variant."""
    variants = _labels(builds)
    parent, _, last = keys.get("index", "").rpartition("/")
    if parent and (split_label(last) == (last, "") or last == ROCM_PREVIEW):
        return {"index": f"{parent}/{{variant}}", "variants": [last]}
    if any(map(_CUDA_MAJOR.search, keys["install"])):
        install = dict.fromkeys(_CUDA_MAJOR.sub(r"\1{cuda_major}", name) for name in keys["install"])
        return {"install": list(install), "variants": variants}
    if has_variant_folders:
        return {"index": f"{keys['index']}/{{variant}}", "variants": _as_globs(variants)}
    return {"variants": variants} if len(variants) == 1 else {}


def _conda_variants(keys: Mapping[str, Any], builds: Sequence[Build]) -> dict[str, Any]:
    """Follow the CUDA builds with a glob, and pin `cuda-version` where that is how a user chooses among them."""
    labels = _labels(builds)
    for_cuda = [build for build in builds if parse_variant(build.variant or "").cuda]
    if not for_cuda:
        return {"variants": labels} if labels else {}
    pinned = any(need.startswith("cuda-version") for build in for_cuda for need in build.native.depends)
    return {"install": [*keys["install"], *["cuda-version={cuda}"] * pinned], "variants": _as_globs(labels)}


def _floor(builds: Sequence[Build], pattern: re.Pattern[str]) -> tuple[int, int]:
    """Find the oldest system on which the newest release can be installed, for every platform and Python."""
    newest, lowest = max(build.release for build in builds), dict[object, tuple[int, int]]()
    for build in (build for build in builds if build.release == newest):
        place = build.variant, build.fit.platforms, build.fit.pythons
        for major, minor in pattern.findall(" ".join([build.file, *getattr(build.native, "depends", ())])):
            floor = int(major), int(minor or 0)
            lowest[place] = min(floor, lowest.get(place, floor))
    return max(lowest.values(), default=(0, 0))


def _lacks_dependencies(context: WatchContext) -> bool:
    """Tell whether the own source lacks most of them. To lack a few is a fault."""
    for cell in context.judged[:1]:
        with suppress(BadFile, Unknown):
            files, evidence = context.variant_files(cell), context.evidence
            newest = files.newest(cell).values()
            needs = {need.name for build in newest for need in evidence.requirements(cell, build) or ()}
            needs -= set(files.tracked)
            return 2 * sum(not evidence.listed(cell, name) for name in needs) > len(needs)
    return False
