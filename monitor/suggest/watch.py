"""Choosing what to watch on a source, and how."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from typing import Any, NamedTuple
from urllib.parse import urlsplit, urlunsplit

from packaging.requirements import Requirement
from rattler import MatchSpec

from checks.matrix.cells import find_matrix
from checks.matrix.nights import RECENT, is_prerelease
from checks.matrix.published import Published, list_published
from checks.model.build import Build
from checks.model.cell import Cell
from checks.model.evidence import BadFile, Evidence, Unknown
from checks.model.memory import Memory
from checks.model.policy import NEVER
from checks.model.variant import ROCM_PREVIEW, parse_variant, split_label
from checks.model.wording import listing
from monitor.config.load import watch_config
from monitor.config.settings import Config
from monitor.config.watch import PYPI, Watch
from monitor.errors import MonitorError, UsageError
from monitor.fetch.cache import Cache
from monitor.secrets import reveal
from monitor.sources.contents import ReadingOptions
from monitor.sources.opening import open_source, policy_of
from monitor.suggest.schedule import Setting, follows_releases, learn_schedule
from monitor.suggest.source import BASE_CHANNEL, Projects, find_source
from monitor.suggest.systems import newer_systems

MOST_TRACKED = 3

_ANY_SOURCE: dict[str, dict[str, Any]] = {"pip": {"index": PYPI}, "conda": {"channels": [BASE_CHANNEL]}}
_CUDA_MAJOR = re.compile(r"(-cu(?:da)?)\d\d(?=x?\b)")


class Suggestion(NamedTuple):
    settings: list[Setting]
    notes: list[str]  # for comments


def suggest_watch(typed: str, packages: Sequence[str], cache: Cache, now: datetime | None = None) -> Suggestion:
    """Guess a watch for what `find_source` takes, from its listing as of `now`. Raises MonitorError."""
    clock = now or datetime.now(UTC)
    typed, limit = _split_requirement(typed)
    source, projects, address, has_variant_folders = find_source(typed, packages, cache)
    first, is_release = next(iter(projects)), bool(re.search("[<=]", limit.rpartition("]")[2].replace(">=", "")))
    if limit:
        projects = {**projects, first: _matching(projects[first], first + limit, source["kind"])}
    if now:
        projects = {
            name: [build for build in builds if _night(build) <= now.date()] or builds
            for name, builds in projects.items()
        }
    ranked = list(projects) if packages or limit else _ranked(projects)
    tracked = ranked if packages else ranked[:MOST_TRACKED]
    keys = {"name": re.sub(r"-cu(da)?\d+.*", "", tracked[0])[:64], **source, "install": tracked}
    files = [projects[name] for name in tracked]
    if unbuilt := [name for name in tracked if all(build.sdist for build in projects[name])]:
        raise UsageError(f"{unbuilt[0]} is published only as source archives, and only wheels can be watched")
    recent = _recent(files)
    keys |= _conda_variants(keys, recent) if "channels" in keys else _pip_variants(keys, recent, has_variant_folders)
    if limit:
        keys |= {"install": [first + limit, *keys["install"][1:]], "track": tracked}
        keys["name"] = re.sub(r"[^\w.+]+", "-", first + limit).strip("-")[:64]
    settings = [Setting(key, value) for key, value in keys.items() if key != "track" or tracked[1:]]
    settings += (Setting(key, value, "the newest files need it") for key, value in newer_systems(files).items())
    if keys.get("index") == PYPI and not any(map(_needs_pre, files)):
        settings.append(Setting("pre", False, "pip takes these builds without --pre"))

    keys = {key: value for key, value, _ in settings}
    watch = Watch.model_validate(_with_credentials(keys, address))
    policy = policy_of(Config(), watch, clock)
    with open_source(cache, watch, clock, now is not None, Memory(), ReadingOptions()) as evidence:
        published = list_published(policy, evidence, Memory())
        if published.unread and not published.by_variant:
            raise MonitorError(f"could not read {next(iter(published.unread.values()))}")
        if is_release or follows_releases(published):
            settings.append(Setting("max_age", "never", "it is built for releases, not on a schedule"))
            policy = replace(policy, max_age=NEVER)
            published = list_published(policy, evidence, Memory())
        matrix = find_matrix(policy, evidence, published, Memory())
        if keys.get("index") != PYPI and "channels" not in keys:
            settings += _extra_index(evidence, published, [cell for cell in matrix.cells if cell not in matrix.retired])
    notes = [f"Also built there: {listing(others, 10)}"] if (others := ranked[len(tracked) :]) else []
    return Suggestion([*settings, *learn_schedule(policy, published, matrix)], notes)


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
    counts = {
        name: sum(newest - _night(build) <= timedelta(days=7) for build in builds) for name, builds in nightly.items()
    }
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


def _extra_index(evidence: Evidence, published: Published, cells: Sequence[Cell]) -> Iterator[Setting]:
    """Add the default index if the own source lacks most of the dependencies. To lack a few is a fault."""
    for cell in cells[:1]:
        files = published.by_variant[cell.variant]
        with suppress(BadFile, Unknown):
            newest = (build for name in files.tracked for build in files.fitting(name, cell)[:1])
            needs = {need.name for build in newest for need in evidence.requirements(cell, build) or ()}
            needs -= set(files.tracked)
            if 2 * sum(not evidence.listed(cell, name) for name in needs) > len(needs):
                yield Setting("extra_indexes", [PYPI], "the source does not list the dependencies")
