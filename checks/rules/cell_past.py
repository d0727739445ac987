"""Keeps each tracked package's past in a cell from one scan to the next."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from typing import Any

from checks.model.build import Build
from checks.model.evidence import BadFile
from checks.model.variant import fits_variant
from checks.rules.case import Case
from checks.rules.past import Past, Span


def recall(case: Case, name: str, cover: Mapping[str, Any], previous: Callable[[str], Build | None]) -> Past | None:
    """From `cover`, else from the build before. None if that could not be read, and must be tried again."""
    if name in cover:
        return Past.from_json(cover[name])
    if not (case.may_use_gpus or case.cell.system == "windows"):
        return Past()
    with case.extra():
        with suppress(BadFile):
            build = previous(name)
            if build and not build.sdist and fits_variant(build.variant, case.cell.variant):
                binary = case.whole(build) if case.may_use_gpus else case.evidence.binaries([], [build])[0]
                if not binary.faults:
                    return Past().after(binary, _night(build), case.cell.platform)
        return Past()
    return None


def up_to_installed(case: Case, name: str, past: Past) -> Past:
    """Less what only later builds gained, which the installed one cannot have dropped."""
    build = case.install.builds[name]
    night = _night(build)

    @cache
    def releases() -> dict[str, Any]:
        return {each.version: each.release for each in case.evidence.candidates(case.cell, name)}

    def not_later(span: Span) -> bool:
        if span.first == build.version:
            return True
        by_night = not night or not span.first_night or span.first_night <= night
        if build.dated and span.first_night != night:
            return by_night
        return bool(releases()[span.first] <= build.release) if span.first in releases() else by_night

    return past.only(not_later)


def remembered(case: Case, pasts: Mapping[str, Past | None]) -> dict[str, Any]:
    imported = {name.lower() for needs in case.loader.loaded.values() for name in needs}
    cover = {}
    for binary in case.subjects:
        if (past := pasts[binary.package]) is not None:
            if case.is_sound(binary):
                past = past.after(binary, _night(case.build(binary)), case.cell.platform, imported)
            cover[binary.package] = past.to_json()
    return cover


def _night(build: Build) -> str | None:
    return build.night.isoformat() if build.night else None
