"""All the checks of one install, whether a cell gets it tonight or it is tried as a fallback."""

from dataclasses import dataclass, replace
from datetime import date
from typing import TYPE_CHECKING, Any

from checks.matrix.context import Scene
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
class Vetted:
    install: Install
    tracked: tuple[Build, ...]
    findings: tuple[Finding, ...] = ()
    downloads: bool = True  # every chosen file can be fetched intact
    reading: Reading = "off"
    binaries: "BinaryJudgement | None" = None
    trouble: Unknown | None = None  # why the binaries could not be read

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity is Severity.ERROR]

    @property
    def night(self) -> date | None:
        """That of the oldest tracked file."""
        return min((build.night for build in self.tracked if build.night), default=None)

    def offer(self, scene: Scene, cell: Cell) -> Offer:
        versions = {build.name: build.version for build in self.tracked}
        cuda = cuda_of(cell, self.install, list(versions))
        offer = Offer(cell, self.night, versions, scene.evidence.command(cell, self.tracked), cuda)
        if facts := self.binaries:
            return replace(offer, cuda=max(cuda, facts.cuda, key=len), gpus=facts.gpus, ptx=facts.ptx, nccl=facts.nccl)
        return offer


def vet(
    scene: Scene, cell: Cell, install: Install, *, deep: bool = True, cover: Any = None, look_back: bool = True
) -> Vetted:
    """Raises Unknown. Without `deep`, only whether the files can be fetched is checked."""
    evidence, names = scene.evidence, scene.shelf(cell).tracked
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
    findings = [*map(bad_file, faults), *shadowed_names(scene, cell, install)]
    if deep:
        flaws = (evidence.flaw(cell, build) for build in tracked if build.origin.own)
        findings += (
            *map(bad_file, filter(None, flaws)),
            *foreign_libraries(cell, install, names),
            *source_builds(install, names),
        )
    vetted = Vetted(install, tracked, tuple(findings), not faults, "waiting" if waiting else "off")
    return (
        _with_binaries(scene, cell, vetted, cover, look_back)
        if deep and not faults and cell in scene.inspected
        else vetted
    )


def _with_binaries(scene: Scene, cell: Cell, vetted: Vetted, cover: Any, look_back: bool) -> Vetted:
    from checks.rules.judge import judge_binaries

    shelf, install = scene.shelf(cell), vetted.install
    try:
        judged = judge_binaries(
            cell,
            install,
            [build.name for build in vetted.tracked],
            scene.evidence,
            glibc=scene.policy.glibc,
            required_gpus=scene.policy.required_gpus(cell),
            cover=cover,
            previous=lambda name: shelf.before(install.builds[name], cell) if look_back else None,
        )
    except Waiting:
        return replace(vetted, reading="waiting")
    except Unknown as trouble:
        return replace(vetted, reading="waiting", trouble=trouble)
    except BadFile as fault:
        return replace(vetted, findings=(*vetted.findings, bad_file(fault)), downloads=False)
    reading: Reading = "waiting" if vetted.reading == "waiting" else "read"
    return replace(vetted, findings=(*vetted.findings, *judged.findings), reading=reading, binaries=judged)
