"""The short cut that answers most cells: every requirement gets its own best file, and no two disagree."""

from contextlib import suppress

from checks.matrix.satisfiability import MAX_DEPTH
from checks.model.build import Build, Install
from checks.model.evidence import BadFile, Pins, Unknown
from monitor.sources.pip.finder import Finder
from monitor.sources.pip.lookahead import Lookahead
from monitor.sources.pip.requirements import PipRequirement

MAX_PACKAGES = 2000


def walk(finder: Finder, pins: Pins, lookahead: Lookahead | None = None) -> Install | None:
    """Find the install, or None if only a resolver can tell. With `lookahead`, best means best that is viable.

    Each level's requests are all started before any is awaited.
    """
    builds: dict[str, Build] = {}
    chosen: dict[tuple[Build, frozenset[str]], None] = {}
    level, seen = list(finder.roots), set(finder.roots)
    names = {root.name for root in level}
    certain = True  # once it is not, the walk goes on for the sake of the requests that it starts
    for _ in range(MAX_DEPTH):
        for requirement in level:
            finder.read_ahead(requirement.name)
        best = [(wanted, build) for wanted in level if (build := _best(finder, wanted, pins, lookahead))]
        certain &= len(best) == len(level)
        level = []
        for requirement, build in best:
            needs = None
            with suppress(BadFile):
                if builds.setdefault(build.name, build) is build:
                    needs = finder.needs(build, requirement.extras)
            certain &= needs is not None
            chosen[build, requirement.extras] = None
            level += [need for need in needs or () if need not in seen]
            seen.update(needs or ())
            names.update(need.name for need in needs or ())
            if len(names) > MAX_PACKAGES:
                raise Unknown(finder.cell.name, f"the install has more than the limit of {MAX_PACKAGES:,} packages")
        if not level:
            return finder.install(chosen) if certain else None
    raise Unknown(finder.cell.name, f"requirements nest deeper than the limit of {MAX_DEPTH}")


def _best(finder: Finder, requirement: PipRequirement, pins: Pins, lookahead: Lookahead | None) -> Build | None:
    choices = finder.choices([requirement], pins.get(requirement.name))
    if lookahead is None:
        finder.fetch_ahead(choices[:1])
        return choices[0] if choices else None
    try:
        return next(lookahead.viable(choices, requirement.extras), None)
    except BadFile:
        return None
