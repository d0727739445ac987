"""One cell's install under judgement, and the way to files beside it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from checks.linking.loader import Loader
from checks.linking.symbols import Undefined, undefined_symbols
from checks.model.binary import Binary
from checks.model.build import Build, Install
from checks.model.cell import Cell
from checks.model.evidence import BadFile, Evidence, Unknown, Waiting
from checks.model.variant import fits_variant, parse_variant, split_label


class Case:
    """Raises Unknown, Waiting or BadFile if the install's own files cannot be read."""

    def __init__(self, cell: Cell, install: Install, tracked: Sequence[str], evidence: Evidence) -> None:
        self.cell, self.install, self.evidence = cell, install, evidence
        builds = {name: build for name, build in install.builds.items() if not build.sdist}
        subjects = [builds[name] for name in tracked if name in builds]
        binaries = evidence.binaries(subjects, [builds[name] for name in sorted(builds) if name not in tracked])
        self.subjects, self.others = binaries[: len(subjects)], binaries[len(subjects) :]
        self.loader = Loader(self.subjects, self.others)
        self.has_unreadable_file = any(fault.path is None for binary in binaries for fault in binary.faults)
        self.family = parse_variant(split_label(cell.variant)[0] or cell.variant).family
        self.may_use_gpus = self.family not in ("cpu", "xpu") and cell.system != "macos"
        self.read_error: Unknown | Waiting | None = None  # the first that `extra` met

    @contextmanager
    def extra(self) -> Iterator[None]:
        """Around the reading of a file that the install's own errors do not depend on."""
        try:
            yield
        except BadFile:
            pass
        except (Unknown, Waiting) as read_error:
            self.read_error = self.read_error or read_error

    def build(self, binary: Binary) -> Build:
        return self.install.builds[binary.package]

    def whole(self, build: Build) -> Binary:
        return self.evidence.binaries([build])[0]

    def is_sound(self, binary: Binary) -> bool:
        """Whether it shows what the cell's builds hold. Damage and a wrong variant are findings of their own."""
        return not binary.faults and fits_variant(self.build(binary).variant, self.cell.variant)

    def undefined(self) -> list[Undefined]:
        """A symbol of no known source may be in a dependency that Python imports first, so those are then read."""

        def search() -> list[Undefined]:
            return undefined_symbols(self.loader, self.cell.platform, lambda binary: self.has_unreadable_file)

        undefined = search()
        dependents = {each.dependent.binary.package for each in undefined if not each.provider}
        names = {requirement.name for name in dependents for requirement in self.install.requires.get(name, ())}
        unread = [binary for binary in self.others if binary.package in names and binary.unread]
        if not unread:
            return undefined
        with self.extra():
            whole = {binary: self.whole(self.build(binary)) for binary in unread}
            self.others = [whole.get(binary, binary) for binary in self.others]
            self.loader = Loader(self.subjects, self.others)
            return search()
        return [each for each in undefined if each.provider]
