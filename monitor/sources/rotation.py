"""The answers that a service keeps between scans of a watch, and which of them it asks for again."""

import math
from collections.abc import Hashable
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from monitor.fetch.client import Http
from monitor.fetch.once import Once, Question, answer_of

LONGEST_UNASKED = timedelta(hours=1)
ROUNDS = 4  # scans in which all files get their turn; at the default pace that is the hour


class _Kept(NamedTuple):
    question: Question
    answer: Any  # None if the request failed
    scan: int  # the number of the scan that last asked
    asked_at: datetime

    @property
    def can_wait(self) -> bool:
        """Whether it is about a file that was found to be there."""
        return self.question.about_file and bool(self.answer) and not (self.answer.absent or self.answer.error_page)


class Rotation:
    """Every scan asks for all listings and suspect files, and for its share of the other files.

    If any answer differs from the last, nothing is carried over, so that scan asks for every file.
    """

    def __init__(self) -> None:
        self._kept: dict[Hashable, _Kept] = {}
        self._carried: dict[Hashable, _Kept] = {}
        self._scan = 0

    def ask_again(self, once: Once, http: Http, now: datetime, next_scan: datetime) -> bool:
        """Make the requests that are due, put all usable answers in `once`, and tell whether none has changed."""
        self._scan += 1
        files = sorted((key for key, kept in self._kept.items() if kept.can_wait), key=lambda key: self._kept[key].scan)
        waiting = {
            key: self._kept[key]
            for key in files[math.ceil(len(files) / ROUNDS) :]
            if next_scan - LONGEST_UNASKED <= self._kept[key].asked_at <= now
        }
        due = {key: kept for key, kept in self._kept.items() if key not in waiting}
        asked = {key: once.ask_ahead(key, kept.question, http, kept.answer) for key, kept in due.items()}
        answers = {key: answer_of(future) for key, future in asked.items()}
        unchanged = bool(due) and all(
            answer is not None and answer == due[key].answer for key, answer in answers.items()
        )
        self._kept |= {key: _Kept(due[key].question, answer, self._scan, now) for key, answer in answers.items()}
        self._carried = waiting if unchanged else {}
        for key, kept in self._carried.items():
            once.offer(key, kept.answer)
        return unchanged

    def keep(self, once: Once, now: datetime) -> None:
        """Replace what is kept by the questions that a judgement has just rested on."""
        self._kept = {
            key: self._carried.get(key) or _Kept(question, answer_of(future), self._scan, now)
            for key, (question, future) in once.answered().items()
        }

    def distrust(self) -> None:
        """Carry nothing over from before this scan."""
        self._carried = {}
