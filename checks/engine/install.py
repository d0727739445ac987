"""All the checks of one install, whether a cell gets it tonight or it is tried as a fallback."""

from dataclasses import dataclass, replace
from datetime import date
from typing import TYPE_CHECKING, Any

from checks.matrix.context import WatchContext
from checks.model.build import Build, Install
from checks.model.cell import Cell
from checks.model.evidence import BadFile, Unknown, Waiting
from checks.model.finding import Finding, Severity
from checks.model.report import Offer, Reading
from checks.rules.integrity import bad_file, shadowed_names, source_builds
from checks.rules.nvidia import cuda_of, foreign_libraries

if TYPE_CHECKING:
    from checks.rules.judge import BinaryJudgement


@dataclass(frozen=True)
class CheckedInstall:
    install: Install
    tracked: tuple[Build, ...]
    findings: tuple[Finding, ...] = ()
    downloads: bool = True  # every chosen file can be fetched intact
    reading: Reading = "off"
    binaries: "BinaryJudgement | None" = None
    read_error: Unknown | None = None  # why the binaries could not be read

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity is Severity.ERROR]

    @property
    def night(self) -> date | None:
        """That of the oldest tracked file."""
        return min((build.night for build in self.tracked if build.night), default=None)

    def offer(self, context: WatchContext, cell: Cell) -> Offer:
        versions = {build.name: build.version for build in self.tracked}
        cuda = cuda_of(cell, self.install, list(versions))
        offer = Offer(cell, self.night, versions, context.evidence.command(cell, self.tracked), cuda)
        if facts := self.binaries:
            return replace(offer, cuda=max(cuda, facts.cuda, key=len), gpus=facts.gpus, ptx=facts.ptx, nccl=facts.nccl)
        return offer


def check_install(
    context: WatchContext, cell: Cell, install: Install, *, deep: bool = True, cover: Any = None, look_back: bool = True
) -> CheckedInstall:
    """Raises Unknown. Without `deep`, only whether the files can be fetched is checked."""
    evidence, names = context.evidence, context.variant_files(cell).tracked
    tracked = tuple(install.builds[name] for name in names if name in install.builds)
    faults = list(evidence.fetchable(install, names))
    waiting = False
    for build in tracked if not faults else ():
        try:
            evidence.verify(build)
        except BadFile as fault:
            faults.append(fault)
        except Waiting:
            waiting = True
    findings = [*map(bad_file, faults), *shadowed_names(context, cell, install)]
    if deep:
        flaws = (evidence.flaw(cell, build) for build in tracked if build.origin.own)
        findings += (
            *map(bad_file, filter(None, flaws)),
            *foreign_libraries(cell, install, names),
            *source_builds(install, names),
        )
    checked = CheckedInstall(install, tracked, tuple(findings), not faults, "waiting" if waiting else "off")
    return (
        _with_binaries(context, cell, checked, cover, look_back)
        if deep and not faults and cell in context.inspected
        else checked
    )


def _with_binaries(
    context: WatchContext, cell: Cell, checked: CheckedInstall, cover: Any, look_back: bool
) -> CheckedInstall:
    from checks.rules.judge import judge_binaries

    variant_files, install = context.variant_files(cell), checked.install
    try:
        judged = judge_binaries(
            cell,
            install,
            [build.name for build in checked.tracked],
            context.evidence,
            glibc=context.policy.glibc,
            required_gpus=context.policy.required_gpus(cell),
            cover=cover,
            previous=lambda name: variant_files.before(install.builds[name], cell) if look_back else None,
        )
    except Waiting:
        return replace(checked, reading="waiting")
    except Unknown as read_error:
        return replace(checked, reading="waiting", read_error=read_error)
    except BadFile as fault:
        return replace(checked, findings=(*checked.findings, bad_file(fault)), downloads=False)
    reading: Reading = "waiting" if checked.reading == "waiting" else "read"
    return replace(checked, findings=(*checked.findings, *judged.findings), reading=reading, binaries=judged)
