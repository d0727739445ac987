"""What checks keep for a cell, and where in Memory that is stored."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from checks.model.cell import Cell
from checks.model.memory import Memory

_OWN_SECTIONS = ("sizes", "cover")  # keys of a cell's state that are stored apart from `check_state`
_PRIVATE = "private"  # kept for the whole watch, and never forgotten


def state_of(memory: Memory, cell: Cell) -> dict[str, Any]:
    apart = {key: section[cell.name] for key in _OWN_SECTIONS if cell.name in (section := getattr(memory, key))}
    return {**memory.check_state.get(cell.name, {}), **apart}


def with_states(memory: Memory, states: Mapping[Cell, Mapping[str, Any]]) -> Memory:
    """Store the states of a watch's cells, and let go of those of any other cell."""
    sections: dict[str, dict[str, Any]] = {key: {} for key in (*_OWN_SECTIONS, "check_state")}
    private = dict(memory.private)
    for cell, state in states.items():
        for key, value in state.items():
            if key == _PRIVATE:
                private |= dict.fromkeys(value, True)
            elif value and key in _OWN_SECTIONS:
                sections[key][cell.name] = value
            elif value:
                sections["check_state"].setdefault(cell.name, {})[key] = value
    return replace(
        memory, sizes=sections["sizes"], cover=sections["cover"], check_state=sections["check_state"], private=private
    )
