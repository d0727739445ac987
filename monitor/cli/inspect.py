"""`inspect`: judge package files before they are uploaded, or an environment after it is installed."""

import gc
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli.options import Format, ReportFormat, parsed
from monitor.cli.progress import progress_bars
from monitor.errors import MonitorError, UsageError
from monitor.progress import Progress

if TYPE_CHECKING:
    from checks.model.binary import Binary


def inspect(
    files: Annotated[
        list[str],
        typer.Argument(
            metavar="FILE...", help="Wheels or conda packages, by path or URL; or one environment's folder."
        ),
    ],
    previous: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="An earlier build of one of the packages, to compare with; may be repeated."),
    ] = None,
    gpu: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A GPU that the builds must run on; may be repeated.")
    ] = None,
    output: ReportFormat = Format.TEXT,
) -> None:
    """Judge whether packages would load, and on which GPUs.

    The files count as one install. A folder is a virtual or conda environment, judged with this machine's
    libraries and LD_LIBRARY_PATH. Nothing in them is executed.
    """
    from checks.cuda.gpus import find_gpu
    from checks.rules.inspection import inspect_binaries
    from monitor.binaries.environment import read_environment
    from monitor.cli.output.inspections import render

    gc.enable()
    required = {found for name in gpu if (found := parsed("--gpu", find_gpu, name))} if gpu else None
    environment = None
    with progress_bars() as progress:
        if not any(os.path.isdir(file) for file in files):  # noqa: PTH112  (a URL can be too long for Path.is_dir)
            binaries, earlier = _read_files(files, previous or [], progress)
        elif len(files) > 1:
            raise UsageError("give one environment's folder, or files; not several folders, or both")
        else:
            binaries, environment = read_environment(Path(files[0]), os.environ.get("LD_LIBRARY_PATH", ""), progress)
            _, earlier = _read_files([], previous, progress) if previous else ([], [])
    for binary in earlier:
        if all(binary.package != each.package for each in binaries):
            raise UsageError(f"--previous: {binary.file} is not a build of any package that is inspected")
    inspection = inspect_binaries(binaries, earlier, required, environment)
    typer.echo(render(inspection, output, installed=environment is not None))
    raise typer.Exit(int(any(finding.is_error for finding in inspection.findings)))


def _read_files(files: list[str], previous: list[str], progress: Progress) -> tuple[list["Binary"], list["Binary"]]:
    from checks.model.evidence import Unknown
    from monitor.binaries import CacheStore, Reader
    from monitor.binaries.given import credentials_in, given_file
    from monitor.config.settings import default_cache
    from monitor.fetch.cache import Cache
    from monitor.fetch.client import Http
    from monitor.fetch.ranges import FileNotServed

    files = list(dict.fromkeys(files))
    cache = Cache(default_cache())
    try:
        with Http(cache, credentials_in((*files, *previous))) as http:
            given = [given_file(argument, http) for argument in (*files, *previous)]
            for group in (given[: len(files)], given[len(files) :]):
                seen: dict[str, str] = {}
                for each in group:
                    if seen.setdefault(each.name, each.file) != each.file:
                        raise UsageError(
                            f"{seen[each.name]} and {each.file} are builds of one package, which no install holds "
                            "together. Inspect them one at a time, or name the earlier one with --previous"
                        )
            binaries = Reader(http, CacheStore(cache), progress).gather(given)
    except (FileNotServed, Unknown) as error:
        raise MonitorError(str(error)) from None
    cache.prune()
    return binaries[: len(files)], binaries[len(files) :]
