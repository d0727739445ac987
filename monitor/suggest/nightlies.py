"""Where the nightlies of a project's dependencies are: on the sources that its files name, or as a preset knows."""

import os
from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any, NamedTuple

from checks.matrix.nights import RECENT, is_prerelease
from checks.model.build import Build
from checks.model.cell import DEFAULT, is_glob, parse_variant
from monitor.config.files import preset_names, read_preset
from monitor.config.watch import PYPI, fill
from monitor.errors import MonitorError
from monitor.fetch.cache import Cache
from monitor.project.declared import ProjectFiles
from monitor.project.stand_ins import name_in, release_of
from monitor.suggest.source import BASE_CHANNEL, list_on

FIRST_PRESET = "pytorch"  # others build torch too, for one vendor
OF_UV = ("installer", "index_strategy")
# The keys of a preset that hold wherever its packages are installed.
_CARRIED = (*OF_UV, "glibc", "host_provides", "ready_by", "lag_days", "max_age_days")


class Nightly(NamedTuple):
    name: str
    address: str  # of an index, a page of files or a channel
    reason: str
    is_page: bool = False
    keys: Mapping[str, Any] = {}  # of a watch, as its preset has them
    is_preset: bool = False  # the project's files do not name this source
    is_incidental: bool = False  # the preset's source has it beside its own packages


def in_presets(kind: str) -> dict[str, Nightly]:
    """Map what a project may require to its nightly, in the preset's variant that needs the least of a machine."""
    known: dict[str, Nightly] = {}
    for label in sorted(preset_names(), key=lambda label: label != FIRST_PRESET):
        preset = read_preset(label)
        watch = preset["watch"]
        own = watch.get("index") or next(iter(watch.get("find_links") or watch["channels"]))
        variants = [name for name in watch.get("variants", [DEFAULT]) if not is_glob(name)]
        for variant in sorted(variants, key=lambda name: name != "cpu") if watch["kind"] == kind else ():
            keys = {key: watch[key] for key in _CARRIED if key in watch}
            keys |= {"variants": [variant]} if parse_variant(variant).is_gpu else {}
            entries = fill(watch.get("track", watch["install"]), variant)
            names = [name_in(entry) for entry in entries if kind == "pip" or "=" not in entry]
            for name in (*names, *preset.get("also_builds", ())):
                [address] = fill([watch.get("sources", {}).get(name, own)], variant)
                found = Nightly(name, address, f"as in the preset {label}", "find_links" in watch, keys, True)
                for required in filter(None, [name, release_of(name)]):
                    known.setdefault(required, found._replace(is_incidental=name not in names))
    return known


def on_named_sources(
    declared: ProjectFiles, names: Sequence[str], wanted: Sequence[str], cache: Cache, today: date
) -> tuple[dict[str, Nightly], list[MonitorError]]:
    """Look on each source that the files name, and list those that did not answer. Of `wanted`, any build will do."""
    shared = [*declared.channels, *declared.extra_indexes, *filter(None, [declared.index]), *declared.find_links]
    nightlies, unread, known = dict[str, Nightly](), list[MonitorError](), in_presets(declared.kind)
    for address in dict.fromkeys([*declared.sources.values(), *shared]):
        asked = [name for name in names if declared.sources.get(name, address if address in shared else "") == address]
        asked = [name for name in asked if address not in (BASE_CHANNEL, PYPI) or name in wanted]
        is_page = address in declared.find_links
        try:
            listed = list_on(declared.kind, os.path.expandvars(address), asked, cache, is_page) if asked else {}
            found = [name for name in asked if name in listed and (name in wanted or _nightly(listed[name], today))]
            reason = "its source lists nightlies"
        except MonitorError as error:
            found = [name for name in asked if name in wanted or _is_likely(declared, known.get(name), name, address)]
            reason = "a guess, since its source did not answer"
            unread += [] if found else [error]
        for name in found:
            keys = known[name].keys if _is_alike(known.get(name), address) else {}
            carried = {key: value for key, value in keys.items() if key not in (*OF_UV, "variants")}
            nightlies.setdefault(name, Nightly(name, address, reason, is_page, carried))
    return nightlies, unread


def _nightly(builds: Sequence[Build], today: date) -> bool:
    newest = max(builds, key=lambda build: build.release)
    recent = (build for build in builds if build.dated and build.night and today - build.night <= RECENT)
    return newest.dated or is_prerelease(newest.version) or any(recent)


def _is_likely(declared: ProjectFiles, known: Nightly | None, name: str, address: str) -> bool:
    """Without a listing, go by the address: it is this package's and for nightlies, or where its preset looks."""
    return "nightly" in address.lower() if declared.sources.get(name) == address else _is_alike(known, address)


def _is_alike(known: Nightly | None, address: str) -> bool:
    """Tell whether an address is a preset's source, perhaps in another variant."""
    return bool(known and address.startswith(known.address.removesuffix("cpu")))
