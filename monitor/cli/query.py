"""The options with which `advise`, `diff` and `bisect` name a watch and a machine."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli.options import configuration, parsed
from monitor.errors import UsageError

if TYPE_CHECKING:
    from checks.advice.answers import Machine
    from monitor.config.settings import Config
    from monitor.config.watch import Watch

Subject = Annotated[
    str | None,
    typer.Argument(metavar="[PRESET|PROJECT]", help="A shipped watch or any project; neither needs a configuration."),
]
WatchName = Annotated[str | None, typer.Option("--watch", metavar="NAME", help="Which watch, if there are several.")]
Indexes = Annotated[
    list[str] | None,
    typer.Option("--index", metavar="URL", help="A project's index; repeat it for extra ones.  [default: pypi]"),
]
Channels = Annotated[
    list[str] | None, typer.Option("--channel", metavar="NAME", help="A project's conda channel; may be repeated.")
]
Pre = Annotated[bool, typer.Option("--pre", help="Take a project's pre-releases too.")]
VariantName = Annotated[str | None, typer.Option("--variant", metavar="V", help="Only this variant, or glob of them.")]
PlatformName = Annotated[str | None, typer.Option("--platform", metavar="P", help="Such as linux-x86_64.")]
PythonVersion = Annotated[str | None, typer.Option("--python", metavar="V", help="Such as 3.12 or 3.13t.")]
GpuName = Annotated[str | None, typer.Option("--gpu", metavar="NAME", help="Such as A100 or sm_80.")]
Driver = Annotated[str | None, typer.Option("--driver", metavar="V", help="NVIDIA's driver, such as 550.54.")]


def one_watch(config: "Config", name: str | None) -> "Watch":
    chosen, *others = config.select([name] if name else None)
    if others:
        raise UsageError(f"--watch: name one of {', '.join(watch.name for watch in config.watch)}")
    return chosen


def configuration_of(
    subject: str | None, path: Path | None, indexes: list[str] | None, channels: list[str] | None, pre: bool
) -> "Config":
    """Configure a preset, a project, or with neither the file. With a source, a preset's name is a project's."""
    from monitor.config.presets import preset_names
    from monitor.config.projects import project_config

    has_source = bool(indexes or channels or pre)
    if subject is None and has_source:
        raise UsageError("--index, --channel and --pre go with a project's name")
    if subject is None or path or (subject.strip().lower() in preset_names() and not has_source):
        return configuration([subject] if subject else None, path)
    return project_config(subject, indexes or [], channels or [], pre)


def machine_of(platform: str | None, python: str | None, gpu: str | None, driver: str | None) -> "Machine":
    """Fill in what is left out from this machine; its GPU and driver only if the question is about its platform."""
    from checks.advice.answers import Machine
    from checks.cuda.gpus import find_gpu
    from checks.cuda.toolkits import driver_order
    from monitor import machine as local
    from monitor.config import values

    version = parsed("--driver", driver_order, driver)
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
        (driver or "").strip() if version else own_driver,
    )
