"""The findings of an installed environment, reworded for its owner, who cannot change what was published."""

import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from checks.advice import library_repairs
from checks.advice.import_repairs import import_error
from checks.advice.repairs import Advised, Installer, Repair, command_for
from checks.context.install import InstallContext
from checks.cuda.packages import CUDA_COUNTERPARTS
from checks.model.binary import required_name
from checks.model.facts import Binaries
from checks.model.finding import Finding, Severity
from checks.model.level import Level
from checks.model.wording import listing

REQUIREMENT_CHECKS = ("pin-conflict", "unresolvable-pin")

_OF_LIBRARIES: Mapping[str, Callable[[InstallContext, Finding], Advised]] = {
    "missing-library": library_repairs.missing_library,
    "missing-symbol": library_repairs.missing_symbol,
    "nccl-mismatch": library_repairs.nccl_mismatch,
}


def advise_owner(
    context: InstallContext, findings: Sequence[Finding], installers: Mapping[str, Installer]
) -> tuple[list[Finding], str | None]:
    """Return the findings, violated requirements first, and the one command that mends the errors among them."""
    violated = [finding for finding in findings if finding.check in REQUIREMENT_CHECKS]
    others = [finding for finding in findings if finding not in violated]
    unmet = {name: list(_unmet(context, name)) for name in context.install.builds}
    failing = {finding.package for finding in others if finding.severity is Severity.ERROR}
    # A requirement that a failing package lacks is the likeliest cause, and the first thing to mend.
    causes = {required_name(spec) for name in failing if name for spec in unmet.get(name, ())}
    advised: list[Advised] = []
    for finding in violated:
        is_cause = required_name(finding.package or "") in causes
        finding = replace(finding, severity=Severity.ERROR) if is_cause else finding
        advised.append(_requirement(context, finding, unmet, failing))
    for finding in others:
        finding, repair = _advise(context, finding)
        specs = unmet.get(finding.package or "") if finding.severity is Severity.ERROR else None
        if specs and not (repair and (repair.shell or repair.remove or repair.reinstall)):
            fix = f"Meet the requirements of {finding.package} first: {listing(specs, 4)}."
            finding, repair = replace(finding, fix=fix), None
        advised.append((finding, repair))
    reworded = [
        replace(finding, workaround=command_for(filter(None, [repair]), installers)) for finding, repair in advised
    ]
    needed = (repair for finding, repair in advised if repair and finding.severity is Severity.ERROR)
    return reworded, command_for(needed, installers)


def _unmet(context: InstallContext, name: str) -> Iterator[str]:
    builds = context.install.builds
    for wanted in context.install.requires.get(name, ()):
        if not (wanted.matches(builds[wanted.name]) if wanted.name in builds else wanted.optional):
            yield str(wanted)


def _kind(context: InstallContext, name: str | None) -> str:
    binaries = context.evidence.facts(
        Binaries(0), *[build for build in [context.install.builds.get(name or "")] if build]
    )
    return "conda" if binaries and binaries[0].kind == "conda" else "wheel"


def _requirement(
    context: InstallContext, finding: Finding, unmet: Mapping[str, Sequence[str]], failing: set[str | None]
) -> Advised:
    package = required_name(finding.package or "")
    wanted = [(name, spec) for name, specs in unmet.items() for spec in specs if required_name(spec) == package]
    requirer, spec = max(wanted, key=lambda requirer_and_spec: requirer_and_spec[0] in failing)
    fix = f"Install {spec}"
    if installed := context.install.builds.get(finding.package or ""):
        fix += f", or a release of {requirer} that was made for {installed}"
    if finding.severity is Severity.INFO:
        fix += ". Nothing that was checked fails for want of it"
    return replace(finding, fix=f"{fix}."), Repair(_kind(context, requirer), install=(spec,))


def _advise(context: InstallContext, finding: Finding) -> Advised:
    name, check = finding.package or "", finding.check
    build, kind = context.install.builds.get(name), _kind(context, name)

    def told(fix: str, repair: Repair | None = None) -> Advised:
        return replace(finding, fix=fix), repair

    if finding.severity is Severity.INFO:
        return told("Nothing, unless you use that part of the package.")
    if finding.level is Level.LIBRARIES and check in _OF_LIBRARIES:
        return _OF_LIBRARIES[check](context, finding)
    if finding.remedy:
        return told(f"Install {listing(finding.remedy)}, or a newer {name}.", Repair(kind, install=finding.remedy))
    if check == "import-error":
        return import_error(context, finding, kind)
    if check == "no-gpu-code" and not name:
        return told("Install a package that is built for this GPU.")
    if check == "no-gpu-code" and kind == "wheel" and name in CUDA_COUNTERPARTS and _asks_for_nvidia(context):
        wanted, is_plugin = CUDA_COUNTERPARTS[name], name == "jaxlib"
        fix = f"Install {wanted}." if is_plugin else f"Replace {name} with {wanted}."
        return told(fix, Repair(remove=() if is_plugin else (name,), install=(wanted,)))
    if check in ("gpu-dropped", "no-gpu-code", "cuda-mismatch", "nccl-mismatch"):
        return told(_other_build(context, name), _ask_advise(context, name))
    if check == "file-clash":
        return told(
            "Remove both packages, then install only the one that you need: removing one deletes the shared file."
        )
    if not build or not build.version:
        return told("Install the package that provides it, or correct the module's name.")
    if check in ("bad-metadata", "abi-mismatch"):
        return told(
            f"Install {name} again, with this environment's Python.",
            Repair(kind, reinstall=(f"{name}=={build.version}",)),
        )
    if check == "platform-floor":
        return told(
            f"Use an older {name}, or a newer system.",
            Repair(kind, install=(f"{name}<{build.version.partition('+')[0]}",)),
        )
    return told(f"Upgrade {name}. If the newest fails too, tell its publisher.", Repair(kind, upgrade=(name,)))


def _asks_for_nvidia(context: InstallContext) -> bool:
    return {gpu.vendor for gpu in context.libraries.gpus.required or ()} == {"NVIDIA"}


def _other_build(context: InstallContext, name: str) -> str:
    driver = ", or update the driver" if context.policy.driver else ""
    return f"Install a build of {name} that suits this machine{driver}."


def _ask_advise(context: InstallContext, name: str) -> Repair | None:
    """Which build suits depends on what is published, which `advise` looks up."""
    gpus = context.policy.required_gpus(context.cell) or ()
    options = [
        *(("--gpu", gpu) for gpu in gpus[:1]),
        *([("--driver", context.policy.driver)] if context.policy.driver else []),
    ]
    words = [
        "nightly-monitor",
        "advise",
        name,
        "--python",
        context.cell.python,
        *(word for pair in options for word in pair),
    ]
    return (
        Repair(shell=shlex.join(words)) if options and name[:1].isalnum() and _kind(context, name) == "wheel" else None
    )
