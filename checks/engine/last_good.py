"""Looking back for installs that work: a cell's last good build."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from typing import Any

from checks.context.toolkit import cuda_of
from checks.engine.install import CheckedInstall
from checks.engine.proofs import CellChecker, identity
from checks.matrix.as_of import tracked_only
from checks.matrix.context import WatchContext
from checks.model.build import Build
from checks.model.cell import Cell
from checks.model.evidence import BadFile, Unknown, Waiting
from checks.model.finding import Level
from checks.model.memory import pin_of
from checks.model.report import Offer

TRIES = 60
DEEP_TRIES = 10  # of installs whose files are read, which may be a gigabyte each


def offer_of(watch: WatchContext, checked: CheckedInstall) -> Offer:
    cell, passed = checked.resolution.cell, {*checked.checked, *checked.standing}
    targets, nccl, cuda = checked.libraries or (None, None, ())
    gpus, ptx = targets if targets is not None else (None, ())
    return Offer(
        cell,
        checked.night,
        {build.name: build.version for build in checked.tracked},
        watch.evidence.command(cell, checked.tracked),
        max(cuda_of(cell, checked.install, [build.name for build in checked.tracked]), cuda, key=len),
        gpus,
        ptx,
        nccl=nccl,
        resolution=checked.resolution,
        checked=Level.in_order(passed),
        not_run=tuple(skip for skip in checked.skipped if skip.level not in passed),
        identity=checked.identity,
        despite=tuple(dict.fromkeys(error.key for error in checked.errors)),
    )


def earlier_installs(
    checker: CellChecker,
    judged: CheckedInstall | None = None,
    *,
    state: Mapping[str, Any] | None = None,
    nights: tuple[date, date] | None = None,
    recommended: Offer | None = None,
) -> Iterator[CheckedInstall]:
    """Check installs of the own source's builds for this variant, newest first. Raises Unknown.

    `judged` is an install whose checks have been run already. `nights` gives the first and last to look at.
    Behind an install that waits for a level, only builds that earlier scans met are checked, and none older than the
    one that they `recommended`, since each would be queued too. If none of those has passed, it raises Waiting.
    """
    watch, cell = checker.watch, checker.cell
    variant_files, (first, last) = watch.variant_files(cell), nights or (date.min, date.max)
    last = min(last, ceiling_of(watch))
    allowed = {}
    for name in variant_files.tracked:
        listed, hiding = variant_files.fitting(name, cell), watch.strays(cell, name)
        allowed[name] = [build for build in listed if first <= (build.night or last) <= last and build not in hiding]
    deep_tries = TRIES if nights else _deep_tries(watch)
    has_waited = False
    for _ in range(TRIES):
        try:
            install = watch.evidence.resolve(cell, allowed)
        except BadFile as fault:
            if not (culprit := _leading_to(watch, cell, fault.build, allowed)):
                break
            allowed[culprit.name].remove(culprit)
            continue
        if not (install and deep_tries and (tracked := install.pick(allowed))):
            break
        if hidden := _hidden_by_a_twin(watch, cell, tracked):
            allowed[hidden.name].remove(hidden)
            continue
        if judged and judged.install.builds == install.builds:
            checked = judged
        elif has_waited and not checker.has_met(tracked):
            break
        else:
            checked = checker.weigh(checker.run_checks(install, state or {}))
        if checked.read_error:
            raise checked.read_error
        deep_tries -= len(checked.checked) > 1
        yield checked
        # A smoke test that waits may yet disprove an error.
        if checked.waiting and checked is not judged if checked.errors else checked.unproved:
            has_waited = True
            if recommended and recommended.identity == checked.identity:
                break
        bringers = (checked.bringer(error.package) for error in checked.errors if error.package)
        for blamed in list(filter(None, bringers)) or checked.tracked[:1]:
            older = (build for build in allowed[blamed.name] if build.release <= blamed.release)
            allowed[blamed.name] = [build for build in older if build.file != blamed.file]
    if has_waited:
        raise Waiting


def ceiling_of(watch: WatchContext) -> date:
    """Give the last night that may be recommended: a project's tests may have failed on later ones."""
    pin = pin_of(watch.memory, watch.policy.has_test)
    return (pin and pin.ceiling) or date.max


def _hidden_by_a_twin(watch: WatchContext, cell: Cell, tracked: Sequence[Build]) -> Build | None:
    """Find a file that a pin of its version does not get. pip can pin neither tags nor the lack of a local label."""
    for build in tracked if watch.policy.kind == "pip" else ():
        candidates = watch.evidence.candidates(cell, build.name)
        twins = [twin for twin in candidates if build.version in (twin.version, twin.public_version)]
        if len(twins) > 1 and twins[0].file != build.file:
            pinned = watch.resolvable(cell, {**{other.name: [other] for other in tracked}, build.name: twins})
            if not pinned or pinned.builds[build.name].file != build.file:
                return build
    return None


def still_stands(watch: WatchContext, cell: Cell, offer: Offer, judged: Sequence[CheckedInstall]) -> bool:
    """Whether an earlier scan's offer is listed as it was, and has no new error, as far as this scan can tell."""
    files = [file for file in (offer.resolution.files if offer.resolution else ()) if file.name in offer.install]
    for checked in judged:
        is_new = any(error.key not in offer.despite for error in checked.errors)
        if is_new and {build.file for build in checked.tracked} == {file.file for file in files}:
            return False
    if (offer.night or date.min) > ceiling_of(watch):
        return False
    try:
        variant_files = watch.variant_files(cell)
        if cell.platform in variant_files.unread:
            return True
        listed = {build.file for name in variant_files.tracked for build in variant_files.fitting(name, cell)}
        return all(file.file in listed for file in files) and offer.identity in (None, identity(watch, cell, files))
    except Unknown:
        return True


def _leading_to(watch: WatchContext, cell: Cell, bad: Build, allowed: Mapping[str, Sequence[Build]]) -> Build | None:
    """Pick the tracked file that stops the installer, or the newest one that asks for the file which does."""
    if bad.name in allowed:
        return bad if bad in allowed[bad.name] else None
    newest = [builds[0] for builds in allowed.values() if builds]
    requires = tracked_only(watch.evidence, cell, newest).requires
    asking = (build for build in newest if any(need.name == bad.name for need in requires.get(build.name, ())))
    return next(asking, newest[0] if newest else None)


def _deep_tries(watch: WatchContext) -> int:
    """Nights that passed while a fault was known were read at the time, so they cost nothing now."""
    today = watch.policy.today
    starts = (finding.since or today for finding in watch.memory.open_findings if finding.level is not Level.METADATA)
    return DEEP_TRIES + max(0, (today - min(starts, default=today)).days)
