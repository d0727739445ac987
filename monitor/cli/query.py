"""The options with which `advise`, `diff` and `bisect` name a watch and a machine."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli import completion
from monitor.cli.options import ConfigPath, Now, value_option
from monitor.errors import parsed

if TYPE_CHECKING:
    from checks.advice.answers import Machine
    from checks.cuda.gpus import Gpu
    from monitor.lookup import Query

WatchName = Annotated[str | None, typer.Option("--watch", metavar="NAME", help="Which watch, if there are several.")]
VariantName = Annotated[str | None, value_option("--variant", "V", "variant", "Only this variant, or glob of them.")]
PythonVersion = Annotated[str | None, value_option("--python", "V", "python", "Such as 3.12 or 3.13t.")]
Driver = Annotated[str | None, typer.Option("--driver", metavar="V", help="NVIDIA's driver, such as 550.54.")]
_GPU_HELP = "Such as A100, sm_80 or none.  [default: this machine's]"


@dataclass(frozen=True)
class QueryOptions:
    config_path: ConfigPath = None
    watch: WatchName = None
    index: Annotated[
        list[str] | None, typer.Option(metavar="URL", help="A project's index; repeat for extra ones.  [default: pypi]")
    ] = None
    channel: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A project's conda channel; may be repeated.")
    ] = None
    pre: Annotated[bool, typer.Option("--pre", help="Take a project's pre-releases too.")] = False
    variant: VariantName = None
    platform: Annotated[str | None, value_option("--platform", "P", "platform", "Such as linux-x86_64.")] = None
    python: PythonVersion = None
    gpu: Annotated[str | None, typer.Option(metavar="NAME", help=_GPU_HELP, autocompletion=completion.gpus)] = None
    driver: Driver = None
    now: Now = None

    @contextmanager
    def query(self, names: Sequence[str], *, any_python: bool = False) -> Iterator["Query"]:
        """With `any_python`, one that the watch supports stands in for this machine's."""
        from monitor.cli.progress import progress_bars
        from monitor.config.load import one_install_config
        from monitor.diff import python_for
        from monitor.lookup import Query

        config = one_install_config(names, self.config_path, self.index or (), self.channel or (), self.pre)
        watch = config.only(self.watch)
        python = self.python or (python_for(watch) if any_python else None)
        machine = machine_of(python, self.platform, self.gpu, self.driver)
        with progress_bars() as progress:
            yield Query(config, watch, machine, self.variant, self.now, progress)


def machine_of(
    python: str | None, platform: str | None = None, gpu: str | None = None, driver: str | None = None
) -> "Machine":
    """Fill in what is left out from this machine: its GPU if the platform is its own, its system if none is named."""
    from checks.advice.answers import Machine
    from monitor import machine as local

    named = platform or local.local_platform()
    gpus, driver = gpus_of([gpu] if gpu is not None else [], driver, detect=named == local.local_platform())
    system = (None, None, None) if platform else (local.local_glibc(), local.local_macos(), local.local_archspec())
    return Machine(named, python or local.local_python(), next(iter(gpus), None), driver, *system)


def gpus_of(names: list[str], driver: str | None, *, detect: bool) -> "tuple[list[Gpu], str | None]":
    """Read `--gpu` and `--driver`. With `detect`, what is left out comes from `nvidia-smi`."""
    from checks.cuda.gpus import find_gpu
    from checks.cuda.toolkits import driver_in
    from monitor.machine import local_gpu

    driver = None if driver is None else parsed("--driver", driver_in, driver)
    gpus = [parsed("--gpu", find_gpu, name) for name in names if name.strip().lower() != "none"]
    may_be_nvidia = not names or any(gpu.vendor == "NVIDIA" for gpu in gpus)
    own_gpu, own_driver = local_gpu() if detect and may_be_nvidia and not (gpus and driver) else (None, None)
    return gpus or list(filter(None, [own_gpu])), driver or own_driver
