"""Finding the command that mends an environment: the search, and the words for its outcome."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import cast

from checks.advice.repair import Candidate, RepairSearch, Swap, unmet_requirements
from checks.advice.smallest_change import around
from checks.context.install import InstallContext
from checks.model.evidence import BadFile, Unknown
from checks.model.finding import Finding, Level, errors_among
from checks.model.wording import count, listing
from monitor.errors import MonitorError
from monitor.inspection.candidates import LABEL, CandidateJudge, out_of_reach
from monitor.inspection.damage import rivals_of
from monitor.inspection.environment_evidence import EnvironmentEvidence
from monitor.inspection.installers import library_path_command
from monitor.inspection.outcome import Repair
from monitor.inspection.release_index import OwnersIndex, open_index


def find_repair(context: InstallContext, findings: Sequence[Finding], addresses: Mapping[str, Sequence[str]]) -> Repair:
    """Search for the fewest changes that rid an environment of the errors that `context` gave.

    `addresses` holds the indexes for a `wheel`, and the channels for a `conda` package.
    """
    evidence = cast(EnvironmentEvidence, context.evidence)
    installation, examiner, errors = evidence.installation, evidence.examiner, errors_among(findings)
    kinds = {package.build.name: package.binary.kind for package in installation.packages}
    involved = (name for error in errors for name in (error.package, *(cause.provider for cause in error.causes)))
    wanted = dict.fromkeys(kinds[name] for name in involved if name in kinds)
    start = Candidate(context.install, installation.environment.search.library_path, errors=tuple(errors))
    examiner.progress(LABEL, 0, None)
    try:
        with ExitStack() as stack:
            opened = (open_index(installation, kind, addresses[kind], examiner) for kind in wanted or ["wheel"])
            indexes = list(map(stack.enter_context, opened))
            judge = CandidateJudge(context, findings, indexes[0])
            search = RepairSearch(start, indexes, judge, rivals_of(installation.environment.damage))
            if found := search.run():
                return _worded(start, found, judge.passed.get(found.changes))
    except (Unknown, BadFile, MonitorError) as error:
        return Repair(f"No repair was found, because the index could not be read: {error}")
    finally:
        examiner.progress(LABEL, 1, 1)
    if search.limit:
        return Repair(f"No repair was found. The search stopped after {search.limit}.")
    tried = f"{count(search.trials, 'candidate')} had an error too" if search.trials else "No other release fits"
    return Repair(f"No repair was found. {tried}.")


def _worded(start: Candidate, found: Candidate, passed: InstallContext | None) -> Repair:
    """`passed` is what the candidate was judged in, unless it leaves an error."""
    index, install = cast(OwnersIndex, found.index), found.install
    by_verb: dict[str, list[str]] = {}
    for verb, what in (_step(index, change) for change in found.changes):
        by_verb.setdefault(verb, []).append(what)
    commands, steps = [], [f"{verb} {listing(what, 4)}" for verb, what in by_verb.items()]
    if changed := [change.name for change in found.changes]:
        reached = set(changed).union(*map(install.closure, changed))
        commands.append(index.command(found.changes, alone=any(unmet_requirements(install, name) for name in reached)))
    if dropped := [folder for folder in start.library_path if folder not in found.library_path]:
        commands.append(library_path_command(found.library_path))
        steps.append(f"takes {listing(dropped)} out of LD_LIBRARY_PATH")
    sentences = [f"This {'; it '.join(steps)}.", *(out_of_reach(passed) if passed else ())]
    if found.by_name:
        sentences.append(f"Only its name ties {listing(found.by_name)} to the missing module: check the project.")
    smoke = passed.smoke if passed and Level.SMOKE in passed.levels else None
    if smoke is None:
        sentences.append("Checked on paper; --smoke also imports the result.")
    else:
        sentences.append(f"Checked on paper only: {smoke.skipped}." if smoke.skipped else "A real import passed.")
    left = tuple(error.key for error in found.errors)
    return Repair(" ".join(sentences), " && ".join(commands), found.changes, left, bool(smoke and not smoke.skipped))


def _step(index: OwnersIndex, change: Swap) -> tuple[str, str]:
    name, old, new = change
    if old is None or new is None:
        return ("adds", str(new)) if new else ("removes", name)
    newer, _, older = around(index, old, [new])
    if newer or older:
        return "upgrades" if newer else "downgrades", f"{name} from {old.version} to {new.version}"
    is_same = new.version == old.version and new.variant == old.variant
    return ("reinstalls", name) if is_same else ("replaces", f"{name} with its {new.variant or 'default'} build")
