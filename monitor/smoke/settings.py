"""What a smoke test runs, and for how long."""

from dataclasses import asdict, dataclass
from typing import Any

from monitor.config.settings import Config
from monitor.config.watch import Watch

GIGABYTE = 10**9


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

    @classmethod
    def of(cls, config: Config, watch: Watch) -> "SmokeSettings":
        return cls(
            imports=tuple(module for module in watch.imports if not set(module) & set("*?[")),
            script=config.smoke_script_of(watch),
            script_name=watch.smoke_script.name if watch.smoke_script else "",
            seconds=watch.smoke_timeout.total_seconds(),
            memory=cls.memory_of(config),
            host_provides=watch.host_provides,
        )

    @staticmethod
    def memory_of(config: Config) -> int:
        return int(config.smoke_memory_gb * GIGABYTE)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "SmokeSettings":
        lists: dict[str, Any] = {name: tuple(value) for name, value in data.items() if isinstance(value, list)}
        return cls(**data | lists)
