"""What a smoke test runs, and for how long."""

from collections.abc import Collection
from dataclasses import dataclass

from checks.model.cell import is_glob
from monitor.config.settings import Config
from monitor.config.watch import Watch

GIGABYTE = 10**9


def gigabytes(size: int) -> str:
    return f"{size / GIGABYTE:.3g} GB"


@dataclass(frozen=True)
class SmokeSettings:
    """With the install, it is all that a result depends on."""

    imports: tuple[str, ...] = ()  # empty for each tracked package's own modules
    script: str | None = None  # its text, since a worker may not have the file
    script_name: str = ""
    seconds: float = 300
    memory: int = 4 * GIGABYTE
    host_provides: tuple[str, ...] | None = None
    gpu: bool = False
    uv_decides: bool = False  # whether users install with uv, so that its refusal is theirs

    @classmethod
    def of(cls, config: Config, watch: Watch, not_installed: Collection[str] = ()) -> "SmokeSettings":
        """`not_installed` holds the top-level modules of the watch's own project."""
        named = (module for module in watch.imports if not is_glob(module))
        return cls(
            imports=tuple(module for module in named if module.partition(".")[0] not in not_installed),
            script=config.smoke_script_of(watch),
            script_name=watch.smoke_script.name if watch.smoke_script else "",
            seconds=watch.smoke_timeout.total_seconds(),
            memory=int(config.smoke_memory_gb * GIGABYTE),
            host_provides=watch.host_provides,
            uv_decides=watch.installer == "uv",
        )
