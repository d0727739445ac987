"""From a watch's `project` to what a scan needs of it."""

import os
from pathlib import Path

from checks.model.project import OwnProject
from monitor.config.watch import ProjectPath, Watch
from monitor.errors import UsageError
from monitor.project.declared import ProjectFiles, shown
from monitor.project.pyproject import PyprojectReader, load_pyproject
from monitor.project.requirements import RequirementsReader
from monitor.project.stand_ins import replaced, stand_ins
from monitor.project.tree import find_package, top_level, tree_of

PYPROJECT = "pyproject.toml"
IN_A_FOLDER = {"pip": (PYPROJECT, "requirements.txt"), "conda": ("environment.yml", "environment.yaml")}
_NOT_READ = {"setup.py", "setup.cfg", "pipfile", "uv.lock", "poetry.lock", "pixi.toml", "pixi.lock", "tox.ini"}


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
    own_file, is_read = declared.folder / PYPROJECT, False

    def own_folder(extras: list[str]) -> bool:
        nonlocal is_read
        if own_file.is_file() and (extras or not is_read):
            is_read = True
            PyprojectReader(declared, own_file, requirements.read).read(extras)
        return is_read

    requirements = RequirementsReader(declared, pin_file, own_folder)
    if file.suffix.lower() == ".toml":
        is_read = True
        PyprojectReader(declared, file, requirements.read).read(project.parts)
    elif project.parts:
        raise UsageError(f"{shown(file)}: only a {PYPROJECT} has extras and dependency groups")
    elif file.suffix.lower() in (".yml", ".yaml"):
        from monitor.project.environment import read_environment

        read_environment(declared)
    else:
        requirements.read(file)
    if not is_read and own_file.is_file() and (table := load_pyproject(own_file).project):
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
