"""The install command of a pip watch."""

from collections.abc import Sequence

from checks.model.build import Build
from monitor.config.addresses import Addresses
from monitor.config.watch import PYPI, Watch
from monitor.sources.commands import shell_line
from monitor.sources.pip.installers import INSTALLERS
from monitor.sources.pip.requirements import PipRequirement


def indexes_as_typed(watch: Watch) -> list[tuple[str, bool]]:
    """List the command's main index, then its extra ones, each with whether it is the own source."""
    own = [(watch.index, True)] if watch.index else []
    extras = [(entry, False) for entry in watch.extra_indexes]
    return [*extras[-1:], *own, *extras[:-1]] if watch.own_first else [*own, *extras]


def install_command(
    watch: Watch,
    addresses: Addresses,
    variant: str,
    roots: Sequence[PipRequirement],
    pinned: Sequence[Build] = (),
    *,
    all_indexes: bool = False,
) -> str:
    """Word the command, with the versions of `pinned`. With `all_indexes`, the installer looks past the first."""
    installer = INSTALLERS[watch.installer]
    words = [*installer.command, *[installer.prerelease_option] * watch.pre]
    versions = {build.name: build.version for build in pinned}
    for root in roots:
        words.append(f"{root.identifier}=={versions.pop(root.name)}" if root.name in versions else str(root))
    words += (f"{name}=={version}" for name, version in versions.items())
    indexes = [(entry, url) for entry, _ in indexes_as_typed(watch) for url in addresses.of(variant, entry)]
    if not indexes:
        words.append("--no-index")
    for position, (entry, url) in enumerate(indexes):
        if position or entry != PYPI:
            words += ("--extra-index-url" if position else "--index-url", url)
    for url in addresses.of(variant, *watch.find_links):
        words += ("--find-links", url)
    return shell_line([*words, *[installer.all_indexes_option] * all_indexes])
