"""`init` and `explain`, for someone who has the command and no checkout of the manual."""

import sys
from difflib import get_close_matches
from typing import Annotated

import typer

from monitor.cli import options
from monitor.cli.options import Several, argument, offer_checks, offer_presets, option
from monitor.cli.terminal import tell
from monitor.errors import UsageError, explained
from monitor.manual import explanations

_INDEX_HELP = "With a path: the index or channel of each --package's nightlies."
_GITHUB_HELP = "Also write a GitHub workflow; alone, for the file that is there."
_SOURCE_HELP = (
    "Your own project: a folder, pyproject.toml, requirements file or environment.yml. Or a preset; "
    "a package on your default index, by its name, page or NAME==VERSION; CHANNEL::PACKAGE for conda; "
    "or the address of an index, page of wheels or channel.  [default: pytorch]"
)


def init(
    source: Annotated[str | None, argument("[PATH|PRESET|NAME|URL]", _SOURCE_HELP, offer_presets)] = None,
    package: Annotated[Several, option("--package NAME", "Watch this one; may be repeated.")] = None,
    index: Annotated[str | None, option("--index URL", _INDEX_HELP)] = None,
    github: Annotated[bool, option("--github", _GITHUB_HELP)] = False,
    config_path: options.ConfigPath = None,
    now: options.Now = None,
    force: Annotated[bool, option("--force", "Overwrite the file if it exists.")] = False,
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
        with explained(OSError, UsageError, f"cannot write {path}"):
            path.write_text(first_file(suggestion, typed, github, tell), encoding="utf-8")
        command = "pin" if "project" in suggestion.keys else "scan"
        flags = " --no-alerts" * github + f" --config {path}" * bool(config_path)
        typer.echo(f"Wrote {path}. Look it over, then run: nightly-monitor {command}{flags}")
    if github:
        typer.echo("\n".join(write_workflow(path, load_config(path), force)))


def explain(check: Annotated[str, argument(None, "With none, list them.", offer_checks)] = "") -> None:
    """Say what a check finds, and how to fix it."""
    from rich.console import Console
    from rich.markdown import Markdown

    entries, name = explanations(), check.strip().lower()
    if not name:
        typer.echo("\n".join(entries))
    elif name in entries:
        Console().print(Markdown(f"**{name}**\n\n{entries[name]}"))
    else:
        [nearest] = get_close_matches(name, entries, n=1, cutoff=0)
        raise UsageError(f"no check is named {check!r}; the nearest is {nearest}")
