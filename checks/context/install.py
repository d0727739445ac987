"""One install, as every check of it sees it, whichever command it came from."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from checks.model.build import Build, Install, Resolution
from checks.model.cell import Cell
from checks.model.evidence import BadFile, InstallEvidence, SmokeRun, Unknown, Waiting
from checks.model.finding import Finding, Level
from checks.model.memory import Kept, Memory, Saved
from checks.model.policy import Policy
from checks.model.smoke import SmokeResult

if TYPE_CHECKING:
    from checks.context.imports import Imports
    from checks.context.libraries import Libraries
    from checks.linking.system import Environment

_Fact = TypeVar("_Fact")


class cached_fact(Generic[_Fact]):
    """Python 3.11's `cached_property` has one lock for all instances, so every cell would wait for every other."""

    def __init__(self, read: Callable[[Any], _Fact]) -> None:
        self._read, self._name = read, read.__name__

    def __get__(self, instance: Any, owner: type | None = None) -> _Fact:
        value = vars(instance)[self._name] = self._read(instance)
        return value


@dataclass(eq=False)
class InstallContext:
    """The facts of the deeper levels are read on first use, and may raise Waiting, Unknown or BadFile."""

    cell: Cell
    install: Install
    tracked: tuple[Build, ...]  # the packages that users ask for and import
    policy: Policy
    evidence: InstallEvidence
    levels: frozenset[Level]  # asked for
    previous: Callable[[Build], Build | None]  # the build before a package's, for this cell
    # Given to `inspect`, not chosen from an index. Its requirements may be unmet, and no other file is listed.
    is_given: bool = False
    environment: "Environment | None" = None  # set when it is installed on this machine
    also_read: tuple[Build, ...] = ()  # dependencies whose libraries are all read, like those of the tracked packages
    memory: Memory = field(default_factory=Memory)
    state: Mapping[str, Any] = field(default_factory=dict)  # what checks kept for this cell at the last scan
    # What the previous tracked builds install, with their own dependencies. It may raise Unknown or BadFile.
    previous_install: Callable[[], Install | None] = lambda: None

    findings: list[Finding] = field(default_factory=list, init=False)  # so far; the runner fills it
    # Plain JSON, laid over `state` at the end. A copy of the context starts without it.
    new_state: dict[str, Any] = field(default_factory=dict, init=False)
    for_watch: dict[tuple[str, str], Any] = field(default_factory=dict, init=False)  # by section and key
    postponed: Unknown | Waiting | None = field(default=None, init=False)  # the first that `side_read` met

    @property
    def tracked_names(self) -> list[str]:
        return [build.name for build in self.tracked]

    def recall(self, saved: Saved[Kept]) -> Kept | None:
        return saved.load(self.state[saved.section]) if self.state.get(saved.section) else None

    def remember(self, saved: Saved[Kept], value: Kept) -> None:
        """Keep a value for this cell's next install. An empty one is forgotten."""
        self.new_state[saved.section] = saved.dump(value)

    def remember_for_watch(self, saved: Saved[Kept], key: str, value: Kept) -> None:
        """Keep a value for every cell, and for good. `saved.get` reads it in later scans."""
        self.for_watch[saved.section, key] = saved.dump(value)

    def not_at_hand(self, name: str) -> list[str]:
        """List the dependencies of a package, at any depth, that a user would have and whose files we lack.

        These are source archives, and what was not given. What an environment lacks, its user lacks too.
        A source archive whose requirements may be incomplete could bring anything, so it counts for every package.
        """
        builds = self.install.builds
        lacking = (
            required
            for required in self.install.closure(name)
            if (builds[required].sdist if required in builds else self.is_given and not self.environment)
        )
        return list(dict.fromkeys([*lacking, *sorted(self.install.incomplete)]))

    @contextmanager
    def side_read(self) -> Iterator[None]:
        """Read a file that is not in the install. If it is slow to come, the level goes on and counts as unfinished."""
        try:
            yield
        except BadFile:
            pass
        except (Unknown, Waiting) as read_error:
            self.postponed = self.postponed or read_error

    @cached_fact
    def imports(self) -> "Imports":
        from checks.context.imports import Imports

        return Imports(self)

    @cached_fact
    def libraries(self) -> "Libraries":
        from checks.context.libraries import Libraries

        return Libraries(self)

    @cached_fact
    def resolution(self) -> Resolution:
        return Resolution.of(self.policy.kind, self.cell, self.install, self.tracked_names)

    @cached_fact
    def smoke(self) -> SmokeResult:
        return self.evidence.facts(SmokeRun(self.resolution), *self.install.builds.values())
