"""Encodes facts as bytes, for a store. The names of their classes and fields are part of the stored format."""

import json
import zlib
from base64 import b64decode, b64encode
from dataclasses import fields
from typing import Any

from checks.model.binary import Binary, Exports, Fault, GpuCode, Import, Library

Facts = Binary | Library | Fault | None


def encode(facts: Facts) -> bytes:
    return zlib.compress(json.dumps([type(facts).__name__, facts], default=_plain).encode(), 1)


def decode(data: bytes) -> Facts:
    kind, value = json.loads(zlib.decompress(data))
    match kind:
        case "Binary":
            return _binary(value)
        case "Library":
            return _library(value)
        case "Fault":
            return Fault(*value)
    return None


def _plain(value: Any) -> Any:
    if isinstance(value, Exports):
        return b64encode(value.digests).decode()
    if isinstance(value, frozenset):
        return sorted(value)
    return {field.name: getattr(value, field.name) for field in fields(value)}


def _tuples(data: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(value) if isinstance(value, list) else value for key, value in data.items()}


def _binary(data: dict[str, Any]) -> Binary:
    typed: dict[str, Any] = {
        "libraries": tuple(map(_library, data["libraries"])),
        "unread": frozenset(data["unread"]),
        "faults": tuple(Fault(*row) for row in data["faults"]),
    }
    return Binary(**_tuples(data) | typed)


def _library(data: dict[str, Any]) -> Library:
    typed: dict[str, Any] = {
        "imports": tuple(Import(*row) for row in data["imports"]),
        "exports": Exports(b64decode(data["exports"])),
        "versions_needed": _tuples(data["versions_needed"]),
        "gpu_code": data["gpu_code"] and GpuCode(**data["gpu_code"]),
        "other_slices": tuple(map(_library, data.get("other_slices", ()))),
    }
    return Library(**_tuples(data) | typed)
