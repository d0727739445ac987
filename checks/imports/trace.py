"""Following the import of some modules through a whole install."""

import posixpath
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence

from checks.imports.finder import Finder, Source
from checks.imports.state import Code, Target, TooManySteps, UnreadableMember
from checks.imports.statements import Statements
from checks.imports.summary import summarize_module
from checks.imports.values import Failure, Jump, Module
from checks.model.imports import Frame, ImportTrace, Load

MOST_FAULTS = 50
NAMED_IN_A_SKIP = 5


def trace_imports(roots: Sequence[str], finder: Finder, code: Code, target: Target) -> ImportTrace:
    """Follow `import root` for each root in turn, in one process."""
    run = Statements(finder, code, target)
    try:
        for source in finder.path_files():
            _read_path_file(run, source)
        for root in roots:
            run.root, _, name = root.partition(":")
            module = run.import_module(run.root)
            if name:
                run.import_from(module, name)
    except (TooManySteps, RecursionError, Failure, Jump):
        run.unread[f"importing {run.root} runs more Python than is followed"] = None
    names: dict[str, set[str]] = defaultdict(set)
    for module in run.loaded:
        if module.summary and module.summary.library_names:
            names[module.package].update(module.summary.library_names)
    return ImportTrace(
        tuple(roots),
        tuple(run.faults.values())[:MOST_FAULTS],
        tuple(_undecided(run)),
        tuple(_loads(run)),
        {package: tuple(sorted(found)) for package, found in names.items()},
        frozenset(module.package for module in run.loaded if module.summary and module.summary.loads_libraries),
    )


def _read_path_file(run: Statements, source: Source) -> None:
    """Do as `site` does with a `.pth` file: a line is code if it starts with `import`, else a folder to search."""
    try:
        lines = run.code.text(source).splitlines()
    except UnreadableMember:
        run.path_leaves_install = True
        return
    for line in filter(None, map(str.strip, lines)):
        if line.startswith(("import ", "import\t")):
            summary = run.main.summary = summarize_module(line)
            run.maybe(lambda: run.run(summary.steps or []))  # noqa: B023
        elif not line.startswith("#"):
            folder = posixpath.normpath(line.replace("\\", "/"))
            if run.finder.is_folder(folder):
                run.finder.search_path.append(f"{folder}/")
            elif folder.startswith(("/", "..")) or ":" in folder or folder.endswith((".egg", ".zip")):
                run.path_leaves_install = True


def _undecided(run: Statements) -> Iterator[str]:
    yield from list(run.unread)[:NAMED_IN_A_SKIP]
    if trusted := list(run.trusted):
        more = f" and {len(trusted) - NAMED_IN_A_SKIP} more" if len(trusted) > NAMED_IN_A_SKIP else ""
        reason = (
            "made at run time" if run.target.complete else "made at run time, or come from a package that was not read"
        )
        yield f"{', '.join(trusted[:NAMED_IN_A_SKIP])}{more}, which may be {reason}"


def _loads(run: Statements) -> Iterator[Load]:
    sure, possible = _importers(run.main, only_sure=True), _importers(run.main, only_sure=False)
    for module in run.loaded:
        if module.kind == "extension" and module.source:
            chain = _chain(module, sure if module in sure else possible)
            yield Load(module.package, run.finder.recorded_path(module.source), module.name, module in sure, chain)


def _importers(main: Module, *, only_sure: bool) -> dict[Module, Module | None]:
    """Return each module's importer on the shortest chain to it, or None if the user imports it."""
    importers: dict[Module, Module | None] = {main: None}
    queue = deque([main])
    while queue:
        importer = queue.popleft()
        for module, edge in importer.edges.items():
            if module not in importers and (edge.sure or not only_sure):
                importers[module] = None if importer is main else importer
                queue.append(module)
    return importers


def _chain(module: Module, importers: Mapping[Module, Module | None]) -> tuple[Frame, ...]:
    importer = importers.get(module)
    return (*_chain(importer, importers), importer.frame(importer.edges[module].line)) if importer else ()
