"""What a package's earlier builds in a cell had: the GPUs that they ran on and the DLLs that they shipped."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from checks.cuda.gpus import covered, is_jetson
from checks.linking.gpu_targets import targets_of
from checks.model.binary import Binary

SECTIONS = ("native", "ptx", "dlls")


class Span(NamedTuple):
    """The first and last versions that were seen to have something."""

    first: str
    first_night: str | None  # ISO
    last: str


@dataclass(frozen=True)
class Past:
    native: Mapping[str, Span] = field(default_factory=dict)  # by GPU target
    ptx: Mapping[str, Span] = field(default_factory=dict)
    dlls: Mapping[str, Span] = field(default_factory=dict)  # by name, in lower case

    def after(
        self, binary: Binary, night: str | None, platform: str, imported: Collection[str] | None = None
    ) -> "Past":
        """With one more build. A DLL that it neither ships nor has among `imported` is forgotten."""
        gpus = covered(*targets_of(binary))
        # Jetson boards are Arm machines, and only code that names them is known to work there.
        native = [
            g.target
            for g, how in gpus.items()
            if how == "native" and (platform.endswith("aarch64") or not is_jetson(g))
        ]
        ptx = [gpu.target for gpu, how in gpus.items() if how == "ptx" and not is_jetson(gpu)]
        names = (path.rpartition("/")[2].lower() for path in binary.paths)
        dlls = [name for name in names if name.endswith(".dll")]
        wanted = {name: span for name, span in self.dlls.items() if imported is None or name in {*imported, *dlls}}

        def extended(spans: Mapping[str, Span], items: list[str]) -> dict[str, Span]:
            new = Span(binary.version, night, binary.version)
            return {**spans, **{item: spans.get(item, new)._replace(last=binary.version) for item in items}}

        return Past(extended(self.native, native), extended(self.ptx, ptx), extended(wanted, dlls))

    def only(self, keep: Callable[[Span], bool]) -> "Past":
        return Past(*({item: span for item, span in getattr(self, name).items() if keep(span)} for name in SECTIONS))

    def to_json(self) -> dict[str, Any]:
        """Grouped by span, since most things come and go together."""
        data = {}
        for name in SECTIONS:
            groups: dict[Span, list[str]] = {}
            for item, span in sorted(getattr(self, name).items()):
                groups.setdefault(span, []).append(item)
            data[name] = [{**span._asdict(), "items": items} for span, items in groups.items()]
        return data

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Past":
        def spans(groups: list[dict[str, Any]]) -> dict[str, Span]:
            return {item: Span(*map(group.__getitem__, Span._fields)) for group in groups for item in group["items"]}

        return cls(*(spans(data[name]) for name in SECTIONS))
