"""`init`: write a first `monitor.toml`."""

import sys
from typing import Annotated

import typer

from monitor.cli import completion
from monitor.cli.logs import tell
from monitor.cli.options import ConfigPath, Now
from monitor.errors import UsageError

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
    package: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Watch this one; may be repeated.")] = None,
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
    from monitor.branch.workflow import repository_for, write_workflow
    from monitor.config.load import DEFAULT_PATH, load_config
    from monitor.suggest.file import first_file
    from monitor.suggest.request import suggest
    from monitor.suggest.source import TooManyProjects

    path, typed = config_path or DEFAULT_PATH, (source or "pytorch").strip()
    if source or package or index or not (github and path.exists()):
        if path.exists() and not force:
            raise UsageError(f"{path} exists; --force overwrites it, and --config names another file")
        if github:
            repository_for(path, force)  # a refusal comes before anything is written
        try:
            suggestion = suggest(typed, package or [], index, path, now)
        except TooManyProjects as refusal:
            if not sys.stdin.isatty():
                raise
            suggestion = suggest(typed, [typer.prompt(refusal.question, prompt_suffix=" ", err=True)], index, path, now)
        try:
            path.write_text(first_file(suggestion, typed, github, tell), encoding="utf-8")
        except OSError as error:
            raise UsageError(f"cannot write {path}: {error.strerror}") from None
        command = "pin" if "project" in suggestion.keys else "scan"
        flags = " --no-alerts" * github + f" --config {path}" * bool(config_path)
        typer.echo(f"Wrote {path}. Look it over, then run: nightly-monitor {command}{flags}")
    if github:
        typer.echo("\n".join(write_workflow(path, load_config(path), force)))
