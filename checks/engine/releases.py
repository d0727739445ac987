"""Findings about a published release, whose files cannot be replaced as a night's can."""

import re
from collections.abc import Sequence
from dataclasses import replace

from checks.model.build import Build
from checks.model.finding import Finding

_PRE_RELEASE = re.compile(r"dev|\d[._-]?(a|b|rc)\d")


def for_next_release(finding: Finding, tracked: Sequence[Build]) -> Finding:
    """Say that the fix needs a new release, if the tracked files are published ones."""
    if not (finding.fix and tracked and all(map(_is_published_release, tracked))):
        return finding
    return replace(finding, fix=f"For the next release: {finding.fix[0].lower()}{finding.fix[1:]}")


def _is_published_release(build: Build) -> bool:
    is_final = not (build.dated or _PRE_RELEASE.search(build.version.partition("+")[0]))
    return is_final and not build.origin.base.startswith("file:")
