"""Work that many cells ask for, done once."""

import threading
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from concurrent.futures import Future, wait
from typing import Any, NamedTuple, TypeVar

from monitor.fetch.client import Http
from monitor.fetch.hosts import CONNECTIONS
from monitor.fetch.threads import FairPool

T = TypeVar("T")


class Question(NamedTuple):
    """A request whose answer can change between scans. It holds nothing of a scan, so a later one can repeat it."""

    ask: Callable[[Http, Any], Any]  # also given the last scan's answer, or None; equal answers mean no change
    about_file: bool = False  # rather than a listing


def answer_of(future: Future[Any]) -> Any:
    """Wait for a question's answer; None if the request failed."""
    return None if future.cancelled() or future.exception() else future.result()


class Once:
    """One future for each key. A job must not wait for another job, or a full pool would wait for ever."""

    def __init__(self, threads: int = CONNECTIONS) -> None:
        self._pool = FairPool(threads, "fetch")
        self._futures: dict[Hashable, Future[Any]] = {}
        self._lock = threading.Lock()
        self._questions: dict[Hashable, Question] = {}
        self._answers_in_hand: dict[Hashable, Future[Any]] = {}
        self.repeatable = True  # all that this scan learned will hold while its questions get the same answers

    def start(self, key: Hashable, job: Callable[..., T], *arguments: Any) -> Future[T]:
        if future := self._futures.get(key):
            return future
        with self._lock:
            if key not in self._futures:
                self._futures[key] = self._pool.submit(job, *arguments)
            return self._futures[key]

    def here(self, key: Hashable, job: Callable[..., T], *arguments: Any) -> T:
        """Run the job in the first thread that asks, so that it may wait for jobs of the pool."""
        future = self._futures.get(key)
        if future is None:
            mine: Future[T] = Future()
            future = self._futures.setdefault(key, mine)
            if future is mine:
                try:
                    mine.set_result(job(*arguments))
                except BaseException as error:
                    mine.set_exception(error)
        result: T = future.result()
        return result

    def get(self, key: Hashable) -> Future[Any] | None:
        return self._futures.get(key)

    def ask(self, key: Hashable, question: Question, http: Http) -> Future[Any]:
        """Start a request unless its answer is in hand, and note that this scan rests on it."""
        with self._lock:
            if key not in self._futures:
                self._questions[key] = question
                self._futures[key] = self._answers_in_hand.get(key) or self._pool.submit(question.ask, http, None)
            return self._futures[key]

    def ask_ahead(self, key: Hashable, question: Question, http: Http, earlier: Any) -> Future[Any]:
        """Repeat an earlier scan's request, in case this one asks the same."""
        future = self._answers_in_hand[key] = self._pool.submit(question.ask, http, earlier)
        return future

    def offer(self, key: Hashable, answer: object) -> None:
        """Put an answer in hand, in case its question is asked."""
        future: Future[Any] = Future()
        future.set_result(answer)
        self._answers_in_hand.setdefault(key, future)

    def wait_for_listings(self, seconds: float) -> None:
        """Let the listings that were only read ahead come in."""
        with self._lock:
            futures = [self._futures[key] for key, question in self._questions.items() if not question.about_file]
        wait(futures, seconds)

    def answered(self) -> Mapping[Hashable, tuple[Question, Future[Any]]]:
        """Return the questions of this scan, less those that were only read ahead and are still under way."""
        with self._lock:
            asked = ((key, question, self._futures[key]) for key, question in self._questions.items())
            return {key: (question, future) for key, question, future in asked if future.done()}

    def map(self, job: Callable[[Any], T], items: Iterable[Any]) -> Iterator[T]:
        return self._pool.map(job, items)

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
