"""What can go wrong in a delivery, and when it is tried again."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from pydantic import SecretStr

from checks.model.report import timestamp
from monitor.text import printable, redact

TIMEOUT = 15  # seconds that a receiver may stay silent in one request
LONGEST_PAUSE = timedelta(minutes=15)
LONGEST_RETRY_AFTER = timedelta(days=1)


class Refusal(Exception):
    """A receiver did not take something. A permanent refusal lasts until a person acts."""

    def __init__(self, cause: str, *, permanent: bool = False, wait: float | None = None) -> None:
        super().__init__(cause)
        self.permanent = permanent
        self.wait = wait  # seconds of silence that the receiver asked for

    def pause(self, earlier_failures: int) -> timedelta:
        """Nothing at first, since a lost reply is settled by looking; then 5 seconds, doubled each time."""
        if self.wait is not None:
            return timedelta(seconds=min(max(self.wait, 1), LONGEST_RETRY_AFTER.total_seconds()))
        if self.permanent and earlier_failures:
            return LONGEST_PAUSE
        return min(timedelta(seconds=5) * (2 ** min(earlier_failures, 10) // 2), LONGEST_PAUSE)


def unanswered(error: BaseException) -> Refusal:
    """Names the innermost error, since the outer ones repeat the URL, which may be a secret."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return Refusal(f"no answer: {getattr(error, 'strerror', None) or error}")


def explain(error: Exception, secret: SecretStr | None) -> Refusal:
    """Any error as a Refusal that is fit to store and show, even if the receiver's answer quoted the secret."""
    refusal = error if isinstance(error, Refusal) else Refusal(f"an unexpected answer: {type(error).__name__}")
    cause = str(refusal).replace(secret.get_secret_value(), "…") if secret else str(refusal)
    return Refusal(printable(redact(cause))[:400], permanent=refusal.permanent, wait=refusal.wait)


def is_permanent(status: int) -> bool:
    return 300 <= status < 500 and status not in (408, 409, 429)


def seconds(header: object) -> float | None:
    """A header that counts seconds, such as Retry-After."""
    return float(str(header)) if str(header).strip().isdecimal() else None


@dataclass(frozen=True, slots=True)
class Failure:
    receiver: str
    watch: str
    cause: str
    permanent: bool
    next_try: datetime

    def __str__(self) -> str:
        outlook = "this needs a person; next" if self.permanent else "next"
        return (
            f"{self.receiver}: alerts of {self.watch} are not delivered: {self.cause} "
            f"({outlook} try from {timestamp(self.next_try)})"
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "receiver": self.receiver,
            "cause": self.cause,
            "permanent": self.permanent,
            "next_try": timestamp(self.next_try),
        }
