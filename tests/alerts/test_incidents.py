"""The state machine alone."""

from datetime import timedelta

import pytest

from checks.model.policy import Mute
from monitor.alerts.incidents import advance
from monitor.alerts.scan_result import ScanResult
from monitor.config.alerts import Alerts
from tests.alerts.story import ARM, CELLS, LINUX, START, WINDOWS, pin, report


class Machine:
    def __init__(self, open_after=1, close_after=1, mutes=()):
        self.mutes = mutes
        self.rules = Alerts(open_after=open_after, close_after=close_after)
        self.now, self.by_uid, self.waiting, self.events = START, {}, [], []

    def scan(self, *findings, after=timedelta(minutes=20), **options):
        """The kinds of the events that the scan caused."""
        self.now += after
        scan = ScanResult(report(self.now, findings, **options), self.mutes)
        steps, self.waiting = advance(self.incidents, self.waiting, scan, self.rules, unsent=[])
        self.by_uid |= {step.incident.uid: step.incident for step in steps}
        self.events = [event for step in steps for event in step.events]
        return [event.kind for event in self.events]

    @property
    def incidents(self):
        return list(self.by_uid.values())

    @property
    def cells(self):
        return [[cell.name for cell in incident.cells] for incident in self.incidents]


def test_only_scans_in_a_row_open_and_close():
    machine = Machine(2, 2)
    timeline = [[pin()], [], [pin()], [pin()], [], [pin()], [], []]
    events = [machine.scan(*findings) for findings in timeline]
    assert events == [[], [], [], ["opened"], [], [], [], ["recovered"]]


def test_thresholds_may_be_times():
    machine = Machine("50m", "30m")
    assert [machine.scan(pin()) for _ in range(4)] == [[], [], [], ["opened"]]
    assert [machine.scan() for _ in range(3)] == [[], [], ["recovered"]]


@pytest.mark.parametrize("verdict", ["unknown", "pending"])
def test_unsettled_scans_count_neither_way(verdict):
    machine, unsettled = Machine(2, 2), {"verdicts": {LINUX: verdict}}
    assert machine.scan(pin()) == machine.scan(**unsettled) == machine.scan(pin(), **unsettled) == []
    assert machine.scan(pin()) == ["opened"]
    assert machine.scan() == machine.scan(**unsettled) == machine.scan(**unsettled) == []
    assert machine.scan() == ["recovered"]


def test_an_unknown_cell_keeps_the_incident_open_while_the_others_recover():
    machine = Machine()
    machine.scan(pin(LINUX, ARM))
    assert machine.scan(pin(LINUX), verdicts={ARM: "unknown"}) == machine.scan(verdicts={ARM: "unknown"}) == []
    assert machine.scan(verdicts={WINDOWS: "unknown"}) == ["recovered"]


def test_a_gap_is_judged_only_by_a_complete_scan():
    machine = Machine()
    gap = pin(check="missing-build", package="torch", gaps=("cu130/*/*",))
    machine.scan(gap.from_json(gap.to_json() | {"cells": []}))
    assert machine.scan(complete=False) == []
    assert machine.scan() == ["recovered"]


def test_findings_of_one_check_that_open_together_are_one_incident():
    machine = Machine()
    machine.scan(pin(package="a"), pin(ARM, package="b"), pin(check="pin-conflict", package="c"))
    assert [incident.title for incident in machine.incidents] == [
        "torch needs a==9.5.1.17, which the cu126 index does not list; also b (cu126/linux-*/3.12, since 2025-06-09)",
        f"torch needs c==9.5.1.17, which the cu126 index does not list ({LINUX}, since 2025-06-09)",
    ]
    assert machine.scan(pin(ARM, package="b"), pin(package="d")) == ["recovered", "opened"]
    assert [incident.state for incident in machine.incidents] == ["open", "closed", "open"]


def test_cells_that_join_within_a_day_get_one_note():
    machine = Machine()
    machine.scan(pin(LINUX))
    assert machine.scan(pin(LINUX, ARM), after=timedelta(hours=22)) == ["spread"]
    assert machine.scan(pin(*CELLS)) == []
    assert machine.cells == [list(CELLS)]


def test_cells_that_join_later_are_an_incident_of_their_own():
    machine = Machine(2, 1)
    machine.scan(pin(LINUX))
    machine.scan(pin(LINUX))
    assert machine.scan(pin(LINUX, ARM), after=timedelta(days=1)) == []
    assert machine.scan(pin(LINUX, ARM)) == ["opened"]
    assert machine.cells == [[LINUX], [ARM]]
    late = machine.incidents[1]
    assert late.title.endswith(f"({ARM}, since 2025-06-11)") and late.findings[0].workaround.endswith(ARM)
    assert machine.incidents[0].title.endswith(f"({LINUX}, since 2025-06-09)")
    assert machine.scan(pin(LINUX)) == ["recovered"]
    assert [incident.state for incident in machine.incidents] == ["open", "closed"]


@pytest.mark.parametrize(("days", "events"), [(6, []), (8, ["opened"])])
def test_a_cell_that_recovered_early_is_new_again_after_a_week(days, events):
    machine = Machine()
    machine.scan(pin(LINUX, ARM))
    machine.scan(pin(LINUX))
    assert machine.scan(pin(LINUX, ARM), after=timedelta(days=days)) == events


def test_a_severity_that_goes_up_and_down_is_noted_once():
    machine = Machine()
    events = [machine.scan(pin(severity=severity)) for severity in ("warning", "error", "warning", "error")]
    assert events == [["opened"], ["worsened"], [], []]


@pytest.mark.parametrize(
    ("days", "cells", "event"),
    [(7, [LINUX], "returned"), (7, [LINUX, ARM], "returned"), (7.1, [LINUX], "opened"), (1, [ARM], "opened")],
)
def test_a_return_is_to_the_same_cells_within_seven_days(days, cells, event):
    machine = Machine(2, 1)
    for findings in ([pin()], [pin()], []):
        machine.scan(*findings)
    assert machine.scan(pin(*cells), after=timedelta(days=days)) == []
    assert machine.scan(pin(*cells)) == [event]
    assert machine.cells[-1] == cells


def test_a_mute_opens_nothing_and_is_no_recovery():
    machine = Machine()
    timeline = [[pin(muted="")], [pin()], [pin(muted="known")], [pin(LINUX, ARM, muted="known")], [pin()], []]
    events = [machine.scan(*findings) for findings in timeline]
    assert events == [[], ["opened"], ["muted"], [], ["unmuted"], ["recovered"]]


def test_muted_cells_stay_out_of_the_incident_of_the_others():
    machine = Machine(mutes=[Mute(cells=(LINUX,))])
    assert machine.scan(pin(LINUX, ARM)) == ["opened"] and machine.cells == [[ARM]]
    assert machine.scan(pin(LINUX, muted="")) == ["recovered"]


@pytest.mark.parametrize(
    ("findings", "options", "note"),
    [
        ([], {}, f"Recovered: unresolvable-pin is no longer found in {LINUX}."),
        ([pin(check="stale-channel", muted="")], {}, f"still bad in {LINUX}: torch needs"),
        ([pin(check="gpu-dropped")], {"verdicts": {LINUX: "ok"}}, "does not list (gpu-dropped)."),
        ([], {"verdicts": {LINUX: "retired"}}, f"Nothing is judged any more in {LINUX}"),
        ([], {"cells": [ARM]}, f"Nothing is judged any more in {LINUX}"),
    ],
)
def test_the_closing_note_says_recovered_only_when_it_is_true(findings, options, note):
    machine = Machine()
    machine.scan(pin())
    machine.scan(*findings, **options)
    [text] = [text for kind, text in machine.events if kind == "recovered"]
    assert note in text and ("Recovered" in text) == ("Recovered" in note)
