"""The options with which `advise`, `diff` and `bisect` name a watch and a machine."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli import completion
from monitor.cli.options import configuration, parsed
from monitor.errors import UsageError

if TYPE_CHECKING:
    from checks.advice.answers import Machine
    from checks.cuda.gpus import Gpu
    from monitor.config.settings import Config
    from monitor.config.watch import Watch

Subject = Annotated[
    str | None,
    typer.Argument(
        metavar="[PRESET|PROJECT]",
        help="A shipped watch or any project; neither needs a configuration.",
        autocompletion=completion.presets,
    ),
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
GpuName = Annotated[
    str | None,
    typer.Option(
        "--gpu",
        metavar="NAME",
        help="Such as A100, sm_80 or none.  [default: this machine's]",
        autocompletion=completion.gpus,
    ),
]
Driver = Annotated[str | None, typer.Option("--driver", metavar="V", help="NVIDIA's driver, such as 550.54.")]


def one_watch(config: "Config", name: str | None) -> "Watch":
    chosen, *others = config.select([name] if name else None)
    if others:
        raise UsageError(f"--watch: name one of {', '.join(watch.name for watch in config.watch)}")
    return chosen


def configuration_of(
    subject: str | Sequence[str] | None,
    path: Path | None,
    indexes: list[str] | None,
    channels: list[str] | None,
    pre: bool,
) -> "Config":
    """Configure a preset, projects, or with neither the file. With a source or other names, no name is a preset's."""
    from monitor.config.presets import preset_names
    from monitor.config.projects import project_config

    names, has_source = [subject] if isinstance(subject, str) else list(subject or ()), bool(indexes or channels or pre)
    if has_source and not names:
        raise UsageError("--index, --channel and --pre go with a project's name")
    if not names or path or (names[0].strip().lower() in preset_names() and not (has_source or names[1:])):
        return configuration(names, path)
    return project_config(names, indexes or [], channels or [], pre)


def machine_of(
    platform: str | None, python: str | None, gpu: str | None, driver: str | None, glibc: str | None = None
) -> "Machine":
    """Fill in what is left out from this machine: its GPU if the platform is its own, its system if none is named."""
    from checks.advice.answers import Machine
    from monitor import machine as local
    from monitor.config import values

    named = parsed("--platform", values.platform, platform) or local.local_platform()
    gpus, driver = gpus_of([gpu] if gpu is not None else [], driver, detect=named == local.local_platform())
    python = parsed("--python", values.python, python) or local.local_python()
    system = (None, None, None) if platform else (local.local_glibc(), local.local_macos(), local.local_archspec())
    given = parsed("--glibc", values.system_version, glibc)
    return Machine(named, python, next(iter(gpus), None), driver, given or system[0], *system[1:])


def gpus_of(names: list[str], driver: str | None, *, detect: bool) -> "tuple[list[Gpu], str | None]":
    """Read `--gpu` and `--driver`. With `detect`, what is left out comes from `nvidia-smi`."""
    from checks.cuda.gpus import find_gpu
    from checks.cuda.toolkits import driver_in
    from monitor.machine import local_gpu

    driver = parsed("--driver", driver_in, driver)
    gpus = [gpu for name in names if name.strip().lower() != "none" and (gpu := parsed("--gpu", find_gpu, name))]
    may_be_nvidia = not names or any(gpu.vendor == "NVIDIA" for gpu in gpus)
    own_gpu, own_driver = local_gpu() if detect and may_be_nvidia and not (gpus and driver) else (None, None)
    return gpus or list(filter(None, [own_gpu])), driver or own_driver
