"""What a cell's installs have passed and failed, so that a level which does not run again changes neither."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import date, timedelta
from functools import partial
from typing import Any, NamedTuple

from checks.context.install import InstallContext
from checks.engine.install import CheckedInstall, check_install
from checks.engine.registry import OF_DEFECT
from checks.matrix.context import WatchContext
from checks.model.build import Build, Install, ResolvedFile
from checks.model.cell import Cell
from checks.model.evidence import Defect
from checks.model.finding import Finding, Level, Severity
from checks.model.memory import Memory, Saved
from checks.model.plain import digest_of

KEPT_FOR = timedelta(days=14)  # after its night, unless scans still meet the install
_OF_DAMAGE = {OF_DEFECT[Defect.MALFORMED], OF_DEFECT[Defect.WRONG_HASH]}
_CHECK_AGAIN = "Check it at that level again, for the details."


class KeptFinding(NamedTuple):
    """A finding without its words, which history holds once for all cells."""

    check: str
    package: str | None
    level: Level
    severity: Severity
    breaks: bool


class BuildRecord(NamedTuple):
    """What the levels beyond `metadata` made of one build in one cell."""

    night: date | None
    files: str  # a hash of the whole install
    finished: tuple[Level, ...] = ()
    added: tuple[Level, ...] = ()  # those of them that a flag asked for
    found: tuple[KeptFinding, ...] = ()
    smoke_failed: bool = False


PROOFS = Saved("proofs", BuildRecord)  # by cell and `identity`
EVER_RAN = Saved("ran", list[Level])  # by cell


def identity(watch: WatchContext, cell: Cell, tracked: Iterable[Build | ResolvedFile]) -> str:
    """Hash the tracked files' names, with the bytes of all that a pin of them could get."""
    variant_files, by_version = watch.variant_files(cell), watch.policy.kind == "pip"
    parts: list[object] = []
    for own in sorted(tracked, key=lambda own: own.name):
        listed = variant_files.fitting(own.name, cell) if own.name in variant_files.tracked else ()
        same = (build for build in listed if (build.version == own.version if by_version else build.file == own.file))
        parts += [own.file, sorted({(build.file, _fingerprint(watch, build)) for build in same})]
    return digest_of(parts, 16)


def _fingerprint(watch: WatchContext, build: Build) -> str:
    if build.digest:
        return build.digest
    probe = watch.evidence.probe(build)
    return f"{probe.size} {probe.etag or probe.modified_at}"


class CellChecker:
    """Checks one cell's installs during one scan, and weighs each with what is already proved of it.

    `siblings` were checked for other Pythons of its variant and platform.
    """

    def __init__(
        self, watch: WatchContext, cell: Cell, levels: frozenset[Level], siblings: Sequence[CheckedInstall] = ()
    ) -> None:
        self.watch, self.cell, self.levels, self._siblings = watch, cell, levels, siblings
        self._sampled = watch.policy.sampled
        self.ever_ran = set(EVER_RAN.get(watch.memory, cell.name) or ()) & (levels | self._sampled)
        self.met: dict[str, BuildRecord] = {}

    def has_met(self, tracked: Sequence[Build]) -> bool:
        """Whether an earlier scan or another Python has checked this build, or begun to."""
        key = self._key(identity(self.watch, self.cell, tracked))
        return bool(PROOFS.get(self.watch.memory, key) or self._twins(tracked))

    def run_checks(self, install: Install, state: Mapping[str, Any], *, until_error: bool = True) -> CheckedInstall:
        watch, cell = self.watch, self.cell
        tracked = tuple(install.pick(watch.variant_files(cell).tracked))
        previous = partial(watch.before, cell=cell)

        def previous_install() -> Install | None:
            pins = {build.name: [previous(build) or build] for build in tracked}
            return watch.evidence.resolve(cell, pins) if any(map(previous, tracked)) else None

        context = InstallContext(cell, install, tracked, watch.policy, watch.evidence, self.levels, previous)
        context.memory, context.state, context.previous_install = watch.memory, state, previous_install
        return check_install(context, until_error=until_error)

    def weigh(self, checked: CheckedInstall) -> CheckedInstall:
        """Add what earlier scans proved of an install, and work out which levels it has yet to pass."""
        checked.identity = identity(self.watch, self.cell, checked.tracked)
        key = self._key(checked.identity)
        earlier = PROOFS.get(self.watch.memory, key)
        # A file that a level found damaged is that level's result. One that is not served is asked for anew.
        damaged = {error.level for error in checked.errors if error.check in _OF_DAMAGE} - {Level.METADATA}
        if checked.obstacle and not damaged:
            self.met |= {key: earlier} if earlier else {}
            return checked
        files = digest_of(sorted((build.file, build.digest) for build in checked.install.builds.values()), 16)
        finished = (set(checked.checked) - checked.waiting - {Level.METADATA}) | damaged
        added = finished & self.watch.policy.added
        if earlier:
            same = earlier if earlier.files == files else BuildRecord(None, files)
            asked = set(Level) if self.watch.policy.is_quick else {*self.levels, *same.added}
            checked.standing = asked.intersection(same.finished) - finished
            checked.smoke_failed |= earlier.smoke_failed and Level.SMOKE in asked - finished
            added.update(same.added)
            self._restore(checked, earlier.found, is_same=same is earlier)
        self.ever_ran |= finished
        passed = finished | checked.standing
        checked.unproved = (checked.waiting | (self.levels & self.ever_ran) | self._in_doubt(checked)) - passed
        deep = (finding for finding in checked.findings if finding.level is not Level.METADATA)
        found = dict.fromkeys(KeptFinding(f.check, f.package, f.level, f.severity, f.breaks) for f in deep)
        if earlier or len(self.levels) > 1:
            proof = checked.night, files, Level.in_order(passed), Level.in_order(added), tuple(found)
            self.met[key] = BuildRecord(*proof, checked.smoke_failed)
        return checked

    def _key(self, identity: str) -> str:
        return f"{self.cell.name} {identity}"

    def _restore(self, checked: CheckedInstall, earlier: Iterable[KeptFinding], is_same: bool) -> None:
        """Bring back the findings of levels that stand, and each error that no check has run to end.

        A smoke test that does not run again keeps its last word on the findings of other levels.
        """
        present = {finding.key: finding for finding in checked.findings}
        smoke_stands = Level.SMOKE not in checked.checked and (checked.smoke_failed or Level.SMOKE in checked.standing)
        for found in earlier:
            if now := present.get((found.check, found.package)):
                if smoke_stands and (now.severity, now.breaks) != (found.severity, found.breaks):
                    checked.findings[checked.findings.index(now)] = self._in_words(found, checked)
                continue
            left_out = is_same and found.level in self._sampled - self.levels
            not_ended = found.severity is Severity.ERROR and (found.check in checked.unfinished or left_out)
            if found.level in checked.standing or not_ended:
                checked.findings.append(self._in_words(found, checked))
                checked.downloads &= found.check not in _OF_DAMAGE

    def _in_words(self, found: KeptFinding, checked: CheckedInstall) -> Finding:
        summary = f"{checked.tracked[0]} had this fault when it was last checked at the level {found.level}"
        own = Finding(found.check, found.severity, found.package, summary, fix=_CHECK_AGAIN)
        for finding in self.watch.open_findings_of(self.cell):
            if finding.key == own.key:
                own = replace(finding, cells=(), parts=(), workaround=None, workaround_cell=None, unchecked_since=None)
        return replace(own, severity=found.severity, breaks=found.breaks, level=found.level)

    def _twins(self, tracked: Sequence[Build]) -> list[CheckedInstall]:
        return [other for other in self._siblings if other.has_versions_of(tracked)]

    def _in_doubt(self, checked: CheckedInstall) -> set[Level]:
        """Name the levels that the same build has failed for another Python, or has yet to pass in the sample."""
        levels: set[Level] = set()
        for twin in self._twins(checked.tracked):
            levels |= (twin.waiting if twin.errors else twin.unproved) & (self._sampled - self.levels)
            levels |= (self.levels & twin.failed) - {Level.METADATA}
        return levels


def with_proofs(memory: Memory, today: date, cells: Mapping[str, CellChecker | None]) -> Memory:
    """Store what a scan proved. A cell that it could not judge is given as None, and keeps all that it had."""

    def is_kept(key: str, proof: BuildRecord) -> bool:
        cell = key.partition(" ")[0]
        return cell in cells and (cells[cell] is None or today - (proof.night or date.min) <= KEPT_FOR)

    proofs = {key: proof for key, proof in PROOFS.entries(memory).items() if is_kept(key, proof)}
    ran = {cell: levels for cell, levels in EVER_RAN.entries(memory).items() if cell in cells}
    for cell, judged in cells.items():
        if judged:
            proofs |= judged.met
            ran[cell] = list(Level.in_order(judged.ever_ran))
    return EVER_RAN.replaced(PROOFS.replaced(memory, proofs), {cell: levels for cell, levels in ran.items() if levels})
