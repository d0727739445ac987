"""A watch for a team's own project, from its files."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from checks.matrix.cells import find_matrix
from checks.matrix.published import list_published
from checks.model.cell import python_order
from checks.model.memory import Memory
from checks.model.wording import listing
from monitor.config.load import watch_config
from monitor.config.variables import expand
from monitor.config.watch import PYPI, ProjectPath
from monitor.errors import MonitorError, UsageError
from monitor.fetch.cache import Cache
from monitor.machine import local_platform, local_python
from monitor.project.declared import ProjectFiles, shown
from monitor.project.reading import PYPROJECT, read_declared
from monitor.project.stand_ins import name_in, release_of
from monitor.project.tree import find_package, tree_of
from monitor.sources.contents import ReadingOptions
from monitor.sources.opening import open_source, policy_of
from monitor.suggest.nightlies import Nightly, in_presets, is_alike, on_named_sources
from monitor.suggest.schedule import Setting, learn_schedule
from monitor.suggest.source import BASE_CHANNEL
from monitor.suggest.watch import Suggestion

MOST_FILES = 3000  # of the package, searched for what it imports
_CAP = re.compile(r"<|~=|(?<![>!])=")
_OF_UV = ("installer", "index_strategy")
_TEST_PARTS = ("test", "tests", "testing", "dev")


def suggest_for_project(
    project: ProjectPath, config: Path, wanted: Sequence[str], index: str | None, cache: Cache, now: datetime | None
) -> Suggestion:
    """Guess a watch, to be written to `config`. `wanted` are tracked in any case, on `index` if that is given."""
    clock, declared = now or datetime.now(UTC), read_declared(project)
    known = in_presets(declared.kind)
    if not project.parts and (parts := _useful_parts(declared, known)):
        declared = read_declared(project := project._replace(parts=parts))
    wanted = [_normal(declared, name) for name in wanted]
    if "defaults" in declared.channels:
        declared.channels = [name for name in declared.channels if name != "defaults"]
        declared.skip(shown(declared.file), "the channel defaults", "give its address in channels")
    declared.sources |= dict.fromkeys(wanted, index) if index else {}
    lines: dict[str, list[str]] = {}
    for line in declared.requirements:
        lines.setdefault(_normal(declared, name_in(line)), []).append(line)
    names = list(dict.fromkeys([*wanted, *lines, *_imported(declared, known)]))
    found: dict[str, Nightly] = {}
    named, unread = on_named_sources(declared, names, wanted, cache, clock.date())
    for nightly in named:
        found.setdefault(nightly.name, nightly._replace(keys=_keys_if_known(nightly, known)))
    for name in names:
        if name not in found and (nightly_of := known.get(name) or _under_own_name(declared, name, wanted)):
            found[name] = nightly_of
    found, notes = _chosen(declared, found, lines, wanted)
    if unread and not found:
        raise MonitorError(f"{unread[0]}; to go on without it, name what to track with --package")
    notes += (f"There may be more to track: {error}" for error in unread)
    if not found:
        raise UsageError(_nothing_to_track(declared, notes))

    relative = Path(os.path.relpath(project.path, config.absolute().parent)).as_posix()
    parts_typed = f"[{','.join(project.parts)}]" if project.parts else ""
    label = re.sub(r"[^\w.+-]+", "-", declared.name or declared.folder.name, flags=re.ASCII).strip("-.+")[:64]
    settings = [
        Setting("name", label or "project"),
        Setting("kind", declared.kind),
        Setting("project", relative + parts_typed, "every scan reads its requirements afresh"),
    ]
    if extra := [found[name].name for name in found if name not in lines]:
        settings.append(Setting("install", extra, "wanted, though the project's files do not list it"))
    reasons = {nightly.reason: None for nightly in found.values()}
    settings.append(Setting("track", list(dict.fromkeys(one.name for one in found.values())), "; ".join(reasons)))
    settings += _sources(declared, found)
    if held := next((declared.pinned_in[name] for name in found if name in declared.pinned_in), None):
        path = Path(os.path.relpath(held, config.absolute().parent.resolve())).as_posix()
        settings.append(Setting("pin_file", path, "it pins a night already; `pin` moves those lines"))
    settings += _from_listing(settings, config, list(found.values()), cache, clock, now is not None)
    if "pytest" in lines:
        settings.append(Setting("test", "python -m pytest -x", "`pin` runs it on each night before pinning that"))
    else:
        notes.append('test = "python -m pytest -x"  # for `pin` to run on each night; add "pytest" to install')
    return Suggestion(settings, [*notes, *(f"Not judged: {skipped}" for skipped in declared.skipped[:10])])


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
    package, modules = find_package(declared.folder, declared.names, ())
    root, counts = package and tree_of(package), Counter[str]()
    files = list(islice((root / modules[0]).rglob("*.py"), MOST_FILES)) if root else []
    for file in files:
        with suppress(OSError):
            counts.update({*re.findall(r"(?m)^(?:import|from) (\w+)", file.read_text("utf-8", "replace"))})
    required = set(map(name_in, declared.requirements))
    unlisted = [name for name in known if counts[name] and not {name, known[name].name} & {*required, *modules}]
    sources = {known[name].address for name in unlisted if 10 * counts[name] >= len(files)}
    return [name for name in unlisted if known[name].address in sources]


def _keys_if_known(nightly: Nightly, known: Mapping[str, Nightly]) -> Mapping[str, Any]:
    preset = known.get(nightly.name)
    keys = preset.keys if preset and is_alike(preset.address, nightly.address) else {}
    return {key: value for key, value in keys.items() if key not in (*_OF_UV, "variants")}


def _under_own_name(declared: ProjectFiles, name: str, wanted: Sequence[str]) -> Nightly | None:
    if declared.kind == "pip" and (release_of(name) or name in wanted):
        return Nightly(name, declared.index or PYPI, "as you asked" if name in wanted else "its name says nightly")
    return Nightly(name, BASE_CHANNEL, "as you asked") if name in wanted else None


def _chosen(
    declared: ProjectFiles, found: Mapping[str, Nightly], lines: Mapping[str, Sequence[str]], wanted: Sequence[str]
) -> tuple[dict[str, Nightly], list[str]]:
    """Leave out what the project caps, and what only lies beside the nightlies of a source that it has no use for."""
    caps = {
        name: cap
        for name in found
        if name not in wanted and name not in declared.pinned_in
        for cap in filter(_is_capped, lines.get(name, ()))
        if found[name].is_preset
    }
    free = {name: nightly for name, nightly in found.items() if name not in caps}
    used = {nightly.address for nightly in free.values() if not nightly.is_incidental}
    if declared.pinned_in.keys() & free.keys():  # `pin` will write that file, which names no preset's source
        used = {
            nightly.address for name, nightly in free.items() if name in declared.pinned_in or not nightly.is_preset
        }
    chosen = {name: one for name, one in free.items() if one.address in used or not used or name in wanted}
    notes = [f"Not tracked, since the project's own limit may shut the nightly out: {listing(caps.values(), 10)}"]
    others = [f"There are nightlies of {listing(sorted(free.keys() - chosen.keys()), 10)} too; --package adds one."]
    limits = [line for name in chosen.keys() - declared.pinned_in for line in filter(_is_capped, lines.get(name, ()))]
    limited = [f"A nightly that the project's own limit shuts out is an error: {listing(sorted(limits), 10)}"]
    return chosen, [*notes * bool(caps), *others * (len(free) > len(chosen)), *limited * bool(limits)]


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


def _sources(declared: ProjectFiles, found: Mapping[str, Nightly]) -> Iterator[Setting]:
    """Keep the files' own sources, and put the nightlies' before them."""
    nightlies = list(found.values())
    own = {nightly.name: nightly.address for nightly in nightlies if not nightly.is_page}
    sources = {name: address for name, address in declared.sources.items() if name not in found} | own
    if declared.kind == "conda":
        lacking = [nightly.address for nightly in nightlies if nightly.name not in declared.sources]
        channels = [
            *(name for name in lacking if name not in declared.channels),
            *(declared.channels or [BASE_CHANNEL]),
        ]
        first = channels[0]
        yield Setting("channels", list(dict.fromkeys(channels)), "in order of priority")
    else:
        pages = list(dict.fromkeys([*(one.address for one in nightlies if one.is_page), *declared.find_links]))
        options = {key: value for one in nightlies for key, value in one.keys.items() if key in _OF_UV}
        options |= declared.options
        default = PYPI if declared.index is None else declared.index
        # With uv, an index that is only for some packages must not become the main one.
        first = (
            default if options.get("installer") == "uv" else max(own.values(), key=[*own.values()].count, default="")
        )
        extras = [name for name in dict.fromkeys([*declared.extra_indexes, default]) if name and name != first]
        yield from [Setting("index", first)] if first else ()
        yield from [Setting("find_links", pages)] if pages else ()
        yield from [Setting("extra_indexes", extras, "for the other requirements")] if extras else ()
        yield from (Setting(key, value, "the sources are laid out for uv") for key, value in options.items())
        if all(release_of(nightly.name) for nightly in nightlies):
            yield Setting("pre", False, "these nightlies need no --pre, so other packages stay on releases")
    if sources := {name: address for name, address in sources.items() if address != first}:
        yield Setting("sources", sources, "the packages that have a source of their own")


def _from_listing(
    settings: Sequence[Setting], config: Path, found: Sequence[Nightly], cache: Cache, now: datetime, replay: bool
) -> list[Setting]:
    """Choose the cell to begin with, and learn the nightlies' pace; failing a listing, take the presets' word."""
    given = {key: value for key, value, _ in settings}
    preset: dict[str, Any] = {}
    for key in {key for one in found for key in one.keys if key not in _OF_UV} - given.keys():
        values = [one.keys[key] for one in found if key in one.keys]
        preset |= {key: max(values)} if key != "ready_by" or len(values) == len(found) else {}
    chosen = [
        Setting("platforms", [local_platform()], "this machine's; a night is pinned once all listed here are good")
    ]
    keys = expand(given | preset | {"platforms": [local_platform()]}, config.name)
    with suppress(MonitorError):
        built = watch_config(keys, folder=config.absolute().parent)
        [watch] = built.watch
        policy = policy_of(built, watch, now)
        with open_source(cache, watch, now, replay, Memory(), ReadingOptions()) as evidence:
            published = list_published(policy, evidence, Memory())
            matrix = find_matrix(policy, evidence, published, Memory())
        pythons = sorted({cell.python for cell in matrix.cells if cell not in matrix.retired}, key=python_order)
        if pythons and watch.kind == "pip":
            is_pure = not any(build.fit.pythons for builds in published.everything.values() for build in builds)
            fits = local_python() in pythons or (is_pure and python_order(local_python()) > python_order(pythons[0]))
            admitted = policy.project and policy.project.pythons
            python = local_python() if fits and (not admitted or local_python() in admitted) else pythons[0]
            chosen.append(Setting("pythons", [python], "add the others that you support"))
        learned = learn_schedule(policy, published, matrix) if published.complete else ()
        chosen += (setting for setting in learned if setting.key not in preset and setting.key != "retired")
    return [*chosen, *(Setting(key, value, "as in its preset") for key, value in sorted(preset.items()))]
