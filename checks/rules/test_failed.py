"""`test-failed`: the project's own test passes on one night and fails on the next. Only `pin` runs it."""

from collections.abc import Iterator

from checks.changes.commits import is_known_tracker
from checks.changes.wording import describe_regression
from checks.context.check import Check
from checks.context.install import InstallContext
from checks.model.finding import Finding, Level, Link
from checks.model.memory import Culprit, pin_of
from checks.model.wording import listing

CHECK = Check("test-failed")


@CHECK.on_install(Level.METADATA)
def in_install(context: InstallContext) -> Iterator[Finding]:
    pin = pin_of(context.memory, context.policy.has_test)
    if not (pin and (found := pin.regression)):
        return
    if not any(build.night and build.night > found.last_good for build in context.tracked):
        return
    names = [culprit.name for culprit in found.culprits] or context.tracked_names[:1]
    blamed = listing(f"{culprit.name} {culprit.new}" for culprit in found.culprits) or "the nightlies"
    yield CHECK.error(
        names[0],
        f"The project's test fails with {blamed}, since {found.first_bad}",
        tuple(describe_regression(found)),
        f"Adapt the project, or report this to {listing(names)}. It ends when `pin` sees the test pass.",
        since=found.first_bad,
        links=tuple(link for culprit in found.culprits for link in _links(culprit)),
    )


def _links(culprit: Culprit) -> Iterator[Link]:
    """A tracker's address comes from the package, so it is a link only on a well-known host."""
    if culprit.commits and "://" in culprit.commits:
        yield Link(f"Commits of {culprit.name} on the first bad night", culprit.commits)
    if culprit.tracker and is_known_tracker(culprit.tracker):
        yield Link(f"Report it to {culprit.name}", culprit.tracker)
