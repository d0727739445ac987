"""All the binary checks on what one cell installs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from checks.cuda.libraries import cuda_major_of, is_cudart_package
from checks.cuda.nccl import release_of
from checks.linking.symbols import missing_symbols
from checks.model.build import Build, Install
from checks.model.cell import Cell
from checks.model.evidence import Evidence
from checks.model.finding import Finding, Severity
from checks.model.variant import parse_variant
from checks.rules.archives import bad_archives
from checks.rules.case import Case
from checks.rules.cell_gpus import judge_gpus
from checks.rules.cell_nccl import judge_nccl
from checks.rules.cell_past import recall, remembered, up_to_installed
from checks.rules.libraries import file_clashes, missing_libraries
from checks.rules.nccl import nccl_of, nccl_uses
from checks.rules.past import Past
from checks.rules.platform_floor import platform_floors


@dataclass(frozen=True)
class BinaryJudgement:
    findings: tuple[Finding, ...]
    cover: Mapping[str, Any]  # plain JSON, to be passed in at the next scan
    gpus: tuple[str, ...] | None  # None if only the GPU maker's runtime holds code, which tells nothing
    ptx: tuple[str, ...]
    nccl: str | None
    cuda: tuple[int, ...]


def judge_binaries(
    cell: Cell,
    install: Install,
    tracked: Sequence[str],
    evidence: Evidence,
    *,
    glibc: tuple[int, int],
    required_gpus: Sequence[str] | None,
    cover: Mapping[str, Any] | None,
    previous: Callable[[str], Build | None],
) -> BinaryJudgement:
    """Raises Unknown, Waiting or BadFile, unless the trouble is with a file beside the install and an error is proven.

    `previous` is asked only about packages that `cover` does not know.
    """
    case = Case(cell, install, tracked, evidence)
    pasts = {binary.package: recall(case, binary.package, cover or {}, previous) for binary in case.subjects}
    earlier = {name: up_to_installed(case, name, past or Past()) for name, past in pasts.items()}
    undefined = case.undefined()
    uses = list(nccl_uses(case.loader, cell.platform, undefined))
    gpu_findings, targets = judge_gpus(case, earlier, required_gpus)
    findings = (
        *bad_archives(case.loader),
        *filter(None, (judge_nccl(case, use) for use in uses)),
        *missing_libraries(case.loader, cell.platform, earlier, lambda binary, name: case.has_unreadable_file),
        *missing_symbols(undefined),
        *gpu_findings,
        *platform_floors(case.loader, cell.platform, glibc),
        *file_clashes(case.loader.binaries),
    )
    if case.read_error and not any(finding.severity is Severity.ERROR for finding in findings):
        raise case.read_error
    nccls = [*(use.version for use in uses), *map(nccl_of, case.subjects)]
    return BinaryJudgement(
        findings,
        {**(cover or {}), **remembered(case, pasts)},
        None if targets is None else targets.gpus,
        targets.ptx if targets else (),
        next(filter(None, nccls), None),
        _cuda(case),
    )


def _cuda(case: Case) -> tuple[int, ...]:
    """From the variant or the tracked files' labels, else from the runtime that the libraries link to."""
    labels = [case.cell.variant, *(case.build(binary).variant or "" for binary in case.subjects)]
    named = max((parse_variant(label).cuda for label in labels), key=len)
    if len(named) > 1:
        return named
    needed = (cuda_major_of(name) for needs in case.loader.loaded.values() for name in needs)
    major = named[0] if named else max(filter(None, needed), default=None)
    runtimes = [release_of(each.version)[:2] for name, each in case.install.builds.items() if is_cudart_package(name)]
    fitting = [version for version in runtimes if major is None or version[:1] == (major,)]
    return max(fitting, default=(major,) if major else ())
