"""Which GPUs a cell's install runs on, against those that it should."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from checks.cuda.gpus import Gpu, find_gpu
from checks.cuda.libraries import is_runtime_package, suggests_gpu_code
from checks.linking.gpu_targets import Targets, holds_gpu_code, own_code, targets_of
from checks.model.binary import Binary
from checks.model.finding import Finding
from checks.model.variant import parse_variant
from checks.rules.case import Case
from checks.rules.gpus import gpu_dropped, lost_gpu_code, never_any_gpu_code
from checks.rules.past import Past

_VENDOR = {"cu": "NVIDIA", "rocm": "AMD"}  # of the families whose GPU code can be read


def judge_gpus(
    case: Case, pasts: Mapping[str, Past], names: Sequence[str] | None
) -> tuple[list[Finding], Targets | None]:
    """The findings, and the targets of the first tracked package that has any, else of a dependency.

    The targets are None where only the GPU maker's runtime holds code, as under a package that compiles at run time.
    """
    if not case.may_use_gpus:
        return [], Targets()
    vendor = _VENDOR.get(case.family)
    required = None if names is None else {gpu for gpu in map(find_gpu, names) if vendor in (None, gpu.vendor)}
    sound = list(filter(case.is_sound, case.subjects))
    findings = [found for binary in sound if (found := _lost(case, binary, pasts[binary.package], required))]
    targets = next(filter(None, map(targets_of, case.subjects)), Targets())
    all_sound = len(sound) == len(case.subjects) and not any(binary.faults for binary in case.others)
    if targets or findings or not sound or not all_sound:
        return findings, targets

    blamed = next((binary for binary in sound if binary.libraries), sound[0])
    with case.extra():
        holder, binaries = _holder_of_gpu_code(case, everywhere=bool(vendor))
        if holder and (is_runtime_package(holder.package) or not targets_of(holder)):
            return [], None
        if not holder and vendor and any(binary.libraries for binary in binaries):
            return [never_any_gpu_code(blamed, binaries, case.cell.variant)], targets
        targets = targets_of(holder) if holder else targets
        if required and (holder or blamed.libraries):
            findings += filter(None, [gpu_dropped(holder or blamed, targets, Past(), required, blamed.package)])
    return findings, targets


def _lost(case: Case, binary: Binary, past: Past, required: Collection[Gpu] | None) -> Finding | None:
    if targets := targets_of(binary):
        return gpu_dropped(binary, targets, past, required)
    if not (past.native or past.ptx):
        return None
    if case.family in _VENDOR or parse_variant(case.build(binary).variant or "").family in _VENDOR:
        return lost_gpu_code(binary, past)
    return gpu_dropped(binary, targets, past, required)


def _holder_of_gpu_code(case: Case, *, everywhere: bool) -> tuple[Binary | None, list[Binary]]:
    """Where the kernels are when no tracked package has its own, and the facts that were read to find out.

    Nothing need link to them, so dependencies are read whole: the likely ones, and with `everywhere` all.
    """
    binaries = {binary.package: binary for binary in (*case.subjects, *case.others)}

    def best(among: Iterable[Binary]) -> Binary | None:
        holders = [binary for binary in among if holds_gpu_code([binary])]
        return max(holders, key=lambda binary: max((code.size for code in own_code(binary)), default=0), default=None)

    def first(among: Iterable[Binary]) -> Binary | None:
        for binary in among:
            if binary.unread:
                whole = binaries[binary.package] = case.whole(case.build(binary))
                if holds_gpu_code([whole]):
                    return whole
        return None

    runtime = [binary for binary in case.others if is_runtime_package(binary.package)]
    rest = [binary for binary in binaries.values() if binary not in runtime]
    likely = [binary for binary in rest if any(map(suggests_gpu_code, binary.paths))]
    unlikely = [binary for binary in rest if binary not in likely and everywhere]
    holder = best(rest) or first(likely) or best(runtime) or first([*runtime, *unlikely])
    return holder, list(binaries.values())
