"""`damaged-package`: in an environment, files that importing needs are gone, or another package replaced them."""

import re
from collections.abc import Iterable, Iterator, Sequence

from checks.context.check import Check
from checks.context.install import InstallContext
from checks.linking.system import Damage
from checks.model.finding import Cause, Finding, Level, Severity
from checks.model.wording import count, listing

CHECK = Check("damaged-package", supersedes=("file-clash",))

SHOWN = 5  # files of one package

_MODULE_ENDING = re.compile(r"(/__init__)?(\.py|(\.[\w-]+)?\.(so|pyd))$")


@CHECK.on_install(Level.IMPORTS)
def in_environment(context: InstallContext) -> Iterator[Finding]:
    for name, damage in context.environment.damage.items() if context.environment else ():
        if finding := _gone(context, name, damage) or _replaced(context, name, damage):
            yield finding


@CHECK.after(Level.IMPORTS)
def without_symptoms(context: InstallContext, findings: Sequence[Finding]) -> Iterable[Finding]:
    """Leave out the failing imports that only follow from a module whose file is gone."""
    own = [finding for finding in findings if finding.check == CHECK.name and finding.failing_imports]
    gone = [cause.module for finding in own for cause in finding.causes if cause.module]

    def follows(finding: Finding) -> bool:
        return bool(finding.causes) and all(_is_within(cause.module or "", gone) for cause in finding.causes)

    return [finding for finding in findings if finding in own or not follows(finding)]


def _gone(context: InstallContext, name: str, damage: Damage) -> Finding | None:
    faults = context.imports.trace.faults
    roots = context.policy.imports or (damage.modules if name in context.tracked_names else ())
    wanted = {root: root for root in roots} | {f"{fault.module}.{fault.name}": fault.root for fault in faults}
    needed = [path for path in damage.gone if any(_is_within(module, [_module(path)]) for module in wanted)]
    if not needed:
        return None
    failing = [root for module, root in wanted.items() if _is_within(module, map(_module, needed))]
    build = context.install.builds[name]
    return CHECK.error(
        name,
        f"import {failing[0]} fails: {needed[0]} of {build} has been deleted",
        (
            f"{count(len(damage.gone), 'file')} of its code gone: {listing(damage.gone, SHOWN)}",
            "Removing a package deletes the files that it shared with another",
        ),
        f"Install {name} again.",
        breaks=True,
        failing_imports=tuple(dict.fromkeys(failing)),
        causes=tuple(Cause(_module(path), file=path, provider=name) for path in needed[:SHOWN]),
    )


def _replaced(context: InstallContext, name: str, damage: Damage) -> Finding | None:
    """Two flavours of one release, such as OpenCV's, mostly serve for each other where nobody asked for this one."""
    builds, trace = context.install.builds, context.imports.trace
    needed = {
        path: rival
        for path, rival in damage.replaced.items()
        if rival in builds and not trace.packages.isdisjoint((name, rival))
        if _is_within(_module(path), damage.modules)
        if path.endswith(".py") or any(load.path.endswith(f"/{path}") for load in trace.loads)
    }
    if not needed:
        return None
    build, rival = builds[name], builds[next(iter(needed.values()))]
    is_harmless = name not in context.tracked_names and build.version == rival.version
    return Finding(
        CHECK.name,
        Severity.WARNING if is_harmless else Severity.ERROR,
        name,
        f"{rival} was installed over {build}, and replaced files that import {damage.modules[0]} runs",
        (f"{count(len(needed), 'file')} replaced: {listing(needed, SHOWN)}",),
        "Remove both packages, then install only the one that you need.",
        causes=tuple(Cause(file=path, provider=other) for path, other in list(needed.items())[:SHOWN]),
    )


def _module(path: str) -> str:
    return _MODULE_ENDING.sub("", path).replace("/", ".")


def _is_within(module: str, packages: Iterable[str]) -> bool:
    return any(f"{module}.".startswith(f"{package}.") for package in packages)
