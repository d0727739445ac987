"""Scanning in the test's own process, from a real `monitor.toml` into a real database."""

import json
from datetime import UTC, datetime, time
from fnmatch import fnmatchcase

from checks.model.finding import Severity
from monitor.config.load import load_config
from monitor.history.database import Database
from monitor.scan import Scanner
from tests.support.nightlies import day


def toml_value(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {toml_value(item)}" for key, item in value.items()) + "}"
    return json.dumps(value)


def toml_table(header, keys):
    return "\n".join([header, *(f"{key} = {toml_value(value)}" for key, value in keys.items()), ""])


class Scanning:
    def __init__(self, folder, database_url=None):
        self.folder = folder
        self.database_url = database_url or f"sqlite:///{folder / 'history.db'}"

    def configure(self, watch, more=""):
        """Unless the watch says otherwise, only metadata is read, since most tests' files hold nothing."""
        path = self.folder / "monitor.toml"
        storage = toml_table("", {"database": self.database_url, "cache": "cache"})
        path.write_text(storage + toml_table("[[watch]]", {"name": "nightly", "inspect": False, **watch}) + more)
        return path

    def __call__(self, watch, days_ago=0, at="20:00", more=""):
        config = load_config(self.configure(watch, more))
        with Database(self.database_url) as database, Scanner(config, database) as scanner:
            now = datetime.combine(day(days_ago), time.fromisoformat(at), UTC)
            return Outcome(scanner.scan(config.watch[0], now=now))


class Outcome:
    """A report, in the terms that tests assert on."""

    def __init__(self, report):
        self.report, self.cells = report, report.by_name
        errors = {cell for each in report.findings if each.severity is Severity.ERROR for cell in each.cells}
        unexplained = [name for name, each in self.cells.items() if each.verdict.is_bad and name not in errors]
        assert not unexplained, "every bad cell is named by an error"

    @property
    def causes(self):
        """Check and package of each error and warning."""
        return [each.key for each in self.report.findings if each.severity is not Severity.INFO]

    def names(self, *globs):
        return [name for name in self.cells if any(fnmatchcase(name, glob) for glob in globs)]

    def verdicts(self, *globs):
        return {self.cells[name].verdict.value for name in self.names(*globs or "*")}

    def finding(self, check, package=None):
        [found] = [each for each in self.report.findings if each.check == check and package in (None, each.package)]
        return found

    def says(self, check, package=None):
        found = self.finding(check, package)
        return "\n".join([found.summary, *found.evidence])

    def gets(self, cell, package):
        return self.cells[cell].gets[package].version

    def is_quiet(self):
        return not self.causes and bool(self.cells) and self.verdicts() <= {"ok", "pending", "retired"}
