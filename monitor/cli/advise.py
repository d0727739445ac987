"""`advise`: the newest build that works on a machine."""

import json
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli.options import ConfigPath, Now, configuration, parsed
from monitor.errors import UsageError

if TYPE_CHECKING:
    from checks.advice.choice import Machine


class AdviceFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    COMMAND = "command"


def advise(
    preset: Annotated[str | None, typer.Argument(help="A shipped watch, which needs no configuration.")] = None,
    config_path: ConfigPath = None,
    watch: Annotated[str | None, typer.Option(metavar="NAME", help="Which watch, if there are several.")] = None,
    variant: Annotated[str | None, typer.Option(metavar="V", help="Only this variant, or glob of variants.")] = None,
    platform: Annotated[str | None, typer.Option(metavar="P", help="Such as linux-x86_64.")] = None,
    python: Annotated[str | None, typer.Option(metavar="V", help="Such as 3.12 or 3.13t.")] = None,
    gpu: Annotated[str | None, typer.Option(metavar="NAME", help="Such as A100 or sm_80. Reads the binaries.")] = None,
    driver: Annotated[str | None, typer.Option(metavar="V", help="NVIDIA's driver, such as 550.54.")] = None,
    max_age: Annotated[
        int | None, typer.Option(min=0, max=36500, metavar="DAYS", help="No build older than this.")
    ] = None,
    now: Now = None,
    format: Annotated[
        AdviceFormat, typer.Option(case_sensitive=False, help="`command` prints one line.")
    ] = AdviceFormat.TEXT,
) -> None:
    """Name the newest build that works on a machine, by default this one."""
    from checks.advice.choice import Advice
    from monitor.advise import advise_on
    from monitor.cli.output.terminal import show, wrap
    from monitor.cli.progress import progress_bars
    from monitor.config import values

    config = configuration([preset] if preset else None, config_path)
    chosen, *others = config.select([watch] if watch else None)
    if others:
        raise UsageError(f"--watch: name one of {', '.join(each.name for each in config.watch)}")
    machine = _machine(platform, python, gpu, driver)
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
    if format is AdviceFormat.JSON:
        show([json.dumps({"watch": chosen.name} | answer.to_json())])
    elif not isinstance(answer, Advice):
        lines = wrap(f"{answer.headline}. {answer.why}")
        typer.echo("\n".join(lines), err=format is AdviceFormat.COMMAND)
    elif format is AdviceFormat.COMMAND:
        show([answer.offer.command])
    else:
        offer = answer.offer
        heading = f"{chosen.name}: {offer.cell.name}" + (f", night of {offer.night}" if offer.night else "")
        note = "" if answer.binaries_read or machine.gpu else " Its binaries were not read; --gpu reads them."
        show([heading, "", f"  {offer.command}", "", *wrap(answer.why + note)])
    raise typer.Exit(0 if isinstance(answer, Advice) else 1)


def _machine(platform: str | None, python: str | None, gpu: str | None, driver: str | None) -> "Machine":
    """This machine's GPU and driver stand in only if the question is about this machine's platform and GPU."""
    from checks.advice.choice import Machine
    from checks.cuda.gpus import find_gpu
    from checks.cuda.toolkits import driver_order
    from monitor import machine as local
    from monitor.config import values

    parsed("--driver", driver_order, driver)
    named = parsed("--platform", values.platform, platform) or local.local_platform()
    wanted = parsed("--gpu", find_gpu, gpu)
    own_gpu, own_driver = (
        local.local_gpu() if named == local.local_platform() and not (gpu and driver) else (None, None)
    )
    if wanted and wanted.vendor != "NVIDIA":
        own_driver = None
    return Machine(
        named,
        parsed("--python", values.python, python) or local.local_python(),
        wanted or own_gpu,
        (driver or "").strip() or own_driver,
    )
