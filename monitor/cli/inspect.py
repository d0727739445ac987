"""`inspect`: judge package files, or an environment after it is installed."""

import gc
import glob
import os
from itertools import takewhile
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from monitor.cli.options import Format, ReportFormat, parsed
from monitor.cli.progress import progress_bars
from monitor.errors import UsageError

_PACKAGE_SUFFIXES = (".whl", ".conda", ".tar.bz2")


class InspectCommand(TyperCommand):
    """A shell expands `--previous old/*.whl` to several words, of which an option would take only the first."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        files = [word for word in args if word.endswith(_PACKAGE_SUFFIXES) or os.path.isdir(word)]  # noqa: PTH112
        words: list[str] = []
        for number, word in enumerate(args):
            earlier = [index for index in range(number - 1) if args[index] == "--previous"][-1:]
            if any(number < index + 1 + len(_expansion(args[index + 1 :], files)) for index in earlier):
                words.append("--previous")
            words.append(word)
        return super().parse_args(ctx, words)


def _expansion(words: list[str], files: list[str]) -> list[str]:
    """Take the words that go with the first: those of its folder, or of its version if all files share the folder."""
    folder = Path(words[0]).parent
    run = list(takewhile(lambda word: word.endswith(_PACKAGE_SUFFIXES) and Path(word).parent == folder, words))
    if any(Path(file).parent != folder or not file.endswith(_PACKAGE_SUFFIXES) for file in files):
        return run
    return list(takewhile(lambda word: Path(word).name.split("-")[:2] == Path(words[0]).name.split("-")[:2], run))


def inspect(
    files: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[FILE]...",
            help="Wheels or conda packages, by path or URL; or an environment's folder. [default: the active one]",
            show_default=False,
        ),
    ] = None,
    previous: Annotated[
        list[str] | None, typer.Option(metavar="FILE...", help="Earlier builds of the packages, to compare with.")
    ] = None,
    modules: Annotated[
        list[str] | None,
        typer.Option("--import", metavar="MODULE", help="A module that must import; may be repeated."),
    ] = None,
    gpu: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A GPU that the builds must run on; may be repeated.")
    ] = None,
    driver: Annotated[
        str | None, typer.Option(metavar="V", help="NVIDIA's driver that the builds must run with, such as 550.54.")
    ] = None,
    smoke: Annotated[bool, typer.Option("--smoke", help="Also really import them, in a sandbox.")] = False,
    config_path: Annotated[
        Path | None, typer.Option("--config", metavar="FILE", help="Take the cache and the sandbox from this file.")
    ] = None,
    output: ReportFormat = Format.TEXT,
) -> None:
    """Judge whether packages would import and load, and on which GPUs.

    Files count as one install for each platform and Python among them. A folder is a virtual or conda environment,
    judged with this machine's libraries and LD_LIBRARY_PATH. Nothing in them is executed, unless you pass --smoke.
    """
    from checks.cuda.gpus import find_gpu
    from checks.cuda.toolkits import driver_order
    from monitor.cli.output.inspections import render
    from monitor.config.load import load_config
    from monitor.config.settings import Config
    from monitor.config.values import module
    from monitor.inspect import InspectOptions, inspect_environment, inspect_files
    from monitor.inspection.environment import active_environment

    gc.enable()
    for name in gpu or ():
        parsed("--gpu", find_gpu, name)
    driver = driver.strip() if driver and parsed("--driver", driver_order, driver) else None
    imports = (parsed("--import", module, name.strip()) for names in modules or () for name in names.split(","))
    config = load_config(config_path, needs_watch=False) if config_path else Config()
    options = InspectOptions(
        _expanded(previous or []), tuple(filter(None, imports)), tuple(gpu or ()), driver, smoke, config
    )
    files = _expanded(files or [])
    with progress_bars() as progress:
        if files and not any(map(os.path.isdir, files)):
            inspection = inspect_files(files, options, progress)
        elif len(files) > 1:
            raise UsageError("give one environment's folder, or files; not several folders, or both")
        else:
            inspection = inspect_environment(Path(files[0]) if files else active_environment(), options, progress)
    typer.echo(render(inspection, output))
    raise typer.Exit(int(any(finding.is_error for finding in inspection.findings)))


def _expanded(arguments: list[str]) -> list[str]:
    """Expand the globs that no shell has, and a folder of packages that is no environment."""
    files = []
    for argument in arguments:
        is_folder = os.path.isdir(argument)  # noqa: PTH112  (a URL can be too long for Path.is_dir)
        pattern = f"{glob.escape(argument)}/*" if is_folder else argument
        found = sorted(name for name in glob.glob(pattern) if name.endswith(_PACKAGE_SUFFIXES))  # noqa: PTH207
        is_environment = is_folder and any(Path(argument, mark).exists() for mark in ("pyvenv.cfg", "conda-meta"))
        files += found if found and not is_environment else [argument]
    return files
