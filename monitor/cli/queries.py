"""`advise`, `diff` and `bisect`, which each ask about one install on one machine."""

import gc
import json
import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer.core import TyperCommand

from monitor.cli import options
from monitor.cli.options import Several, argument, offer_gpus, offer_presets, option, with_option_group
from monitor.cli.terminal import progress_bars, show, show_as, tell, wrap
from monitor.errors import UsageError
from monitor.text import redact

if TYPE_CHECKING:
    from monitor.lookup import Query

_GPU_HELP = "Such as A100, sm_80 or none.  [default: this machine's]"
AdviceFormat = Literal["text", "json", "command", "requirements", "pylock", "explicit"]
LOCK_FORMATS = {"pip": ("requirements", "pylock"), "conda": ("explicit",)}
_NAMES_HELP = "A shipped watch, or projects to install together; neither needs a configuration."
_RELEASE = "For a release in place of a preset's nightly, name the project and add `--index pypi`."
_NO_COMMAND = "give the command to run after --, as in: bisect pytorch -- python test.py"
_FORMAT_HELP = "`command` prints one line; the last three lock the whole install."
_INDEX_HELP = "A project's index; repeat for extra ones.  [default: pypi]"
_WITH_HELP = "Also install this, such as pytest; may be repeated."
_TIMEOUT_HELP = "A longer run is bad.  [default: test_timeout, or none]"
_SUBJECT_HELP = "A shipped watch or any project; neither needs a configuration."

Subject = Annotated[str | None, argument("[PRESET|PROJECT]", _SUBJECT_HELP, offer_presets)]
Full = Annotated[bool, option("--full", "Print every package, file and symbol that changed.")]


@dataclass(frozen=True)
class QueryOptions:
    config_path: options.ConfigPath = None
    watch: options.WatchName = None
    index: Annotated[Several, option("--index URL", _INDEX_HELP)] = None
    channel: Annotated[Several, option("--channel NAME", "A project's conda channel; may be repeated.")] = None
    pre: Annotated[bool, option("--pre", "Take a project's pre-releases too.")] = False
    variant: options.VariantName = None
    platform: Annotated[str | None, option("--platform P", "Such as linux-x86_64.", "platform")] = None
    python: options.PythonVersion = None
    gpu: Annotated[str | None, option("--gpu NAME", _GPU_HELP, offer=offer_gpus)] = None
    driver: options.Driver = None
    now: options.Now = None

    @contextmanager
    def query(self, names: Sequence[str], *, any_python: bool = False) -> Iterator["Query"]:
        """With `any_python`, one that the watch supports stands in for this machine's."""
        from monitor.config.load import one_install_config
        from monitor.diff import python_for
        from monitor.lookup import Query
        from monitor.machine import machine_of

        config = one_install_config(names, self.config_path, self.index or (), self.channel or (), self.pre)
        watch = config.only(self.watch)
        python = self.python or (python_for(watch) if any_python else None)
        machine = machine_of(python, self.platform, self.gpu, self.driver)
        with progress_bars() as progress:
            yield Query(config, watch, machine, self.variant, self.now, progress)


@with_option_group
def advise(
    asked: QueryOptions,
    names: Annotated[Several, argument("[PRESET|PROJECT...]", _NAMES_HELP, offer_presets)] = None,
    glibc: Annotated[Any, option("--glibc V", "[default: this machine's]", "system_version")] = None,
    max_age: Annotated[int | None, option("--max-age DAYS", "No older build.", min=0, max=36500)] = None,
    format: Annotated[AdviceFormat, option("--format", _FORMAT_HELP)] = "text",
) -> None:
    """Name the newest build that works on a machine. By default that is this one."""
    from checks.advice.answers import Advice
    from monitor.advise import advice_for, write_lock

    is_lock = any(format in formats for formats in LOCK_FORMATS.values())
    with asked.query(names or ()) as query:
        config, watch, machine = query.config, query.watch, replace(query.machine, glibc=glibc or query.machine.glibc)
        if is_lock and format not in LOCK_FORMATS[watch.kind]:
            raise UsageError(f"--format: a {watch.kind} install is locked as {' or '.join(LOCK_FORMATS[watch.kind])}")
        read_binaries = machine.gpu is not None or (bool(watch.inspect) and not names)
        answer = advice_for(replace(query, machine=machine), max_age, read_binaries)
        advice = answer if isinstance(answer, Advice) else None
        lock = write_lock(config, watch, advice, format, query.progress) if is_lock and advice else ""
    is_preset, held = bool(names and watch.preset), list(map(redact, advice.held_back if advice else ()))
    if format == "json":
        worded = {"why": " ".join([redact(answer.why), *held]), "held_back": held}
        show([json.dumps({"watch": watch.name, "preset": watch.preset} | answer.to_json() | worded)])
    elif not isinstance(answer, Advice):
        lines = wrap(redact(f"{answer.headline}. {answer.why}{f' {_RELEASE}' * is_preset}"))
        typer.echo("\n".join(lines), err=format != "text")
    elif format == "text":
        offer, notes = answer.offer, [f"Held back from the newest: {' '.join(held)}" * bool(held), redact(answer.why)]
        if is_preset:
            night = f", night of {offer.night}" if offer.night else ""
            notes.append(f"This is the preset {watch.name} ({offer.cell.variant}{night}). {_RELEASE}")
        show([offer.command, "", *(line for note in notes for line in wrap(note))])
    else:
        show(lock.splitlines() or [answer.offer.command])
    raise typer.Exit(0 if advice else 1)


@with_option_group
def diff(
    asked: QueryOptions,
    old: Annotated[date, option("--from NIGHT", "Such as 2025-06-08.", "day")],
    subject: Subject = None,
    new: Annotated[date | None, option("--to NIGHT", "[default: the newest night]", "day")] = None,
    inspect: Annotated[bool, option("--inspect", "Read the libraries, for GPUs and symbols.")] = False,
    full: Full = False,
    format: options.ReportFormat = "text",
) -> None:
    """Say what changed in an install between two nights."""
    from monitor.cli.output.diffs import diff_lines
    from monitor.diff import diff_nights

    with asked.query([subject] if subject else [], any_python=True) as query:
        found = diff_nights(query, old, new, inspect)
    show_as(format, found.to_json(), diff_lines(found, format, full))
    raise typer.Exit(0 if found.is_complete else 3)


class CommandAfterDashes(TyperCommand):
    """Keeps all that follows `--` apart, or its first word would be taken for the optional preset."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        dashes = args.index("--") if "--" in args else len(args)
        ctx.meta["command"], ctx.allow_extra_args = args[dashes + 1 :], True
        return super().parse_args(ctx, args[:dashes])

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- COMMAND...]"]


@with_option_group
def bisect(
    context: typer.Context,
    asked: QueryOptions,
    subject: Subject = None,
    good: Annotated[date | None, option("--good NIGHT", "It passes.  [default: search back]", "day")] = None,
    bad: Annotated[date | None, option("--bad NIGHT", "It fails.  [default: the newest]", "day")] = None,
    tools: Annotated[Several, option("--with REQUIREMENT", _WITH_HELP)] = None,
    timeout: Annotated[timedelta | None, option("--timeout TIME", _TIMEOUT_HELP, "age_limit")] = None,
    full: Full = False,
    verbose: options.Verbose = False,
    format: options.ReportFormat = "text",
) -> None:
    """Find the night and the package that made a command fail.

    Each night that is tried is installed, and the command runs with it first on PATH, in no sandbox.
    Exit status 0 is good, 125 skips the night, and any other is bad. With no command, the watch's test runs;
    -v shows its output.
    """
    from checks.bisection import NotAsStated
    from monitor.bisect import bisect_nights
    from monitor.cli.output.diffs import bisection_lines
    from monitor.project.runner import Command

    if context.args:
        raise UsageError(_NO_COMMAND)
    gc.enable()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a cancelled job cleans up as Ctrl-C does
    try:
        with asked.query([subject] if subject else [], any_python=True) as query:
            if not ((words := context.meta["command"]) or query.watch.test):
                raise UsageError(f"{_NO_COMMAND}; or give the watch a test")
            command = Command(words) if words else Command.of_test(query.watch)
            found = bisect_nights(query, good, bad, replace(command, limit=timeout or command.limit), tools or (), tell)
    except NotAsStated as error:
        tell(f"Nothing to search: {error}.")
        raise typer.Exit(1) from None
    show_as(format, found.to_json(), bisection_lines(found, format, full))
