"""`inspect`: judge package files, or an environment after it is installed."""

import gc
import glob
import os
from itertools import takewhile
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from monitor.cli import options
from monitor.cli.options import Several, argument, offer_gpus, option
from monitor.cli.terminal import progress_bars, show
from monitor.errors import UsageError, parsed

_PACKAGE_SUFFIXES = (".whl", ".conda", ".tar.bz2")
_FILES_HELP = "An environment's folder or Python, by default the active one; or packages, by path or URL."
_GPU_HELP = "A GPU to run on, or none; may be repeated.  [default: for an environment, this machine's]"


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
    files: Annotated[Several, argument("[FILE]...", _FILES_HELP)] = None,
    previous: Annotated[Several, option("--previous FILE...", "Builds to compare with.")] = None,
    modules: Annotated[Several, option("--import MODULE", "A module that must import; may be repeated.")] = None,
    gpu: Annotated[Several, option("--gpu NAME", _GPU_HELP, offer=offer_gpus)] = None,
    driver: options.Driver = None,
    smoke: Annotated[bool, option("--smoke", "Really import them, and a repair, in a sandbox.")] = False,
    offline: Annotated[bool, option("--offline", "Do not look for a repair, which asks the index.")] = False,
    index: Annotated[Several, option("--index URL", "For a repair.  [default: pypi]")] = None,
    channel: Annotated[Several, option("--channel NAME", "For a repair with conda.  [default: those in use]")] = None,
    config: Annotated[Path | None, option("--config FILE", "Take the cache and the sandbox from it.")] = None,
    verbose: options.Verbose = False,
    output: options.ReportFormat = "text",
) -> None:
    """Say why an environment or package would not import or use a GPU.

    An environment is judged with this machine's libraries, LD_LIBRARY_PATH, GPU and driver, and gets a command that
    mends it; nothing is changed. Files count as one install for each platform and Python among them. Nothing is
    executed, unless you pass --smoke.
    """
    from monitor.cli.output.inspections import after_causes, cause_lines, report_lines
    from monitor.config.load import config_or_defaults
    from monitor.config.values import module
    from monitor.inspect import InspectOptions, inspect_environment, inspect_files
    from monitor.inspection.environment import active_environment, environment_at
    from monitor.inspection.outcome import Inspection
    from monitor.machine import gpus_of

    files = _expanded(files or [])
    folders = list(filter(None, map(environment_at, files))) if files else [active_environment()]
    if folders and files[1:]:
        raise UsageError("give one environment's folder, or files; not several folders, or both")
    gpus, driver = gpus_of(gpu or [], driver, detect=bool(folders))
    imports = tuple(parsed("--import", module, name) for names in modules or () for name in names.split(","))
    settings, earlier = config_or_defaults(config), _expanded(previous or [])
    asked = InspectOptions(earlier, imports, tuple(gpus), driver, smoke, settings, index or (), channel or (), offline)
    is_answer_first = bool(folders) and output == "text"

    def diagnosed(inspection: Inspection) -> None:
        show(cause_lines(inspection) if is_answer_first else ())
        gc.enable()  # a search for a repair may last

    with progress_bars() as progress:
        if folders:
            inspection = inspect_environment(folders[0], asked, progress, diagnosed)
        else:
            gc.enable()
            inspection = inspect_files(files, asked, progress)
    report = report_lines(inspection, output) if verbose or not is_answer_first else []
    show(after_causes(inspection, report) if is_answer_first else report)
    raise typer.Exit(int(any(finding.is_error for finding in inspection.findings)))


def _expanded(words: list[str]) -> list[str]:
    """Expand the globs that no shell has, and a folder of packages that is no environment."""
    files = []
    for word in words:
        is_folder = os.path.isdir(word)  # noqa: PTH112  (a URL can be too long for Path.is_dir)
        pattern = f"{glob.escape(word)}/*" if is_folder else word
        found = sorted(name for name in glob.glob(pattern) if name.endswith(_PACKAGE_SUFFIXES))  # noqa: PTH207
        is_environment = is_folder and any(Path(word, mark).exists() for mark in ("pyvenv.cfg", "conda-meta"))
        files += found if found and not is_environment else [word]
    return files
