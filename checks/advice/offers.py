"""Advice from a watch's listings, with no history: the installs to choose from, and why a newer one is not chosen."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace
from datetime import date, timedelta
from functools import cache, partial
from itertools import islice

from checks.advice.answers import Advice, Machine, NothingFits
from checks.advice.choice import advise, judge_offer, predates_gpu
from checks.advice.recommendation import depth, lacking_gpus
from checks.engine.cell import judge_cell
from checks.engine.last_good import earlier_installs, offer_of
from checks.engine.proofs import CellChecker
from checks.matrix.cells import possible_cells
from checks.matrix.context import WatchContext
from checks.matrix.nights import newest_night
from checks.model.build import Build
from checks.model.cell import DEFAULT, Cell, is_glob, matches_any
from checks.model.finding import Level, errors_among
from checks.model.report import Offer
from checks.model.wording import count, listing

NIGHTS_IN_TURN = 3

_QUICK = frozenset([Level.METADATA])


def search(context: WatchContext, machine: Machine, max_age: int | None) -> Advice | NothingFits:
    """Find the newest listed build that works on a machine. Raises Unknown."""
    today = context.policy.today
    answer = _search_since(context, machine, date.min if max_age is None else today - timedelta(days=max_age))
    if isinstance(answer, Advice) or max_age is None:
        return answer
    older = _search_since(context, machine, date.min)
    if isinstance(older, NothingFits) or older.offer.night is None:
        return answer if answer.obstacle == "driver" else older
    age = count((today - older.offer.night).days, "day")
    why = f"The newest build that fits is {older.offer.cell.variant} of {older.offer.night}, which is {age} old"
    newer = f" {answer.why}" if answer.obstacle == "driver" else ""
    return NothingFits("age", f"{why}; --max-age allows {max_age}.{newer}")


def _search_since(context: WatchContext, machine: Machine, oldest: date) -> Advice | NothingFits:
    """Search the variants that are being built, and only then those that have stopped and are still listed."""
    answer = _search_cells(context, machine, oldest)
    if isinstance(answer, NothingFits) and (stopped := _stopped_variants(context)):
        policy = replace(context.policy, variants=(*context.policy.variants, *stopped))
        answer = _search_cells(WatchContext.gather(policy, context.evidence, context.memory), machine, oldest)
        if isinstance(answer, Advice):
            return replace(answer, why=f"{answer.why} {answer.offer.cell.variant} is no longer built.")
    own = (Cell(variant, machine.platform, machine.python).name for variant in context.published.by_variant)
    left = [name for name in own if matches_any(name, context.policy.retired)]
    if isinstance(answer, NothingFits) and left:
        return replace(answer, why=f"{answer.why} The watch's `retired` leaves out {listing(left)}.")
    return answer


def _stopped_variants(context: WatchContext) -> list[str]:
    labels = {build.variant for builds in context.published.everything.values() for build in builds if build.variant}
    globs = list(filter(is_glob, context.policy.variants))
    live = {cell.variant for cell in context.judged}
    return sorted(label for label in labels - live if matches_any(label, globs))


def _search_cells(context: WatchContext, machine: Machine, oldest: date) -> Advice | NothingFits:
    cells = cells_for(context, machine.platform, machine.python)
    context = replace(context, matrix=replace(context.matrix, cells=cells, retired=frozenset()))
    offers, why_no_offer = partial(_offers, context, machine, oldest), partial(_why_no_offer, context, oldest)
    answer = advise(machine, cells, offers, partial(_latest_possible, context), why_no_offer)
    if isinstance(answer, Advice):
        reasons = _held_back(context, machine, answer.offer, _levels(context, machine, answer.offer.cell))
        return replace(answer, why=f"{answer.why} {depth(answer.offer)}", held_back=tuple(reasons))
    plain = _search_cells(context, replace(machine, gpu=None, driver=None), oldest) if answer.is_for_cpus else None
    if isinstance(plain, Advice):
        return replace(plain, why=f"{plain.why} It holds no GPU code, so it will not use {machine.gpu}.")
    if answer.obstacle == "platform" and list(context.published.by_variant) == [DEFAULT]:
        own = Cell(DEFAULT, machine.platform, machine.python)
        files = context.variant_files(own)
        lacking = (name for name in files.tracked if not files.fitting(name, own))
        if reason := next(filter(None, (_why_no_file(context, own, name) for name in lacking)), None):
            return replace(answer, why=f"Nothing is built for {machine}: {reason}.")
    return answer


def cells_for(context: WatchContext, platform: str, python: str) -> list[Cell]:
    """List the watch's cells, and the machine's own wherever files for it are listed, however old. Raises Unknown."""
    for glob, read_error in context.unread.items():
        if Cell.parse(glob).platform in ("*", platform):
            raise read_error
    variants = dict.fromkeys(cell.variant for cell in context.judged) or context.published.by_variant
    own = possible_cells((variant, platform, python) for variant in variants)
    extra = (cell for cell in own if cell not in context.judged and not matches_any(cell.name, context.policy.retired))
    return [*context.judged, *(cell for cell in extra if _has_files(context, cell))]


def _has_files(context: WatchContext, cell: Cell) -> bool:
    files = context.variant_files(cell)
    return bool(files.tracked) and all(files.fitting(name, cell) for name in files.tracked)


def _levels(context: WatchContext, machine: Machine, cell: Cell) -> frozenset[Level]:
    """Name the levels to check at. A driver needs the binaries read where only they tell which CUDA they are for."""
    levels = context.levels_of(cell)
    if machine.driver and Level.LIBRARIES not in levels and cell.variant == DEFAULT:
        newest = next(_working(context, cell, _QUICK, date.min, date.max), None)
        return levels if newest is None or newest.cuda else levels | {Level.IMPORTS, Level.LIBRARIES}
    return levels


def _working(context: WatchContext, cell: Cell, levels: frozenset[Level], first: date, last: date) -> Iterator[Offer]:
    installs = earlier_installs(CellChecker(context, cell, levels), nights=(first, last))
    return (offer_of(context, checked) for checked in installs if checked.is_good)


def _offers(context: WatchContext, machine: Machine, oldest: date, cell: Cell) -> Iterator[Offer]:
    """Yield the newest working installs; then the last one before the machine's GPU or driver was left behind.

    Each night looked at may cost a gigabyte, and support that is dropped seldom comes back, so that search bisects.
    """
    files, levels, last = context.variant_files(cell), _levels(context, machine, cell), date.max
    built = {build.night for build in files.fitting(files.tracked[0], cell)}

    @cache
    def up_to(night: date, levels: frozenset[Level]) -> Offer | None:
        return next(_working(context, cell, levels, oldest, night), None)

    def last_fit(asking: Machine, refused: Offer, levels: frozenset[Level]) -> date | None:
        def fails_alike(offer: Offer | None) -> bool:
            """A build from before the GPU's time fails too, but then the ones that fit are later."""
            if offer is None or isinstance(judge_offer(asking, offer), Advice):
                return False
            return predates_gpu(offer, asking.gpu) == predates_gpu(refused, asking.gpu)

        nights = sorted(night for night in built if night and refused.night and oldest <= night < refused.night)
        if not (nights and fails_alike(refused)):
            return None
        dropped = bisect_left(nights, True, key=lambda night: fails_alike(up_to(night, levels)))
        return nights[dropped - 1] if dropped else None

    # Requirements alone show that a build's CUDA is too new for the driver, so such builds are never downloaded.
    by_driver = replace(machine, gpu=None)
    newest = up_to(last, _QUICK) if machine.driver and cell.variant == DEFAULT else None
    if newest and (night := last_fit(by_driver, newest, _QUICK)):
        last = night
        yield newest
    newest = None
    for newest in islice(_working(context, cell, levels, oldest, last), NIGHTS_IN_TURN):
        yield newest
    # The second search tells whether a newer driver would help.
    for asking in dict.fromkeys([machine, replace(machine, driver=None)]):
        if newest and (night := last_fit(asking, newest, levels)):
            yield from filter(None, [up_to(night, levels)])


def _latest_possible(context: WatchContext, cell: Cell) -> date | None:
    """Return a night that no offer of the cell can be later than."""
    files = context.variant_files(cell)
    return min(filter(None, (newest_night(files.fitting(name, cell)) for name in files.tracked)), default=None)


def _why_no_offer(context: WatchContext, oldest: date, cell: Cell) -> NothingFits:
    """Judge the cell as a scan would, for the errors that its newest build has."""
    if (_latest_possible(context, cell) or date.max) < oldest:
        return NothingFits("broken", f"{cell.variant} has no build since {oldest}", cells=(cell.name,))
    judgement = judge_cell(context, cell, context.levels_of(cell))
    if judgement.read_error:
        raise judgement.read_error
    return NothingFits.broken(cell, tuple(errors_among(judgement.findings)))


def _held_back(context: WatchContext, machine: Machine, offer: Offer, levels: frozenset[Level]) -> Iterator[str]:
    """Yield sentences on the first tracked package that has a newer build, judged at `levels`."""
    cell, files = offer.cell, context.variant_files(offer.cell)
    for name, version in offer.install.items():
        listed = files.files(name)
        chosen = next((build for build in listed if build.version == version), None)
        newest = max(listed, key=files.recency, default=None)
        if chosen and newest and newest.release > chosen.release:
            best = next(iter(files.fitting(name, cell)), chosen)
            if best.release < newest.release:
                yield f"{_why_no_file(context, cell, name)}."
            if best.release > chosen.release:
                yield from _refusals(context, machine, offer, best, levels)
            return


def _why_no_file(context: WatchContext, cell: Cell, name: str) -> str | None:
    """Say why the installer passes over a package's newest build, by the file that comes nearest to the cell."""
    files = context.variant_files(cell)

    def nearness(build: Build) -> tuple[object, ...]:
        return build.release, cell.platform in build.fit.platforms, cell.python in build.fit.pythons

    if (nearest := max(files.files(name), key=nearness, default=None)) is None:
        return None
    return f"{nearest.file} {context.evidence.passed_over(cell, nearest) or 'does not suit this machine'}"


def _refusals(
    context: WatchContext, machine: Machine, offer: Offer, best: Build, levels: frozenset[Level]
) -> Iterator[str]:
    cell = offer.cell
    for tried in dict.fromkeys([_QUICK, levels]):  # the first may spare a large download
        checked = next(earlier_installs(CellChecker(context, cell, tried), nights=(date.min, date.max)), None)
        if checked is None or checked.install.builds.get(best.name, best).release < best.release:
            break
        newer = offer_of(context, checked)
        if checked.errors:
            yield from (f"Error {error.check}: {error.summary.rstrip('.')}." for error in checked.errors[:2])
            yield from filter(None, [lacking_gpus(offer, newer)])
            return
        refusal = judge_offer(machine, newer)
        if isinstance(refusal, NothingFits) and (tried == levels or refusal.obstacle == "driver"):
            yield f"{refusal.why}."
            return
    else:
        return
    for parent, wanted in checked.install.dependents(best.name) if checked else ():
        if not wanted.matches(best):
            yield f"{parent} requires {wanted}, which rules out {best}."
            return
    errors = errors_among(judge_cell(context, cell, _QUICK).findings)
    yield f"{errors[0].summary.rstrip('.')}." if errors else f"{best} cannot be installed with the others."
