"""`advise`: the newest build that works on a machine."""

import json
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli import completion
from monitor.cli import query as options
from monitor.cli.options import ConfigPath, Now, parsed
from monitor.errors import UsageError

if TYPE_CHECKING:
    from checks.advice.answers import Advice
    from monitor.config.watch import Watch


class AdviceFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    COMMAND = "command"
    REQUIREMENTS = "requirements"
    PYLOCK = "pylock"
    EXPLICIT = "explicit"


_RELEASE = "For a release in place of a preset's nightly, name the project and add `--index pypi`."
LOCK_FORMATS = {"pip": (AdviceFormat.REQUIREMENTS, AdviceFormat.PYLOCK), "conda": (AdviceFormat.EXPLICIT,)}


def advise(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[PRESET|PROJECT...]",
            help="A shipped watch, or projects to install together; neither needs a configuration.",
            autocompletion=completion.presets,
        ),
    ] = None,
    config_path: ConfigPath = None,
    watch: options.WatchName = None,
    indexes: options.Indexes = None,
    channels: options.Channels = None,
    pre: options.Pre = False,
    variant: options.VariantName = None,
    platform: options.PlatformName = None,
    python: options.PythonVersion = None,
    gpu: options.GpuName = None,
    driver: options.Driver = None,
    glibc: Annotated[str | None, typer.Option(metavar="V", help="Such as 2.28.  [default: this machine's]")] = None,
    max_age: Annotated[
        int | None, typer.Option(min=0, max=36500, metavar="DAYS", help="No build older than this.")
    ] = None,
    now: Now = None,
    format: Annotated[
        AdviceFormat,
        typer.Option(case_sensitive=False, help="`command` prints one line; the last three lock the whole install."),
    ] = AdviceFormat.TEXT,
) -> None:
    """Name the newest build that works on a machine, by default this one."""
    from checks.advice.answers import Advice
    from monitor.advise import advise_on, write_lock
    from monitor.cli.output.terminal import show, wrap
    from monitor.cli.progress import progress_bars
    from monitor.config import values
    from monitor.text import redact

    config = options.configuration_of(names, config_path, indexes, channels, pre)
    chosen, machine = options.one_watch(config, watch), options.machine_of(platform, python, gpu, driver, glibc)
    is_lock = any(format in formats for formats in LOCK_FORMATS.values())
    if is_lock and format not in LOCK_FORMATS[chosen.kind]:
        raise UsageError(f"--format: a {chosen.kind} install is locked as {' or '.join(LOCK_FORMATS[chosen.kind])}")
    with progress_bars() as progress:
        answer = advise_on(
            config,
            chosen,
            machine,
            variant=parsed("--variant", values.variant, variant),
            max_age=max_age,
            now=parsed("--now", values.moment, now),
            read_binaries=machine.gpu is not None or (bool(chosen.inspect) and not names),
            progress=progress,
        )
        lock = write_lock(config, chosen, answer, format, progress) if is_lock and isinstance(answer, Advice) else ""
    is_preset = bool(names and chosen.preset)
    if format is AdviceFormat.JSON:
        held = list(map(redact, answer.held_back)) if isinstance(answer, Advice) else []
        worded = {"why": " ".join([redact(answer.why), *held]), "held_back": held}
        show([json.dumps({"watch": chosen.name, "preset": chosen.preset} | answer.to_json() | worded)])
    elif not isinstance(answer, Advice):
        lines = wrap(redact(f"{answer.headline}. {answer.why}{f' {_RELEASE}' * is_preset}"))
        typer.echo("\n".join(lines), err=format is not AdviceFormat.TEXT)
    elif format is AdviceFormat.TEXT:
        show(_as_text(chosen, answer, is_preset))
    else:
        show(lock.splitlines() or [answer.offer.command])
    raise typer.Exit(0 if isinstance(answer, Advice) else 1)


def _as_text(watch: "Watch", advice: "Advice", is_preset: bool) -> list[str]:
    from monitor.cli.output.terminal import wrap
    from monitor.text import redact

    offer = advice.offer
    lines = [offer.command, ""]
    if advice.held_back:
        lines += wrap(redact(f"Held back from the newest: {' '.join(advice.held_back)}"))
    lines += wrap(redact(advice.why))
    if is_preset:
        night = f"{offer.cell.variant}, night of {offer.night}" if offer.night else offer.cell.variant
        lines += wrap(f"This is the preset {watch.name} ({night}). {_RELEASE}")
    return lines
