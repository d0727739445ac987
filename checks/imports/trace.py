"""Following the import of some modules through a whole install."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator, Mapping

from checks.imports.finder import ModuleFile, ModuleFinder, UnreadableMember
from checks.imports.importer import Importer
from checks.imports.interpreter import Interpreter
from checks.imports.modules import Module
from checks.imports.roots import user_modules
from checks.imports.stack import Failure, Jump, TooManySteps
from checks.imports.summary import Code, summarize_module
from checks.model.imports import ImportQuery, ImportTrace, Load
from checks.model.members import MemberList

MOST_FAULTS = 50
MOST_DOUBTS = 200


def trace_imports(
    query: ImportQuery, lists: Mapping[str, MemberList], versions: Mapping[str, str], code: Code
) -> ImportTrace:
    """Follow the import of each root in turn, in one process. `lists` and `versions` are by package."""
    finder = ModuleFinder(query, lists, versions)
    interpreter = Interpreter(query, finder, code)
    importer, roots = interpreter.importer, _roots(query, lists)
    stack, doubt = importer.stack, importer.doubt
    matched = dict.fromkeys(name for glob in query.globs for name in finder.modules_like(glob))
    reached: dict[str, object] = {}
    try:
        for source in finder.path_files():
            _read_path_file(importer, source)
        for root in [*roots, *matched]:
            stack.root, _, name = root.partition(":")
            module = reached[root] = importer.import_module(stack.root)
            if name:
                interpreter.names.import_from(module, name)
    except (TooManySteps, RecursionError, Failure, Jump):
        doubt.unread[f"importing {stack.root} runs more Python than is followed"] = None
    summaries = [(module.package, module.summary) for module in importer.loaded if module.summary]
    names: dict[str, set[str]] = defaultdict(set)
    for package, summary in summaries:
        names[package].update(summary.library_names)
    failing = _failing(importer.loaded) if matched else set()
    return ImportTrace(
        roots=tuple(roots),
        faults=tuple(stack.faults.values())[:MOST_FAULTS],
        unread=tuple(doubt.unread)[:MOST_DOUBTS],
        doubts=tuple(doubt.trusted)[:MOST_DOUBTS],
        loads=tuple(_loads(importer, lists)),
        library_names={package: tuple(sorted(found)) for package, found in names.items() if found},
        preloaders=frozenset(package for package, summary in summaries if summary.loads_libraries),
        holders=_holders(importer.loaded),
        matched={name: reached[name] not in failing for name in matched if name in reached},
    )


def _roots(query: ImportQuery, lists: Mapping[str, MemberList]) -> list[str]:
    roots = query.roots
    if not roots:
        paths = {name: members.in_site() for name, members in lists.items()}
        roots = [root for name in query.tracked if name in paths for root in user_modules(name, paths)]
    return list(dict.fromkeys([*roots, *query.further_roots]))


def _read_path_file(importer: Importer, source: ModuleFile) -> None:
    """Do as `site` does with a `.pth` file: a line is code if it starts with `import`, else a folder to search."""
    try:
        lines = importer.code.text(source).splitlines()
    except UnreadableMember:
        importer.doubt.path_leaves_install = True
        return
    for line in filter(None, map(str.strip, lines)):
        if line.startswith(("import ", "import\t")):
            summary = importer.stack.main.summary = summarize_module(line)
            importer.stack.maybe(importer.run, summary.steps or [])
        elif not line.startswith("#"):
            folder = posixpath.normpath(line.replace("\\", "/"))
            if folder in importer.finder.folders:
                importer.finder.search_path.append(f"{folder}/")
            elif folder.startswith(("/", "..")) or ":" in folder or folder.endswith((".egg", ".zip")):
                importer.doubt.path_leaves_install = True


def _holders(modules: list[Module]) -> dict[str, str]:
    packages = {module.name: module.package for module in modules if module.source}
    return {name: package for name, package in packages.items() if packages.get(name.rpartition(".")[0]) != package}


def _failing(modules: list[Module]) -> set[Module]:
    """Return the modules that have a fault, and those that need one of them or lie in one."""
    by_name = {module.name: module for module in modules}
    users = defaultdict(list)
    for module in modules:
        parent = by_name.get(module.name.rpartition(".")[0])
        for used in [parent, *(used for used, edge in module.edges.items() if edge.sure)]:
            users[used].append(module)
    failing, pending = set(), [module for module in modules if module.failed]
    while pending:
        if (module := pending.pop()) not in failing:
            failing.add(module)
            pending += users[module]
    return failing


def _loads(importer: Importer, lists: Mapping[str, MemberList]) -> Iterator[Load]:
    main = importer.stack.main
    sure, possible = _chains(main, only_sure=True), _chains(main, only_sure=False)
    for module in importer.loaded:
        if module.kind == "extension" and module.source and module.package != importer.query.project:
            chain = tuple(by.frame(line) for by, line in sure.get(module, possible.get(module, ()))[1:])
            path = lists[module.package].site + module.source.path
            yield Load(module.package, path, module.name, module in sure, chain)


def _chains(main: Module, *, only_sure: bool) -> dict[Module, tuple[tuple[Module, int], ...]]:
    """Return the shortest chain of imports to each module, as importers and their lines, from `main` on."""
    chains: dict[Module, tuple[tuple[Module, int], ...]] = {main: ()}
    for importer in (queue := [main]):
        for module, edge in importer.edges.items():
            if module not in chains and (edge.sure or not only_sure):
                chains[module] = (*chains[importer], (importer, edge.line))
                queue.append(module)
    return chains
