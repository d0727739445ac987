"""What one look at one watch's sources starts from."""

from dataclasses import dataclass, field, fields
from datetime import datetime
from threading import Event
from typing import TYPE_CHECKING

from checks.model.memory import Memory
from checks.model.policy import Policy
from monitor.config.settings import Config
from monitor.config.watch import Watch
from monitor.fetch.cache import Cache
from monitor.progress import Progress, no_progress
from monitor.project.reading import read_project

if TYPE_CHECKING:
    from monitor.jobs.dispatch import Handover


@dataclass(frozen=True)
class Visit:
    cache: Cache
    config: Config
    watch: Watch
    now: datetime
    replay: bool = False  # what was published after `now` is hidden
    memory: Memory = field(default_factory=Memory)
    progress: Progress = no_progress
    handover: "Handover | None" = None  # without one, all work is done here and its facts go to the cache
    how_to_skip: str = ""  # said before a large download
    stop: Event | None = None  # setting it makes the requests fail

    def policy(self) -> Policy:
        """Take over the watch's keys that Policy has under the same name, and work out the others."""
        watch, public = self.watch, self.config.service.public_url
        shared = {field.name for field in fields(Policy)} & Watch.model_fields.keys() - {"project"}
        return Policy(
            **{key: getattr(watch, key) for key in shared},
            now=self.now,
            has_extra_indexes=bool(watch.extra_indexes or watch.sources),
            mutes=self.config.mutes,
            docs=f"{public.rstrip('/')}/checks" if public else None,
            project=read_project(watch),
            has_test=bool(watch.test),
        )
