"""The manual's page on the checks, which ships with the product for `explain` and the dashboard."""

import re
from pathlib import Path

_PACKAGE = Path(__file__).parent
_PLACES = _PACKAGE / "checks.md", _PACKAGE.parent / "docs" / "reference" / "checks.md"  # in a wheel; in a checkout


def checks_manual() -> str:
    return next(filter(Path.exists, _PLACES)).read_text(encoding="utf-8")


def explanations() -> dict[str, str]:
    """Give each check's entry, as Markdown, in the manual's order."""
    _, *parts = re.split(r"^## (.+)\n", checks_manual(), flags=re.MULTILINE)
    return {name: text.strip() for name, text in zip(parts[::2], parts[1::2], strict=True)}
