"""`advise`: the newest build that works on a machine."""

import json
from dataclasses import replace
from enum import StrEnum
from typing import Annotated, Any

import typer

from monitor.cli import completion
from monitor.cli.options import value_option, with_option_group
from monitor.cli.output.terminal import show, wrap
from monitor.cli.query import QueryOptions
from monitor.errors import UsageError
from monitor.text import redact


class AdviceFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    COMMAND = "command"
    REQUIREMENTS = "requirements"
    PYLOCK = "pylock"
    EXPLICIT = "explicit"


LOCK_FORMATS = {"pip": (AdviceFormat.REQUIREMENTS, AdviceFormat.PYLOCK), "conda": (AdviceFormat.EXPLICIT,)}
_NAMES_HELP = "A shipped watch, or projects to install together; neither needs a configuration."
_RELEASE = "For a release in place of a preset's nightly, name the project and add `--index pypi`."


@with_option_group
def advise(
    options: QueryOptions,
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[PRESET|PROJECT...]", help=_NAMES_HELP, autocompletion=completion.presets),
    ] = None,
    glibc: Annotated[Any, value_option("--glibc", "V", "system_version", "[default: this machine's]")] = None,
    max_age: Annotated[int | None, typer.Option(min=0, max=36500, metavar="DAYS", help="No older build.")] = None,
    format: Annotated[
        AdviceFormat,
        typer.Option(case_sensitive=False, help="`command` prints one line; the last three lock the whole install."),
    ] = AdviceFormat.TEXT,
) -> None:
    """Name the newest build that works on a machine. By default that is this one."""
    from checks.advice.answers import Advice
    from monitor.advise import advise_on, write_lock

    is_lock = any(format in formats for formats in LOCK_FORMATS.values())
    with options.query(names or ()) as query:
        config, watch, machine = query.config, query.watch, replace(query.machine, glibc=glibc or query.machine.glibc)
        if is_lock and format not in LOCK_FORMATS[watch.kind]:
            raise UsageError(f"--format: a {watch.kind} install is locked as {' or '.join(LOCK_FORMATS[watch.kind])}")
        answer = advise_on(
            config,
            watch,
            machine,
            variant=query.variant,
            max_age=max_age,
            now=query.now,
            read_binaries=machine.gpu is not None or (bool(watch.inspect) and not names),
            progress=query.progress,
        )
        advice = answer if isinstance(answer, Advice) else None
        lock = write_lock(config, watch, advice, format, query.progress) if is_lock and advice else ""
    is_preset, held = bool(names and watch.preset), list(map(redact, advice.held_back if advice else ()))
    if format is AdviceFormat.JSON:
        worded = {"why": " ".join([redact(answer.why), *held]), "held_back": held}
        show([json.dumps({"watch": watch.name, "preset": watch.preset} | answer.to_json() | worded)])
    elif not isinstance(answer, Advice):
        lines = wrap(redact(f"{answer.headline}. {answer.why}{f' {_RELEASE}' * is_preset}"))
        typer.echo("\n".join(lines), err=format is not AdviceFormat.TEXT)
    elif format is AdviceFormat.TEXT:
        offer, notes = answer.offer, [f"Held back from the newest: {' '.join(held)}" * bool(held), redact(answer.why)]
        if is_preset:
            night = f", night of {offer.night}" if offer.night else ""
            notes.append(f"This is the preset {watch.name} ({offer.cell.variant}{night}). {_RELEASE}")
        show([offer.command, "", *(line for note in notes for line in wrap(note))])
    else:
        show(lock.splitlines() or [answer.offer.command])
    raise typer.Exit(0 if advice else 1)
