"""Whether a requirement could be met if no other requirement stood in its way."""

from collections.abc import Callable, Iterable, Sequence

from checks.model.build import Build, Requirement

MAX_DEPTH = 100


class Satisfiability:
    """For one cell. It errs towards yes, so whatever it rules out can be in no install.

    `options` gives the files that match a requirement, best first. `needs` gives what a file requires with
    some extras, or None if the installer would skip that file. `listed` gives the same files as `options`, at no cost.
    """

    def __init__(
        self,
        options: Callable[[Requirement], Iterable[Build]],
        needs: Callable[[Build, frozenset[str]], Sequence[Requirement] | None],
        listed: Callable[[Requirement], Iterable[Build]] | None = None,
    ) -> None:
        self._options, self._needs, self._listed = options, needs, listed or options
        self._files: dict[tuple[Build, frozenset[str]], bool] = {}
        self._requirements: dict[Requirement, bool] = {}

    def of_requirement(self, requirement: Requirement, depth: int = 0) -> bool:
        viable = self._requirements.get(requirement)
        if viable is None:
            viable = self._requirements[requirement] = requirement.optional or any(
                self.of_file(build, requirement.extras, depth) for build in self._options(requirement)
            )
        return viable

    def of_file(self, build: Build, extras: frozenset[str], depth: int = 0) -> bool:
        key = build, extras
        if key not in self._files:
            self._files[key] = True  # what a cycle finds when it comes back here
            if depth < MAX_DEPTH:
                needs = self._needs(build, extras)
                self._files[key] = (
                    needs is not None
                    and all(map(self._is_listed, needs))  # first, since it spares reading the others' whole history
                    and all(self.of_requirement(need, depth + 1) for need in needs)
                )
        return self._files[key]

    def _is_listed(self, requirement: Requirement) -> bool:
        known = self._requirements.get(requirement)
        return (requirement.optional or any(self._listed(requirement))) if known is None else known
