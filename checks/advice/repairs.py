"""Changes to an environment, and the one shell command that makes them."""

import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from checks.model.binary import required_name
from checks.model.finding import Finding


@dataclass(frozen=True)
class Repair:
    """Packages are given by name or requirement, in the syntax of `kind`."""

    kind: str = "wheel"  # or "conda"
    remove: tuple[str, ...] = ()
    reinstall: tuple[str, ...] = ()
    install: tuple[str, ...] = ()
    upgrade: tuple[str, ...] = ()
    shell: str | None = None  # a command of its own, such as an export


Advised = tuple[Finding, Repair | None]


class Installer(NamedTuple):
    """The start of each command that changes one environment."""

    remove: str
    reinstall: str
    install: str
    upgrade: str


def command_for(repairs: Iterable[Repair], installers: Mapping[str, Installer]) -> str | None:
    """Join repairs into one line. Where two name the same package in one step, the first wins."""
    repairs = list(repairs)
    commands = []
    for kind, installer in installers.items():
        for step, start in installer._asdict().items():
            specs: dict[str, str] = {}
            for spec in (spec for repair in repairs if repair.kind == kind for spec in getattr(repair, step)):
                specs.setdefault(required_name(spec), spec)
            words = [shlex.quote(spec) for spec in specs.values() if spec[:1].isalnum() or spec[:1] == "_"]
            commands += [" ".join([start, *words])] if words else []
    commands += dict.fromkeys(repair.shell for repair in repairs if repair.shell)
    return " && ".join(commands) or None
