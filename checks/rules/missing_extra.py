"""`missing-extra`: the command asks for an extra that the chosen build lacks, so the installer leaves it out."""

from collections.abc import Iterator
from difflib import get_close_matches

from checks.context.check import Check, Trait
from checks.context.install import InstallContext
from checks.model.finding import Cause, Finding, Level, Severity
from checks.model.wording import listing

CHECK = Check("missing-extra", traits=(Trait.WRONG_VARIANT,))


@CHECK.on_install(Level.METADATA)
def in_install(context: InstallContext) -> Iterator[Finding]:
    """A project's stale extra on a package that is not tracked is no fault of any night, so it is only a warning."""
    install = context.install
    for root in context.evidence.roots(context.cell):
        provided = install.extras.get(root.name)
        if provided is None or not (lacking := sorted(root.extras - provided)):
            continue
        build = install.builds[root.name]
        instead = "".join(f", such as {name}" for name in get_close_matches(lacking[0], provided, n=1))
        yield Finding(
            CHECK.name,
            Severity.WARNING if context.policy.project and build not in context.tracked else Severity.ERROR,
            build.name,
            f"{build} has no extra {listing(lacking)}, so the installer only warns and leaves out what that would add",
            (f"The command asks for {root}", f"Extras of {build}: {', '.join(sorted(provided)) or 'none'}"),
            f"Provide {listing(lacking)} again, or have the command ask for another extra{instead}.",
            causes=tuple(Cause(name=extra, provider=build.name) for extra in lacking),
        )
