"""`shadowed-name`: an extra index wins a name of the own source, so a stranger could run code for its users."""

from collections.abc import Iterator

from checks.context.check import Check
from checks.context.install import InstallContext
from checks.model.finding import Finding, Level
from checks.model.memory import Saved

CHECK = Check("shadowed-name", in_any_variant=True)

PRIVATE = Saved("private", bool)  # by name: the dependencies that no extra index had


@CHECK.on_install(Level.METADATA)
def in_install(context: InstallContext) -> Iterator[Finding]:
    if not context.policy.has_extra_indexes:
        return
    cell, tracked = context.cell, context.tracked_names
    for name, winner in context.install.builds.items():
        if name in tracked:
            continue
        listed = context.evidence.listed(cell, name)
        own = [build for build in listed if build.origin.own]
        if winner.origin.own:
            if len(own) == len(listed):
                context.remember_for_watch(PRIVATE, name, True)
            continue
        if any(build.file == winner.file and build.digest and build.digest == winner.digest for build in own):
            continue  # the same bytes
        built_here = [build for build in own if "+" in build.version]
        if not (built_here or PRIVATE.get(context.memory, name)):
            continue
        why = "builds this name itself" if built_here else "was the only one to have this name"
        loser = max(built_here or own, key=lambda build: (build.fit.admits(*cell[1:]), build.release), default=None)
        summary = f"{winner} now comes from {winner.origin.label}, though the own source {why}"
        evidence = (
            f"Installed: {winner.file} from {winner.origin.label}",
            f"Passed over: {loser.file} from {loser.origin.label}" if loser else "The own source no longer lists it",
            " → ".join(map(str, context.install.chain(tracked, name))),
        )
        fix = f"Find out who published {winner} there. Pin its local version, and register the name on that index."
        yield CHECK.error(name, summary, evidence, fix)
