"""`init`: write a first `monitor.toml`."""

import os
import re
import sys
from pathlib import Path
from typing import Annotated

import typer

from monitor.cli import completion
from monitor.cli.options import ConfigPath, Now, parsed
from monitor.errors import UsageError

_CREDENTIALS = "The credentials are left out of the file: put them in ~/.netrc, or in the address as ${NAME}."
_ADDRESS = re.compile(r'https?://[^\s"]+')
_SOURCE_HELP = (
    "Your own project: a folder, pyproject.toml, requirements file or environment.yml. Or a preset; "
    "a package on your default index, by its name, page or NAME==VERSION; CHANNEL::PACKAGE for conda; "
    "or the address of an index, page of wheels or channel.  [default: pytorch]"
)


def init(
    source: Annotated[
        str | None,
        typer.Argument(metavar="[PATH|PRESET|NAME|URL]", help=_SOURCE_HELP, autocompletion=completion.presets),
    ] = None,
    packages: Annotated[
        list[str] | None, typer.Option("--package", metavar="NAME", help="Watch this package; may be repeated.")
    ] = None,
    index: Annotated[
        str | None, typer.Option(metavar="URL", help="With a path: the index or channel of each --package's nightlies.")
    ] = None,
    github: Annotated[
        bool, typer.Option("--github", help="Also write a GitHub workflow; alone, for the file that is there.")
    ] = False,
    config_path: ConfigPath = None,
    now: Now = None,
    force: Annotated[bool, typer.Option("--force", help="Overwrite the file if it exists.")] = False,
) -> None:
    """Write a short, commented monitor.toml."""
    from monitor.config import template
    from monitor.config.load import DEFAULT_PATH, load_config

    path = config_path or DEFAULT_PATH
    if source or packages or not (github and path.exists()):
        if path.exists() and not force:
            raise UsageError(f"{path} exists; --force overwrites it, and --config names another file")
        watch = _watch((source or "pytorch").strip(), path, [name.strip() for name in packages or ()], index, now)
        is_project = any(line.startswith("project = ") for line in watch)
        try:
            path.write_text(_without_secrets(template.whole_file(watch, github, is_project)), encoding="utf-8")
        except OSError as error:
            raise UsageError(f"cannot write {path}: {error.strerror}") from None
        command = ("pin" if is_project else "scan") + " --no-alerts" * github + f" --config {path}" * bool(config_path)
        typer.echo(f"Wrote {path}. Look it over, then run: nightly-monitor {command}")
    if github:
        from monitor.branch.workflow import write_workflow

        typer.echo("\n".join(write_workflow(path, load_config(path), force)))


def _watch(source: str, path: Path, packages: list[str], index: str | None, now: str | None) -> list[str]:
    from monitor.config import template
    from monitor.config.presets import preset_names

    _check_names(packages)
    is_preset = source.lower() in preset_names()
    if not is_preset and _is_path(source):
        return _for_project(source, path, packages, index, now)
    if index:
        raise UsageError("--index goes with the path of a project; to watch an index, give its address alone")
    if is_preset and packages:
        raise UsageError(f"{source} is a preset, which names its own packages; change `install` in the file")
    return template.for_preset(source) if is_preset else _suggested(source, packages, now)


def _is_path(source: str) -> bool:
    """A bare name is a path only if a file, or a project's folder, has it."""
    from monitor.project.reading import IN_A_FOLDER

    bare = Path(source.partition("[")[0] or ".")
    if "://" in source or "::" in source:
        return False
    if re.search(r"[/\\]|^[.~]|\.(toml|txt|in|ya?ml|cfg|lock)$|^setup\.py$", source.partition("[")[0], re.IGNORECASE):
        return True
    return os.path.isfile(bare) or any(os.path.isfile(bare / name) for names in IN_A_FOLDER.values() for name in names)  # noqa: PTH113


def _for_project(source: str, path: Path, packages: list[str], index: str | None, now: str | None) -> list[str]:
    from monitor.config import template, values
    from monitor.config.settings import default_cache
    from monitor.config.watch import project_path
    from monitor.fetch.cache import Cache
    from monitor.suggest.project import suggest_for_project

    if index and not packages:
        raise UsageError("--index needs --package NAME, to say whose nightlies are there")
    project, clock = parsed("PATH", project_path, source), parsed("--now", values.moment, now)
    assert project
    return template.for_suggestion(*suggest_for_project(project, path, packages, index, Cache(default_cache()), clock))


def _without_secrets(content: str) -> str:
    """Leave out passwords, and put variables in the place of tokens."""
    from monitor.secrets import STAND_IN, is_stand_in, protect

    def protected(found: re.Match[str]) -> str:
        return found[0] if "${" in found[0] else protect(found[0], is_channel="/t/" in found[0])

    names: dict[str, str] = {}

    def variable(found: re.Match[str]) -> str:
        if found[1] in os.environ or not is_stand_in(found[1]):
            return found[0]
        return "${" + names.setdefault(found[1], f"NIGHTLY_INDEX_TOKEN{len(names) + 1 if names else ''}") + "}"

    safe = STAND_IN.sub(variable, plain := _ADDRESS.sub(protected, content))
    if names:
        typer.echo(f"The address holds a secret, which is left out: set {', '.join(names.values())} to it.", err=True)
    elif plain != content:
        typer.echo(_CREDENTIALS, err=True)
    return safe


def _suggested(source: str, packages: list[str], now: str | None) -> list[str]:
    from monitor.config import template, values
    from monitor.config.settings import default_cache
    from monitor.fetch.cache import Cache
    from monitor.suggest.source import TooManyProjects
    from monitor.suggest.watch import suggest_watch

    if "://" in source:
        source = parsed("URL", values.url, source) or source
    else:
        _check_names([re.split(r"\s*[\[<>=!~]", re.sub(r"^\w[\w./-]*::", "", source))[0]])
    cache, clock = Cache(default_cache()), parsed("--now", values.moment, now)
    try:
        suggestion = suggest_watch(source, packages, cache, clock)
    except TooManyProjects as refusal:
        if not sys.stdin.isatty():
            raise
        return _suggested(source, [typer.prompt(refusal.question, prompt_suffix=" ", err=True).strip()], now)
    if re.search("://[^/]*@", source):
        typer.echo(_CREDENTIALS, err=True)
    return template.for_suggestion(*suggestion)


def _check_names(names: list[str]) -> None:
    for name in names:
        if not re.fullmatch(r"\w[\w.-]*", name, re.ASCII):
            shown = "that" if "@" in name else repr(name)
            raise UsageError(f"{shown} is not a package's name; an address starts with https://")
