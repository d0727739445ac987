"""The install command of a pip watch."""

from collections.abc import Sequence

from checks.model.build import Build
from monitor.config.addresses import Addresses
from monitor.config.watch import PYPI, Watch
from monitor.sources.commands import shell_line
from monitor.sources.pip.installers import INSTALLERS, UV
from monitor.sources.pip.requirements import PipRequirement

TORCH_BACKEND = "https://download.pytorch.org/whl/{backend}"  # where uv's --torch-backend leads


def indexes_as_typed(watch: Watch) -> list[str]:
    """List the command's main index, then its extra ones."""
    own, extras = [watch.index] if watch.index else [], watch.extra_indexes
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
    """Word the command, with the versions of `pinned`. With `all_indexes`, uv looks past the first index."""
    installer = INSTALLERS[watch.installer]
    words = [*installer.command, *[installer.prerelease_option] * watch.pre]
    versions, named = {build.name: build.version for build in pinned}, {root.name for root in roots}
    words += dict.fromkeys(
        f"{root.identifier}=={versions[root.name]}" if root.name in versions else str(root) for root in roots
    )
    words += (f"{name}=={version}" for name, version in versions.items() if name not in named)
    sources = [entry for entry in dict.fromkeys(watch.sources.values()) if addresses.of(variant, entry)]
    backend = [f"--torch-backend={variant}"] if installer is UV and TORCH_BACKEND in sources else []
    sources = [entry for entry in sources if not (backend and entry == TORCH_BACKEND)]
    typed = indexes_as_typed(watch)
    # uv's command line cannot tie a package to an index, so those of `sources` come first among its extra ones.
    entries = [*typed[:1], *sources, *typed[1:]] if installer.ranks_indexes else [*typed, *sources]
    indexes = list(dict.fromkeys((entry, url) for entry in entries for url in addresses.of(variant, entry)))
    if not indexes:
        words.append("--no-index")
    for position, (entry, url) in enumerate(indexes):
        if position or entry != PYPI:
            words += ("--extra-index-url" if position else "--index-url", url)
    for url in addresses.of(variant, *watch.find_links):
        words += ("--find-links", url)
    looks_further = installer.ranks_indexes and (all_indexes or (pinned and sources))
    strategy = "unsafe-best-match" if looks_further else watch.index_strategy
    return shell_line([*words, *backend, *["--index-strategy", strategy] * (strategy != "first-index")])
