"""From a watch's `project` to what a scan needs of it: its requirements, and its own package as a source tree."""

import hashlib
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import Version

from checks.model.build import Build, Fit, Origin
from checks.model.policy import OwnProject
from monitor.config.watch import ProjectPath, Watch
from monitor.errors import UsageError
from monitor.project.declared import PYPROJECT, ProjectFiles, replaced, shown, stand_ins
from monitor.project.pip_files import PyprojectReader, RequirementsReader, load_pyproject

IN_A_FOLDER = {"pip": (PYPROJECT, "requirements.txt"), "conda": ("environment.yml", "environment.yaml")}
_NOT_READ = {"setup.py", "setup.cfg", "pipfile", "uv.lock", "poetry.lock", "pixi.toml", "pixi.lock", "tox.ini"}
_ORIGIN = Origin("the project", "file:///", own=False)


def read_project(watch: Watch) -> OwnProject | None:
    """Read a watch's project afresh. Raises UsageError for files that are missing or cannot be parsed."""
    if watch.project is None:
        return None
    declared = read_declared(watch.project, watch.kind, watch.pin_file)
    label, requirements, constraints = shown(declared.file), declared.requirements, declared.constraints
    if declared.kind != watch.kind:
        raise UsageError(f'{label}: is for {declared.kind}, so the watch {watch.name} needs kind = "{declared.kind}"')
    if not (requirements or watch.install or watch.track):
        raise UsageError(f"{label}: names no requirement that can be judged; give the watch `install`")
    nightlies = stand_ins([*watch.track, *watch.install, *requirements]) if watch.kind == "pip" else {}
    if nightlies:
        requirements, constraints = ([replaced(line, nightlies) for line in it] for it in (requirements, constraints))
    package, modules = find_package(declared, watch.imports)
    tree, tops = package and tree_of(package), [module.partition(".")[0] for module in watch.imports]
    return OwnProject(
        label,
        tuple(dict.fromkeys(requirements)),
        tuple(dict.fromkeys(constraints)),
        nightlies,
        declared.pythons,
        tuple(dict.fromkeys(declared.skipped)),
        package,
        modules,
        (*modules, *(top for top in tops if tree and top in top_level(tree))),
        "src/" if tree and tree != declared.folder else "",
    )


def read_declared(project: ProjectPath, kind: str | None = None, pin_file: Path | None = None) -> ProjectFiles:
    """Read a folder or file. Of the files in a folder, those for `kind` go first. Raises UsageError."""
    file = _file_of(project.path, kind)
    declared = ProjectFiles(file, _folder_of(file))
    own_file, requirements = declared.folder / PYPROJECT, RequirementsReader(declared, pin_file)
    if file.suffix.lower() == ".toml":
        PyprojectReader(declared, file, requirements.read).read(project.parts)
    elif project.parts:
        raise UsageError(f"{shown(file)}: only a {PYPROJECT} has extras and dependency groups")
    elif file.suffix.lower() in (".yml", ".yaml"):
        from monitor.project.environment import read_environment

        read_environment(declared)
    else:
        requirements.read(file)
    if not declared.has_pyproject and own_file.is_file() and (table := load_pyproject(own_file).project):
        declared.name = table.name
    return declared


def project_folder(project: ProjectPath, kind: str) -> Path:
    return _folder_of(_file_of(project.path, kind))


def _file_of(path: Path, kind: str | None) -> Path:
    if not os.access(path, os.F_OK):
        raise UsageError(f"{shown(path)}: there is no such file or folder")
    names = dict.fromkeys([*IN_A_FOLDER.get(kind or "", ()), *IN_A_FOLDER["pip"], *IN_A_FOLDER["conda"]])
    files = [path / name for name in names if (path / name).is_file()] if path.is_dir() else [path]
    if files[1:] and files[0].name == PYPROJECT and not load_pyproject(files[0]).project:
        files.pop(0)  # it only holds the settings of tools
    if not files:
        raise UsageError(f"{shown(path)}: has no {PYPROJECT}, requirements.txt or environment.yml; name the file")
    if files[0].name.lower() in _NOT_READ:
        raise UsageError(f"{shown(path)}: is not read; name a {PYPROJECT}, a requirements file or an environment.yml")
    return files[0]


def _folder_of(file: Path) -> Path:
    """Find the project that a file such as `ci/requirements/nightly.txt` belongs to; failing that, take its folder."""
    folders = file.resolve().parents[:4]
    for folder in folders:
        if any((folder / name).is_file() for name in (PYPROJECT, "setup.py", "setup.cfg")):
            return folder
        if (folder / ".git").exists():
            break
    return folders[0]


def find_package(declared: ProjectFiles, imports: Sequence[str]) -> tuple[Build | None, tuple[str, ...]]:
    """Find the tree that holds the package of the project's name, or one that `imports` names; and the former."""
    folder, names = declared.folder, list(filter(None, [declared.name, declared.folder.name]))
    named = [re.sub(r"[-.]+", "_", name).lower() for name in names]
    wanted = [module.partition(".")[0] for module in imports]
    for root in (folder / "src", folder):
        tops = top_level(root)
        modules = [top for name in named for top in tops if top.lower().replace("_", "") == name.replace("_", "")][:1]
        if found := [*modules, *(top for top in wanted if top in tops)]:
            name, digest = canonicalize_name(names[0]), _digest([tops[top] for top in found])
            tree = root.resolve()
            build = Build(name, "0", name, tree.as_uri(), _ORIGIN, Fit(), Version("0"), tree, digest=digest)
            return build, tuple(modules)
    return None, ()


def tree_of(build: Build) -> Path | None:
    """Return the folder that holds the project's package, if the build is that."""
    return build.native if build.origin is _ORIGIN else None


def top_level(root: Path) -> dict[str, Path]:
    entries = sorted(root.iterdir()) if root.is_dir() else []
    modules = {entry.stem: entry for entry in entries if entry.suffix == ".py"}
    return modules | {entry.name: entry for entry in entries if os.access(entry / "__init__.py", os.R_OK)}


def _digest(tops: Sequence[Path]) -> str:
    """Sum up the Python files by their sizes and times, so that what was read of them is dropped after an edit."""
    digest = hashlib.sha256()
    for file in sorted(file for top in tops for file in (top.rglob("*.py") if top.is_dir() else [top])):
        with suppress(OSError):
            digest.update(ascii((str(file), (status := file.stat()).st_size, status.st_mtime_ns)).encode())
    return f"sha256={digest.hexdigest()}"
