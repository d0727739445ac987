from datetime import date

from checks.changes.wording import describe_regression
from checks.model.finding import Finding, Severity
from checks.model.memory import Regression
from monitor.cli.output.reports import finding_lines


def test_the_command_that_repeats_a_failed_test_stays_on_one_line(monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")
    command = "pip install --pre acme==1.0.dev20250610 --index-url https://example.org/simple && python -m pytest -x"
    found = Regression("default/linux-x86_64/3.12", date(2025, 6, 9), date(2025, 6, 10), (), repeat=command)
    finding = Finding("test-failed", Severity.ERROR, "acme", "It fails", tuple(describe_regression(found)))
    assert f"  - To repeat it: {command}" in finding_lines(finding)
