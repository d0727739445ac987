"""`gpu-dropped`: a GPU that earlier builds ran on, or that the watch names, is not covered."""

from collections.abc import Collection, Iterator, Sequence

from checks.context.check import Check, Trait
from checks.context.install import InstallContext
from checks.context.past import Past, Span
from checks.cuda.gpus import Gpu, cards, coverage, gpu_of, target_order
from checks.linking.gpu_targets import Targets, targets_of
from checks.model.binary import Binary
from checks.model.finding import Cause, Finding, Level, Severity
from checks.model.wording import listing

CHECK = Check("gpu-dropped", supersedes=("size-jump",), traits=(Trait.SOME_GPUS,))


@CHECK.on_install(Level.LIBRARIES)
def in_libraries(context: InstallContext) -> Iterator[Finding]:
    gpus, past = context.libraries.gpus, context.libraries.past
    findings = [
        _dropped(binary, targets_of(binary), past.of(binary), gpus.required)
        for binary in gpus.subjects
        if targets_of(binary) or (gpus.lost_its_code(binary) and not gpus.is_gpu_build(binary))
    ]
    for binary in gpus.dependencies if gpus.required else ():
        chain = context.install.chain(context.tracked_names, binary.package)
        blamed = chain[0].name if chain[1:] or context.environment else gpus.blamed.package
        findings.append(_dropped(binary, targets_of(binary), Past(), gpus.required, blamed))
    if gpus.required and gpus.without_code and gpus.blamed.libraries and not (gpus.vendor or context.environment):
        findings.append(_dropped(gpus.blamed, Targets(), Past(), gpus.required))
    return filter(None, findings)


def _dropped(
    binary: Binary, targets: Targets, past: Past, required: Collection[Gpu] | None, blame: str | None = None
) -> Finding | None:
    """`required` replaces what earlier builds ran on. `blame` is the tracked package, if `binary` is a dependency."""
    seen = {gpu: span for target, span in {**past.ptx, **past.native}.items() if (gpu := gpu_of(target))}
    wanted = sorted(seen if required is None else required, key=lambda gpu: target_order(gpu.target))
    now = {gpu: coverage(gpu, *targets) for gpu in wanted}
    lost = [gpu for gpu in wanted if now[gpu] is None]
    slower = [gpu for gpu in wanted if now[gpu] == "ptx" and (required is not None or gpu.target in past.native)]
    if not lost and not slower:
        return None

    def history(gpu: Gpu, span: Span | None, state: str) -> str:
        before = f"the last build that had it was {binary.package} {span.last}" if span else "it is required"
        return f"{gpu}, {gpu.family}: {state}; {before}"

    evidence = [history(gpu, seen.get(gpu), "not covered") for gpu in lost]
    evidence += [history(gpu, past.native.get(gpu.target), "only PTX covers it") for gpu in slower]
    evidence.append(f"{binary.file} holds {targets}")
    if lost:
        verb = "no longer runs" if any(gpu in seen for gpu in lost) else "does not run"
        summary = f"{binary} {verb} on {cards(lost)}"
    else:
        summary = f"{binary} runs on {cards(slower)} only through PTX, which is compiled at first use"
    return Finding(
        CHECK.name,
        Severity.ERROR if lost else Severity.WARNING,
        blame or binary.package,
        summary,
        tuple(evidence),
        f"Add {listing(_fewest_targets([*lost, *slower]), 12)} to the build's architectures. "
        "If the change is deliberate, announce it, and list the GPUs that remain in the watch's `gpus`.",
        causes=(Cause(provider=binary.package),),
    )


def _fewest_targets(gpus: Sequence[Gpu]) -> list[str]:
    targets: list[str] = []
    for gpu in sorted(gpus, key=lambda gpu: target_order(gpu.target)):
        if not coverage(gpu, targets):
            targets.append(gpu.target)
    return targets
