"""The `gpu-dropped` and `no-gpu-code` checks."""

from collections.abc import Collection, Sequence

from checks.cuda.gpus import Gpu, coverage, gpu_of, target_order
from checks.linking.gpu_targets import Targets
from checks.model.binary import Binary
from checks.model.finding import Finding, Severity
from checks.model.wording import listing
from checks.rules.past import Past, Span

_BUILD_WITH_GPU = "Check that the build found the GPU toolkit, and that its list of architectures was not empty."


def gpu_dropped(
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
        summary = f"{binary} {verb} on {listing(map(str, lost), 3)}"
    else:
        summary = f"{binary} runs on {listing(map(str, slower), 3)} only through PTX, which is compiled at first use"
    return Finding(
        "gpu-dropped",
        Severity.ERROR if lost else Severity.WARNING,
        blame or binary.package,
        summary,
        tuple(evidence),
        f"Add {listing(_fewest_targets([*lost, *slower]), 12)} to the build's architectures. "
        "If the change is deliberate, announce it, and list the GPUs that remain in the watch's `gpus`.",
    )


def _fewest_targets(gpus: Sequence[Gpu]) -> list[str]:
    targets: list[str] = []
    for gpu in sorted(gpus, key=lambda gpu: target_order(gpu.target)):
        if not coverage(gpu, targets):
            targets.append(gpu.target)
    return targets


def lost_gpu_code(binary: Binary, past: Past) -> Finding:
    spans = past.native or past.ptx
    evidence = [f"no library of its own in {binary.file} holds GPU code"]
    for version in dict.fromkeys(span.last for span in spans.values()):
        gpus = sorted((target for target, span in spans.items() if span.last == version), key=target_order)
        evidence.append(f"{binary.package} {version} still ran on {' '.join(gpus)}")
    summary = f"{binary} has lost all its GPU code"
    return Finding(
        "no-gpu-code", Severity.ERROR, binary.package, summary, tuple(evidence), _BUILD_WITH_GPU, breaks=True
    )


def never_any_gpu_code(binary: Binary, binaries: Sequence[Binary], variant: str) -> Finding:
    libraries = listing(library.path for each in binaries for library in each.libraries)
    return Finding(
        "no-gpu-code",
        Severity.ERROR,
        binary.package,
        f"{binary} is published as {variant}, but no library of the install holds GPU code",
        (f"none in {libraries}",),
        _BUILD_WITH_GPU,
        breaks=True,
    )
