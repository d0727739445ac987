"""What a smoke test runs, and for how long."""

from dataclasses import asdict, dataclass
from typing import Any

from monitor.config.settings import Config
from monitor.config.watch import Watch
from monitor.errors import UsageError

GIGABYTE = 10**9
MAX_SCRIPT_BYTES = 1 << 20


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
        """Raises UsageError if the watch's script cannot be read."""
        return cls(
            imports=watch.imports,
            script=_read_script(watch),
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


def _read_script(watch: Watch) -> str | None:
    """A script that is not UTF-8 would fail in every cell, and look like the build's fault."""
    if not (path := watch.smoke_script):
        return None
    where = f"watch {watch.name}: smoke_script: {path}"
    try:
        if path.stat().st_size > MAX_SCRIPT_BYTES or not path.is_file():
            raise UsageError(f"{where} is not a file of at most {MAX_SCRIPT_BYTES >> 20} MiB")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UsageError(f"{where} cannot be read: {error.strerror}") from None
    except UnicodeError:
        raise UsageError(f"{where} is not saved as UTF-8") from None
    if "\0" in text:
        raise UsageError(f"{where} is not saved as UTF-8")
    return text
