"""The machine that advice is asked for, and the two kinds of answer."""

from dataclasses import dataclass
from typing import Any, Literal

from checks.cuda.gpus import Gpu
from checks.model import plain
from checks.model.cell import Cell, dotted
from checks.model.finding import Finding, Level
from checks.model.report import Offer

# `broken`: a variant would serve, and no build of it works. `unknown`: one might, and could not be judged.
Obstacle = Literal["platform", "python", "variant", "gpu", "driver", "age", "broken", "unknown"]

_HEADLINES: dict[Obstacle, str] = {
    "platform": "Nothing fits this platform",
    "python": "Nothing fits this Python",
    "variant": "Nothing fits this variant",
    "gpu": "Nothing fits this GPU",
    "driver": "Nothing fits this driver",
    "age": "Nothing that fits is recent enough",
    "broken": "The builds for this machine are broken",
    "unknown": "Cannot tell",
}


@dataclass(frozen=True)
class Machine:
    platform: str
    python: str
    gpu: Gpu | None = None
    driver: str | None = None  # NVIDIA's
    # The system, where it is known. Otherwise that of the watch counts.
    glibc: tuple[int, int] | None = None
    macos: tuple[int, int] | None = None
    archspec: str | None = None

    def __str__(self) -> str:
        glibc = f"glibc {dotted(self.glibc)} and " if self.glibc else ""
        return f"{self.platform} with {glibc}Python {self.python}"


@dataclass(frozen=True)
class Advice:
    offer: Offer
    why: str
    held_back: tuple[str, ...] = ()  # sentences on why it is not the newest build

    def to_json(self) -> dict[str, Any]:
        offer = plain.dump(self.offer, include={"night", "install", "command", "checked"})
        is_read = self.offer.gpus is not None or Level.LIBRARIES in self.offer.checked
        return {**self.offer.cell._asdict(), **offer, "why": self.why, "binaries_read": is_read}


@dataclass(frozen=True)
class NothingFits:
    obstacle: Obstacle
    why: str
    driver: str | None = None  # the oldest that would do, if the obstacle is the driver
    cells: tuple[str, ...] = ()  # those that are broken or unknown
    findings: tuple[Finding, ...] = ()  # why they are
    is_for_cpus: bool = False  # the obstacle is that the builds hold no GPU code at all

    @classmethod
    def broken(cls, cell: Cell, errors: tuple[Finding, ...] = ()) -> "NothingFits":
        causes = "; ".join(f"{error.check}: {error.summary}" for error in errors)
        why = f"No build of {cell.name} works" + (f" ({causes})" if causes else "")
        return cls("broken", why, cells=(cell.name,), findings=errors)

    @property
    def headline(self) -> str:
        return _HEADLINES[self.obstacle]

    def to_json(self) -> dict[str, Any]:
        findings = [{"check": finding.check, "package": finding.package} for finding in self.findings]
        told = plain.dump(self, include={"why", "obstacle", "driver", "cells"})
        return {"variant": None, "install": None, "command": None, **told, "findings": findings}
