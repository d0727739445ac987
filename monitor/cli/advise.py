"""`advise`: the newest build that works on a machine."""

import json
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli import query as options
from monitor.cli.options import ConfigPath, Now, parsed
from monitor.errors import UsageError

if TYPE_CHECKING:
    from checks.advice.answers import Advice


class AdviceFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    COMMAND = "command"
    REQUIREMENTS = "requirements"
    PYLOCK = "pylock"
    EXPLICIT = "explicit"


LOCK_FORMATS = {"pip": (AdviceFormat.REQUIREMENTS, AdviceFormat.PYLOCK), "conda": (AdviceFormat.EXPLICIT,)}


def advise(
    subject: options.Subject = None,
    config_path: ConfigPath = None,
    watch: options.WatchName = None,
    indexes: options.Indexes = None,
    channels: options.Channels = None,
    pre: options.Pre = False,
    variant: options.VariantName = None,
    platform: options.PlatformName = None,
    python: options.PythonVersion = None,
    gpu: Annotated[str | None, typer.Option(metavar="NAME", help="Such as A100 or sm_80. Reads the binaries.")] = None,
    driver: options.Driver = None,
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

    config = options.configuration_of(subject, config_path, indexes, channels, pre)
    chosen, machine = options.one_watch(config, watch), options.machine_of(platform, python, gpu, driver)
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
            read_binaries=gpu is not None or bool(chosen.inspect),
            progress=progress,
        )
        lock = write_lock(config, chosen, answer, format, progress) if is_lock and isinstance(answer, Advice) else ""
    if format is AdviceFormat.JSON:
        show([json.dumps({"watch": chosen.name} | answer.to_json() | {"why": redact(answer.why)})])
    elif not isinstance(answer, Advice):
        lines = wrap(redact(f"{answer.headline}. {answer.why}"))
        typer.echo("\n".join(lines), err=format is not AdviceFormat.TEXT)
    elif format is AdviceFormat.TEXT:
        show(_as_text(chosen.name, answer, has_gpu=machine.gpu is not None))
    else:
        show(lock.splitlines() or [answer.offer.command])
    raise typer.Exit(0 if isinstance(answer, Advice) else 1)


def _as_text(watch: str, advice: "Advice", has_gpu: bool) -> list[str]:
    from monitor.cli.output.terminal import wrap
    from monitor.text import redact

    offer = advice.offer
    heading = f"{watch}: {offer.cell.name}" + (f", night of {offer.night}" if offer.night else "")
    note = "" if advice.binaries_read or has_gpu else " Its binaries were not read; --gpu reads them."
    return [heading, "", f"  {offer.command}", "", *wrap(redact(advice.why + note))]
