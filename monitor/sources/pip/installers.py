"""The ways in which pip and uv choose differently. Each trait is held against the real installer by a test."""

from typing import NamedTuple


class Installer(NamedTuple):
    """The defaults are pip's."""

    name: str
    command: tuple[str, ...]
    prerelease_option: str

    # Indexes
    ranks_indexes: bool = False  # the extra ones before the main one, as `index_strategy` says; pip merges them
    ignores_403_from: tuple[str, ...] = ()  # hosts whose 403 does not stop it
    asks_only_own_source: bool = False  # of a package in `sources`; otherwise that is one more extra index
    reads_any_content_type: bool = False  # of a find-links page
    quotes_plus: bool = True  # object stores answer 403 to a bare plus in a path

    # Files
    prefers_first_listed: bool = False  # of files that are otherwise equal
    tries_other_files_of_a_version: bool = True  # when the best one has the wrong `Requires-Python` or bad metadata
    prefers_manylinux: bool = False  # to a plain `linux` tag
    honours_python_upper_bound: bool = True
    dependencies_may_pin_yanked: bool = True  # PEP 592; otherwise only the command's own pins may
    prereleases_as_last_resort: bool = False  # once no release works out, and no sooner for being named

    # Metadata
    repairs_requirements: bool = False
    knows_variant_markers: bool = False  # PEP 825
    needs_provides_extra: bool = True  # an extra that `Provides-Extra` does not name is ignored
    stops_at_wrong_metadata: bool = False  # once it has chosen that file, rather than trying an older one
    overlooks_missing_local_label: bool = False
    follows_urls_of_dependencies: bool = True


PIP = Installer("pip", ("pip", "install"), "--pre")
UV = Installer(
    "uv",
    ("uv", "pip", "install"),
    "--prerelease=allow",
    ranks_indexes=True,
    ignores_403_from=("download.pytorch.org",),
    asks_only_own_source=True,
    reads_any_content_type=True,
    quotes_plus=False,
    prefers_first_listed=True,
    tries_other_files_of_a_version=False,
    prefers_manylinux=True,
    honours_python_upper_bound=False,
    dependencies_may_pin_yanked=False,
    prereleases_as_last_resort=True,
    repairs_requirements=True,
    knows_variant_markers=True,
    needs_provides_extra=False,
    stops_at_wrong_metadata=True,
    overlooks_missing_local_label=True,
    follows_urls_of_dependencies=False,
)
INSTALLERS = {installer.name: installer for installer in (PIP, UV)}
