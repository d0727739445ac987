"""The ways in which pip and uv choose differently. Each trait is held against the real installer by a test."""

from typing import NamedTuple


class Installer(NamedTuple):
    """The defaults are pip's."""

    name: str
    command: tuple[str, ...]
    prerelease_option: str

    # Indexes
    stops_at_first_index: bool = False  # and looks at the extra indexes before the main one
    ignores_403_from: tuple[str, ...] = ()  # hosts whose 403 does not stop it
    all_indexes_option: str = ""  # makes it look past the first index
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
    needs_provides_extra: bool = True  # an extra that `Provides-Extra` does not name is ignored
    stops_at_wrong_metadata: bool = False  # once it has chosen that file, rather than trying an older one
    overlooks_missing_local_label: bool = False
    follows_urls_of_dependencies: bool = True


PIP = Installer("pip", ("pip", "install"), "--pre")
UV = Installer(
    "uv",
    ("uv", "pip", "install"),
    "--prerelease=allow",
    stops_at_first_index=True,
    ignores_403_from=("download.pytorch.org",),
    all_indexes_option="--index-strategy=unsafe-best-match",
    reads_any_content_type=True,
    quotes_plus=False,
    prefers_first_listed=True,
    tries_other_files_of_a_version=False,
    prefers_manylinux=True,
    honours_python_upper_bound=False,
    dependencies_may_pin_yanked=False,
    prereleases_as_last_resort=True,
    repairs_requirements=True,
    needs_provides_extra=False,
    stops_at_wrong_metadata=True,
    overlooks_missing_local_label=True,
    follows_urls_of_dependencies=False,
)
INSTALLERS = {installer.name: installer for installer in (PIP, UV)}
