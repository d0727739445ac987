"""A watch for a team's own project: which of its dependencies have nightlies, by its files or by the presets."""

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from itertools import islice
from pathlib import Path
from statistics import mode
from typing import Any, NamedTuple

from packaging.utils import canonicalize_name

from checks.advice.answers import Machine
from checks.matrix.nights import RECENT, is_prerelease
from checks.model.binary import name_in
from checks.model.build import Build
from checks.model.cell import DEFAULT, is_glob, parse_variant, python_order
from checks.model.groups import grouped
from checks.model.wording import listing
from monitor.config.files import expand, preset_names, read_preset
from monitor.config.load import watch_config
from monitor.config.watch import PIN_FILE, PYPI, ProjectPath, fill
from monitor.errors import MonitorError, UsageError
from monitor.lookup import Query, open_lookup
from monitor.machine import local_platform, local_python
from monitor.project.declared import PYPROJECT, ProjectFiles, release_of, shown
from monitor.project.reading import find_package, read_declared, tree_of
from monitor.suggest.file import Suggestion
from monitor.suggest.schedule import learn_pace
from monitor.suggest.source import BASE_CHANNEL, list_on

MOST_FILES = 3000  # of the package, searched for what it imports
_CAP = re.compile(r"<|~=|(?<![>!])=")
_TEST_PARTS = ("test", "tests", "testing", "dev")
FIRST_PRESET = "pytorch"  # others build torch too, for one vendor
_OF_UV = ("installer", "index_strategy")
# The keys of a preset that hold wherever its packages are installed.
_CARRIED = (*_OF_UV, "glibc", "host_provides", "ready_by", "lag_days", "max_age_days")


class Nightly(NamedTuple):
    name: str
    address: str  # of an index, a page of files or a channel
    reason: str
    is_page: bool = False
    keys: Mapping[str, Any] = {}  # of a watch, as its preset has them
    is_preset: bool = False  # the project's files do not name this source
    is_incidental: bool = False  # the preset's source has it beside its own packages


def suggest_for_project(
    project: ProjectPath, config: Path, wanted: Sequence[str], index: str | None, now: datetime | None
) -> Suggestion:
    """Guess a watch, to be written to `config`. `wanted` are tracked in any case, on `index` if that is given."""
    folder = config.absolute().parent
    declared = read_declared(project, pin_file=folder / PIN_FILE)  # which it may include before there is one
    known = _in_presets(declared.kind)
    if not project.parts and (parts := _useful_parts(declared, known)):
        declared = read_declared(project := project._replace(parts=parts), pin_file=folder / PIN_FILE)
    wanted = [_normal(declared, name) for name in wanted]
    if "defaults" in declared.channels:
        declared.channels = [name for name in declared.channels if name != "defaults"]
        declared.skip(shown(declared.file), "the channel defaults", "give its address in channels")
    declared.sources |= dict.fromkeys(wanted, index) if index else {}
    lines = grouped((_normal(declared, name_in(line)), line) for line in declared.requirements)
    names = list(dict.fromkeys([*wanted, *lines, *_imported(declared, known)]))
    found, unread = _on_named_sources(declared, known, names, wanted, (now or datetime.now(UTC)).date())
    for name in names:
        if name not in found and (nightly_of := known.get(name) or _under_own_name(declared, name, wanted)):
            found[name] = nightly_of
    found, notes = _chosen(declared, found, lines, wanted)
    if unread and not found:
        raise MonitorError(f"{unread[0]}; to go on without it, name what to track with --package")
    notes += (f"There may be more to track: {error}" for error in unread)
    if not found:
        raise UsageError(_nothing_to_track(declared, notes))

    label = re.sub(r"[^\w.+-]+", "-", declared.name or declared.folder.name, flags=re.ASCII).strip("-.+")[:64]
    suggestion = Suggestion({"name": label or "project", "kind": declared.kind}, notes)
    typed = _relative(project.path, folder) + (f"[{','.join(project.parts)}]" if project.parts else "")
    suggestion.add("project", typed, "every scan reads its requirements afresh")
    unlisted = [found[name].name for name in found if name not in lines]
    suggestion.add("install", unlisted, "wanted, though the project's files do not list it")
    reasons = dict.fromkeys(nightly.reason for nightly in found.values())
    suggestion.add("track", list(dict.fromkeys(nightly.name for nightly in found.values())), "; ".join(reasons))
    _add_sources(suggestion, declared, found)
    if held := next((declared.pinned_in[name] for name in found if name in declared.pinned_in), None):
        suggestion.add("pin_file", _relative(held, folder.resolve()), "it pins a night already, which `pin` moves")
    suggestion.add("platforms", [local_platform()], "this machine's; a night is pinned once all listed here are good")
    for key in sorted({key for nightly in found.values() for key in nightly.keys if key not in _OF_UV}):
        values = [nightly.keys[key] for nightly in found.values() if key in nightly.keys]
        if key not in ("ready_by", "variants") or len(values) == len(found):  # these would bind the other nightlies too
            suggestion.add(key, max(values), "as in its preset")
    with suppress(MonitorError):  # failing a listing, the presets' word will do
        _add_from_listing(suggestion, config, now)
    if "pytest" in lines:
        suggestion.add("test", "python -m pytest -x", "`pin` runs it on each night before pinning that")
    else:
        notes.append('test = "python -m pytest -x"  # for `pin` to run on each night; add "pytest" to install')
    notes += (f"Not judged: {skipped}" for skipped in declared.skipped[:10])
    return suggestion


def _relative(path: Path, folder: Path) -> str:
    return Path(os.path.relpath(path, folder)).as_posix()


def _normal(declared: ProjectFiles, name: str) -> str:
    return canonicalize_name(name) if declared.kind == "pip" else name.lower()


def _useful_parts(declared: ProjectFiles, known: Mapping[str, Nightly]) -> tuple[str, ...]:
    """Take the extra or group that is for nightlies, and the one for tests unless it would shut a nightly out."""

    def holds_back(part: str) -> bool:
        lines = read_declared(ProjectPath(declared.file, (part,))).requirements
        return any(name_in(line) in known and _is_capped(line) for line in set(lines) - set(declared.requirements))

    if declared.file.suffix.lower() != ".toml":
        return ()
    nightly = sorted((part for part in declared.parts if "night" in part), key=lambda part: "cpu" not in part)
    tests = (part for part in _TEST_PARTS if part in declared.parts and not holds_back(part))
    return (*nightly[:1], *islice(tests, 1))


def _is_capped(line: str) -> bool:
    return bool(_CAP.search(line.partition(";")[0]))


def _imported(declared: ProjectFiles, known: Mapping[str, Nightly]) -> list[str]:
    """Find the frameworks that a tenth of the package imports, and what it imports from their sources besides.

    Projects leave torch out of their requirements, so that each user can choose a build.
    """
    package, modules = find_package(declared, ())
    root, counts = package and tree_of(package), Counter[str]()
    files = list(islice((root / modules[0]).rglob("*.py"), MOST_FILES)) if root else []
    for file in files:
        with suppress(OSError):
            counts.update({*re.findall(r"(?m)^(?:import|from) (\w+)", file.read_text("utf-8", "replace"))})
    required = set(map(name_in, declared.requirements))
    unlisted = [name for name in known if counts[name] and not {name, known[name].name} & {*required, *modules}]
    sources = {known[name].address for name in unlisted if 10 * counts[name] >= len(files)}
    return [name for name in unlisted if known[name].address in sources]


def _under_own_name(declared: ProjectFiles, name: str, wanted: Sequence[str]) -> Nightly | None:
    if declared.kind == "pip" and (release_of(name) or name in wanted):
        return Nightly(name, declared.index or PYPI, "as you asked" if name in wanted else "its name says nightly")
    return Nightly(name, BASE_CHANNEL, "as you asked") if name in wanted else None


def _in_presets(kind: str) -> dict[str, Nightly]:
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


def _on_named_sources(
    declared: ProjectFiles, known: Mapping[str, Nightly], names: Sequence[str], wanted: Sequence[str], today: date
) -> tuple[dict[str, Nightly], list[MonitorError]]:
    """Look on each source that the files name, and list those that did not answer. Of `wanted`, any build will do."""
    shared = [*declared.channels, *declared.extra_indexes, *filter(None, [declared.index]), *declared.find_links]
    nightlies, unread = dict[str, Nightly](), list[MonitorError]()
    for address in dict.fromkeys([*declared.sources.values(), *shared]):
        asked = [name for name in names if declared.sources.get(name, address if address in shared else "") == address]
        asked = [name for name in asked if address not in (BASE_CHANNEL, PYPI) or name in wanted]
        is_page = address in declared.find_links
        try:
            listed = list_on(declared.kind, os.path.expandvars(address), asked, is_page) if asked else {}
            found = [name for name in asked if name in listed and (name in wanted or _nightly(listed[name], today))]
            reason = "its source lists nightlies"
        except MonitorError as error:
            found = [name for name in asked if name in wanted or _is_likely(declared, known.get(name), name, address)]
            reason = "a guess, since its source did not answer"
            unread += [] if found else [error]
        for name in found:
            keys = known[name].keys if _is_alike(known.get(name), address) else {}
            carried = {key: value for key, value in keys.items() if key not in (*_OF_UV, "variants")}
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


def _chosen(
    declared: ProjectFiles, found: Mapping[str, Nightly], lines: Mapping[str, Sequence[str]], wanted: Sequence[str]
) -> tuple[dict[str, Nightly], list[str]]:
    """Leave out what the project caps, and what only lies beside the nightlies of a source that it has no use for."""
    limits = {name: list(filter(_is_capped, lines.get(name, ()))) for name in found if name not in declared.pinned_in}
    caps = {name: limits[name][-1] for name in limits if limits[name] and found[name].is_preset and name not in wanted}
    free = {name: nightly for name, nightly in found.items() if name not in caps}
    used = {nightly.address for nightly in free.values() if not nightly.is_incidental}
    if declared.pinned_in.keys() & free.keys():  # `pin` will write that file, which names no preset's source
        used = {one.address for name, one in free.items() if name in declared.pinned_in or not one.is_preset}
    chosen = {name: one for name, one in free.items() if one.address in used or not used or name in wanted}
    notes = {
        "Not tracked, since the project's own limit may shut the nightly out": list(caps.values()),
        "These have nightlies too, which --package adds": sorted(free.keys() - chosen.keys()),
        "A nightly that the project's own limit shuts out is an error": [
            line for name in chosen for line in limits.get(name, ())
        ],
    }
    return chosen, [f"{note}: {listing(subjects, 10)}" for note, subjects in notes.items() if subjects]


def _nothing_to_track(declared: ProjectFiles, notes: Sequence[str]) -> str:
    file, option = shown(declared.file), "URL" if declared.kind == "pip" else "CHANNEL"
    facts = [f"{file}: none of its {declared.kind} requirements has a nightly that its files or a preset name", *notes]
    if declared.kind == "conda":
        has_pyproject = (declared.folder / PYPROJECT).is_file()
        if any(line.startswith(("--extra", "--index", "-i", "--find", "-f")) for line in declared.unjudged):
            facts.append("Its pip section names an index: put those lines in a requirements file, and run init on that")
        facts += [f"For nightly wheels, run init on {shown(declared.folder / PYPROJECT)}"] * has_pyproject
    elif not declared.requirements:
        facts += (f"Not read: {skipped}" for skipped in declared.skipped[:1])
    return ". ".join([*facts, f"To name one, add --package NAME --index {option}"])


def _add_sources(suggestion: Suggestion, declared: ProjectFiles, found: Mapping[str, Nightly]) -> None:
    """Keep the files' own sources, and put the nightlies' before them."""
    own = {nightly.name: nightly.address for nightly in found.values() if not nightly.is_page}
    if declared.kind == "conda":
        lacking = (own[name] for name in own if name not in declared.sources and own[name] not in declared.channels)
        first, *others = dict.fromkeys([*lacking, *(declared.channels or [BASE_CHANNEL])])
        suggestion.add("channels", [first, *others], "in order of priority")
    else:
        pages = dict.fromkeys([*(one.address for one in found.values() if one.is_page), *declared.find_links])
        options = {key: one.keys[key] for one in found.values() for key in _OF_UV if key in one.keys} | declared.options
        default, most_used = PYPI if declared.index is None else declared.index, mode(own.values()) if own else ""
        # With uv, an index that is only for some packages must not become the main one.
        first = default if options.get("installer") == "uv" else most_used
        others = [name for name in dict.fromkeys([*declared.extra_indexes, default]) if name and name != first]
        suggestion.add("index", first)
        suggestion.add("find_links", list(pages))
        suggestion.add("extra_indexes", others, "for the other requirements")
        for key, value in options.items():
            suggestion.add(key, value, "the sources are laid out for uv")
        if all(release_of(nightly.name) for nightly in found.values()):
            suggestion.add("pre", False, "these nightlies need no --pre, so other packages stay on releases")
    sources = {name: address for name, address in declared.sources.items() if name not in found} | own
    apart = {name: address for name, address in sources.items() if address != first}
    suggestion.add("sources", apart, "the packages that have a source of their own")


def _add_from_listing(suggestion: Suggestion, config: Path, now: datetime | None) -> None:
    """Choose the Python to begin with, and learn the nightlies' pace."""
    built = watch_config(expand(suggestion.keys, config.name), folder=config.absolute().parent)
    watch, machine = built.watch[0], Machine(local_platform(), local_python())
    with open_lookup(Query(built, watch, machine, now=now)) as context:
        project = context.policy.project
    if watch.kind == "pip" and (pythons := sorted({cell.python for cell in context.judged}, key=python_order)):
        is_pure = not any(build.fit.pythons for builds in context.published.everything.values() for build in builds)
        fits = local_python() in pythons or (is_pure and python_order(local_python()) > python_order(pythons[0]))
        admitted = project and project.pythons
        python = local_python() if fits and (not admitted or local_python() in admitted) else pythons[0]
        suggestion.add("pythons", [python], "add the others that you support")
    if context.published.complete:
        learn_pace(suggestion, context.published)
