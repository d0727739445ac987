"""What checks keep for a cell, and where in Memory that is stored."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from checks.engine.install import CheckedInstall
from checks.model.cell import Cell
from checks.model.memory import Memory

_OF_CELLS = "cell."  # starts the name of each section that is keyed by cell


def state_of(memory: Memory, cell: Cell) -> dict[str, Any]:
    return {
        section.removeprefix(_OF_CELLS): entries[cell.name]
        for section, entries in memory.saved.items()
        if section.startswith(_OF_CELLS) and cell.name in entries
    }


def with_states(memory: Memory, installs: Mapping[Cell, CheckedInstall | None]) -> Memory:
    """Store what the checks of each cell's install have kept, and let go of the state of any other cell."""
    saved = {section: dict(entries) for section, entries in memory.saved.items() if not section.startswith(_OF_CELLS)}
    for cell, checked in installs.items():
        for section, value in (checked.state if checked else state_of(memory, cell)).items():
            if value:
                saved.setdefault(_OF_CELLS + section, {})[cell.name] = value
        for (section, key), value in checked.for_watch.items() if checked else ():
            saved.setdefault(section, {})[key] = value
    return replace(memory, saved=saved)
