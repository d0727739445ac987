"""Reading what the harness reported. A package can write to the same pipe, so nothing in it is trusted."""

import json
import re
import signal
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from checks.model.smoke import Frame, SmokeFailure, SmokeOutcome, Step
from checks.model.tables import read_table
from monitor.smoke.environment import PythonEnvironment
from monitor.smoke.harness import MARK, MAX_FRAMES, MAX_TEXT
from monitor.smoke.supervisor import Finished
from monitor.text import printable

SHOWN_FRAMES, SHOWN_LINES, LINE_LENGTH = 8, 12, 300
_DUMPED_FRAME = re.compile(r'  File "(.*)", line (\d{1,9}) in (.*)')  # as faulthandler writes it
_COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
_OWN_FRAMES = re.compile(r"<frozen .*|(.*[/\\])?(smoke_harness|runpy)\.py")
MESSAGES = read_table("monitor.smoke", "messages.toml")


class Transcript(NamedTuple):
    imported: tuple[str, ...]
    failure: SmokeFailure | None
    script_skipped: bool = False


class TranscriptReader(NamedTuple):
    environment: PythonEnvironment
    modules: Sequence[str]
    script: str  # its path as the harness was given it, or ""
    script_name: str
    time_limit: str

    def read(self, finished: Finished) -> Transcript:
        events = [line.removeprefix(MARK) for line in finished.stdout.splitlines() if line.startswith(MARK)]
        begun = [module for module in self.modules if f"import {module}" in events]
        if "exit" in events:
            step, subject = Step.EXIT, ", ".join(begun) or self.script_name
        elif "script" in events:
            step, subject = Step.SCRIPT, self.script_name
        else:
            step, subject = (Step.IMPORT, begun.pop()) if begun else (Step.START, "")
        failure = self._raised(step, subject, events) or self._ended(step, subject, finished)
        if failure:
            failure = _with_what_is_missing(replace(failure, output=self._lines(finished.stderr)[-SHOWN_LINES:]))
        return Transcript(tuple(begun), failure, "skip" in events)

    def _raised(self, step: Step, subject: str, events: Sequence[str]) -> SmokeFailure | None:
        for event in (event for event in events if event.startswith("raised ")):
            with suppress(ValueError, TypeError, AttributeError, OverflowError, RecursionError):
                name, message, rows, causes, library, is_loading = json.loads(event.removeprefix("raised "))
                frames = self._frames(rows[-MAX_FRAMES:])
                return SmokeFailure(
                    step,
                    subject,
                    SmokeOutcome.RAISED,
                    self._line(name),
                    "\n".join(self._lines(message[:MAX_TEXT])[:SHOWN_LINES]),
                    frames[-SHOWN_FRAMES:],
                    tuple(self._line(" ".join(cause[:MAX_TEXT].split())) for cause in causes[:3]),
                    package=self.environment.owner(library) or _package_at_fault(frames),
                    is_loading=bool(is_loading),
                )
        return None

    def _ended(self, step: Step, subject: str, finished: Finished) -> SmokeFailure | None:
        dump = finished.stdout.rpartition(MARK)[2]
        if finished.exceeded:
            outcome, what = SmokeOutcome.OVER_LIMIT, finished.exceeded
        elif finished.timed_out or "\nTimeout (" in dump:
            outcome, what = SmokeOutcome.HUNG, self.time_limit
        elif crash := _crash_name(finished.status):
            outcome, what = SmokeOutcome.CRASHED, crash
        else:
            outcome, what = SmokeOutcome.EXITED, f"status {finished.status}"
        if step is Step.EXIT and (outcome is SmokeOutcome.HUNG or finished.status == 0):
            return None
        main_thread = dump.partition("C stack trace")[0].rpartition("(most recent call first):")[2].splitlines()
        rows = [(*match.groups(), "") for match in map(_DUMPED_FRAME.fullmatch, main_thread[:MAX_FRAMES]) if match]
        frames = self._frames(reversed(rows))
        failure = SmokeFailure(step, subject, outcome, what, "", frames[-SHOWN_FRAMES:])
        return replace(failure, package=_package_at_fault(frames), is_loading=outcome is SmokeOutcome.CRASHED)

    def _frames(self, rows: Iterable[Sequence[str]]) -> tuple[Frame, ...]:
        return tuple(
            Frame(self._line(path), int(line), self._line(function), self._line(source), self.environment.owner(path))
            for path, line, function, source in rows
            if len(path) < MAX_TEXT and not _OWN_FRAMES.fullmatch(path)
        )

    def _lines(self, text: str) -> tuple[str, ...]:
        return tuple(self._line(line) for line in _COLOUR.sub("", text).splitlines() if line.strip())

    def _line(self, text: str) -> str:
        """Paths of this run's folders would make the same failure read differently each time."""
        text = text[:MAX_TEXT].replace(self.script, self.script_name) if self.script else text[:MAX_TEXT]
        return printable(self.environment.without_folders(text).expandtabs(4).rstrip())[:LINE_LENGTH]


def _with_what_is_missing(failure: SmokeFailure) -> SmokeFailure:
    """Fill in the first module, name and library that the exception or its causes miss, and all symbols."""
    matches = (match for words in MESSAGES["missing"] for match in re.finditer(words, failure.text))
    named = [match.groupdict() for match in sorted(matches, key=re.Match.start)]
    in_python = next((names for names in named if "module" in names or "name" in names), {})

    def every(kind: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(names[kind] for names in named if names.get(kind)))

    return replace(
        failure,
        module=in_python.get("module"),
        name=in_python.get("name"),
        distribution=next(iter(every("distribution")), None),
        library=next(iter(every("library")), None),
        symbols=every("symbol"),
    )


def _package_at_fault(frames: Sequence[Frame]) -> str | None:
    """Return the package whose module was being imported, rather than a library that it called wrongly."""
    owned = [frame for frame in frames if frame.package]
    importing = [frame for frame in owned if frame.function == "<module>"]
    return (importing or owned)[-1].package if owned else None


def _crash_name(status: int) -> str | None:
    if status >= 0xC0000000:
        return str(MESSAGES["windows_crashes"].get(hex(status), f"exception {status:#x}"))
    with suppress(ValueError):
        return signal.Signals(-status if status < 0 else status - 128).name  # bwrap reports a signal as a shell does
    return None
