"""A build is recommended only once it has passed every level, and what a level found stands while it does not run."""

from dataclasses import replace

import pytest

from checks.advice.locks import variant_constraints
from checks.advice.recommendation import remarks
from checks.context.install import InstallContext
from checks.engine.watch import judge_watch
from checks.model.evidence import BadFile, Defect, Importing, Unknown, Waiting
from checks.model.finding import Level
from checks.model.imports import FaultKind, ImportFault, ImportFrame, ImportTrace
from checks.model.memory import PINNED, Pin, Regression
from checks.model.policy import Mute
from checks.model.report import WatchReport
from checks.model.smoke import SmokeFailure, SmokeOutcome, SmokeResult, Step
from checks.model.status import cell_statuses
from tests.support import memory
from tests.support.memory import MemoryEvidence, causes, library, verdicts
from tests.support.nightlies import day
from tests.support.project import PipProject, version

GOOD, NO_V100 = library(gpus="sm_70 sm_80"), library(gpus="sm_80 sm_90")
PASSES, SKIPPED = SmokeResult(imported=("engine",)), SmokeResult(skipped="no worker runs this platform")
FAILS = SmokeResult(failures=(SmokeFailure(Step.IMPORT, "engine", SmokeOutcome.RAISED, "RuntimeError"),))
SMOKE = {"smoke": ("*",)}


class Channel(MemoryEvidence):
    """Each scan is given the one before, as stored. `tests` maps nights to what their smoke tests give."""

    def __init__(self):
        super().__init__()
        self.tests, self.last = {}, None

    def publish(self, days_ago, test=PASSES, requires=(), libraries=(GOOD,), **more):
        self.tests[day(days_ago)] = test
        return self.nightly(days_ago, requires, label="+cu128", libraries=libraries, **more)

    def test(self, context):
        if isinstance(result := self.tests[context.tracked[0].night], Exception):
            raise result
        return result

    def scan(self, days_ago=0, **settings):
        report = super().scan(days_ago, variants=("cu128",), **settings)
        self.last = WatchReport.from_stored(report.to_stored())
        return report

    @property
    def statuses(self):
        return list(cell_statuses(self.last).values())

    @property
    def pinned(self):
        """How many days old each cell's recommended build is."""
        return [status.recommended and (day() - status.recommended.night).days for status in self.statuses]


@pytest.fixture
def channel(monkeypatch):
    channel = Channel()
    monkeypatch.setattr(vars(InstallContext)["smoke"], "_read", channel.test)
    monkeypatch.setattr(memory, "judge_watch", lambda *given: judge_watch(*given, channel.last))
    channel.publish(3)
    return channel


@pytest.mark.parametrize("test", [Waiting(), SKIPPED])
def test_the_last_build_that_passed_stays_while_the_next_is_untested(channel, test):
    channel.scan(3, **SMOKE)
    channel.publish(2, test)
    channel.scan(2, **SMOKE)
    assert channel.pinned == [3, 3] and [status.label for status in channel.statuses] == ["waiting"] * 2
    assert "The newest build has yet to pass: smoke." in remarks(channel.statuses[0])
    channel.tests[day(2)] = PASSES
    channel.scan(2, **SMOKE)
    assert channel.pinned == [2, 2] and "passed a smoke test" in remarks(channel.statuses[0])[0]


def test_pins_move_on_while_the_tests_lag_a_night_behind(channel):
    channel.scan(3, **SMOKE)
    for days_ago in (2, 1, 0):
        channel.tests[day(days_ago + 1)] = PASSES
        channel.publish(days_ago, Waiting())
        channel.scan(days_ago, **SMOKE)
        assert channel.pinned == [days_ago + 1] * 2


def test_a_level_that_has_never_run_is_not_waited_for_and_the_pins_say_so(channel):
    channel.publish(3, SKIPPED)
    channel.scan(3, **SMOKE)
    assert channel.pinned == [3, 3] and channel.statuses[0].is_good
    assert "Not checked (smoke): no worker runs this platform." in remarks(channel.statuses[0])[0]


def test_while_a_first_test_is_queued_the_constraints_stop_the_install_and_no_older_night_is_queued(channel):
    channel.publish(2, Waiting())
    channel.tests[day(3)] = AssertionError("an older night was tested")
    channel.scan(2, **SMOKE)
    assert channel.statuses[0].is_undecided
    assert "engine<0" in variant_constraints("nightly", "cu128", channel.statuses)


@pytest.mark.parametrize("test", [Waiting(), SKIPPED])
def test_a_failed_build_keeps_its_error_when_its_next_test_does_not_run(channel, test):
    channel.scan(3, **SMOKE)
    channel.publish(2, FAILS)
    failed = channel.scan(2, **SMOKE)
    channel.tests = dict.fromkeys(channel.tests, test)
    for _ in range(2):
        report = channel.scan(2, **SMOKE)
        assert report.findings == failed.findings and verdicts(report) == ["broken"] * 2
        assert channel.pinned == [3, 3] and report.cells[0].smoke_failed


def test_what_a_flag_found_stands_for_those_files_and_they_are_never_fallen_back_to(channel):
    channel.publish(2, FAILS)
    channel.scan(2, added=frozenset([Level.SMOKE]), **SMOKE)
    assert causes(channel.scan(2)) == [("smoke-failed", "error", "engine")] and channel.pinned == [3, 3]
    channel.publish(1)
    assert causes(channel.scan(1)) == [] and channel.pinned == [1, 1]
    channel.publish(1, requires=["absent"])
    assert ("smoke-failed", "error", "engine") in causes(channel.scan(1)) and channel.pinned == [3, 3]


def test_a_damaged_file_that_a_flag_found_fails_its_cell_until_it_is_read_again(channel):
    damaged = channel.publish(2)[0]
    damaged.native.delay = BadFile(damaged, Defect.WRONG_HASH, "does not match its listed hash")
    flag = {"inspect": ("*",), "added": frozenset([Level.IMPORTS, Level.LIBRARIES])}
    for settings in (flag, {}, {}):
        assert verdicts(channel.scan(2, **settings)) == ["fails", "ok"] and channel.pinned == [3, 2]
    damaged.native.delay = None
    assert verdicts(channel.scan(2, **flag)) == ["ok", "ok"]


def test_a_finding_ends_when_the_configuration_drops_its_level(channel):
    channel.publish(2, FAILS)
    channel.scan(2, **SMOKE)
    assert causes(channel.scan(2, is_quick=True)) == [("smoke-failed", "error", "engine")]
    assert causes(channel.scan(2)) == [] and channel.still_open == []


def test_other_pythons_wait_for_their_sample(channel):
    channel.scan(3, inspect="sample")
    channel.publish(2)[0].native.delay = Waiting()
    channel.scan(2, inspect="sample")
    assert channel.pinned == [3, 3] and channel.last.cells[1].waiting == (Level.LIBRARIES,)


def test_other_pythons_do_not_fall_back_to_a_night_that_their_sample_found_bad(channel):
    channel.publish(2, libraries=[NO_V100])
    channel.publish(1, requires=["absent"])
    channel.scan(1, inspect="sample")
    assert channel.pinned == [3, 3]


@pytest.mark.parametrize("smoke", ["sample", ("*",)])
def test_a_python_that_no_one_can_test_is_held_back_with_one_that_failed(channel, monkeypatch, smoke):
    def test(context):
        return channel.test(context) if context.cell.python == "3.12" else SKIPPED

    monkeypatch.setattr(vars(InstallContext)["smoke"], "_read", test)
    channel.publish(2, FAILS)
    channel.scan(2, smoke=smoke)
    assert channel.pinned == [3, 3] and [status.label for status in channel.statuses] == ["broken", "waiting"]


def test_a_failure_that_joins_a_finding_of_another_level_has_the_other_pythons_tested(channel, monkeypatch):
    fault = ImportFault(
        FaultKind.NO_MODULE, "engine", (ImportFrame("engine", "engine", "engine/__init__.py", 1),), "mempool"
    )
    failure = SmokeFailure(Step.IMPORT, "engine", SmokeOutcome.RAISED, "ImportError", module="mempool", is_loading=True)
    trace, facts = ImportTrace(("engine",), (fault,)), channel.facts
    monkeypatch.setattr(channel, "facts", lambda *asked: trace if isinstance(asked[0], Importing) else facts(*asked))
    for days_ago in range(8):
        channel.publish(days_ago, SmokeResult(failures=(failure,)))
    assert causes(channel.scan(inspect="sample")) == [("import-error", "warning", "engine")] and channel.pinned == [
        0,
        0,
    ]
    report = channel.scan(inspect="sample", smoke="sample")
    assert verdicts(report) == ["broken"] * 2 and channel.pinned == [None, None]


def test_pins_say_why_they_are_held_back_and_which_gpus_they_lack_though_the_error_is_muted(channel):
    channel.publish(2, libraries=[NO_V100])
    channel.scan(2, inspect=("*",), mutes=(Mute("gpu-dropped"),))
    depth, cause, gpus = remarks(channel.statuses[0])
    assert depth == "Its metadata, imports and libraries were read, and nothing was run."
    assert cause.startswith("Muted error gpu-dropped: ") and "lacks the newer build's code for" in gpus
    assert "H100" in gpus and channel.pinned == [3, 3]


def down(*arguments):
    raise Unknown("url", "HTTP 503")


@pytest.mark.parametrize(
    ("change", "pinned"),
    [
        (lambda channel: None, 3),
        (lambda channel: channel.files.__delitem__(slice(2)), None),  # delisted
        (lambda channel: channel.publish(3, digest="sha256=other"), None),  # uploaded again
    ],
)
def test_a_pin_outlasts_another_index_only_while_its_own_lists_the_same_bytes(channel, monkeypatch, change, pinned):
    channel.publish(4)
    channel.scan(3)
    change(channel)
    monkeypatch.setattr(channel, "resolve", down)
    assert verdicts(channel.scan(3)) == ["unknown"] * 2 and channel.pinned == [pinned] * 2


def test_known_errors_stay_in_an_outage_with_the_time_of_their_last_check(channel, monkeypatch):
    channel.publish(2, libraries=[NO_V100])
    seen = channel.scan(2, inspect=("*",))
    with monkeypatch.context() as outage:
        outage.setattr(channel, "resolve", down)
        for days_ago in (2, 1):
            report = channel.scan(days_ago, inspect=("*",))
            assert report.unchecked == (replace(seen.findings[0], unchecked_since=seen.scanned_at),)
            assert causes(report) == [("source-unreachable", "warning", None)]
    assert channel.scan(2, inspect=("*",)).unchecked == ()


def test_a_dependency_that_breaks_every_night_is_dated_and_named_among_the_changes(channel):
    channel.add("helper", "1.0")
    channel.publish(3, requires=["helper"])
    channel.scan(3, **SMOKE)
    channel.add("helper", "2.0")
    channel.tests[day(3)] = FAILS
    for _ in range(2):
        report = channel.scan(2, **SMOKE)
        assert (report.findings[0].since, report.findings[0].since_or_earlier) == (day(2), False)
        assert any("helper" in line and "2.0" in line for line in report.cells[0].changes)
    assert channel.pinned == [None, None]


@pytest.mark.parametrize(("test", "is_offered"), [(PASSES, True), (SKIPPED, False), (Waiting(), False)])
def test_bounds_are_a_workaround_only_once_they_have_passed_the_smoke_test(host, scan, monkeypatch, test, is_offered):
    def smoke(context):
        if isinstance(result := test if context.install.builds["core"].version == "1.0" else FAILS, Exception):
            raise result
        return result

    monkeypatch.setattr(vars(InstallContext)["smoke"], "_read", smoke)
    project = PipProject(host, inspect=True, smoke=True)
    project.dependency("core", "1.0", members={"core.py": "old = 1"})
    project.dependency("core", "2.0")
    project.publish(0, {"acme/__init__.py": "from core import old"}, ["core"])
    assert ("'core<2.0'" in (scan(project.watch).finding("import-error").workaround or "")) is is_offered


@pytest.mark.parametrize("mute", ["", '[[mute]]\ncheck = "test-failed"'])
@pytest.mark.parametrize("last_good", [0, 1])
def test_bounds_are_not_offered_on_a_night_that_failed_the_projects_test(host, scan, monkeypatch, mute, last_good):
    regression = Regression("default/linux-x86_64/3.10", day(last_good), day(last_good - 1), ())
    pin = Pin("pins.txt", ceiling=regression.last_good, regression=regression)
    monkeypatch.setattr(type(PINNED), "entries", lambda saved, memory: {"": pin} if saved is PINNED else {})
    project = PipProject(host, inspect=True, test="pytest")
    project.dependency("core", "1.0", members={"core.py": "old = 1"})
    project.dependency("core", "2.0")
    for days_ago in (1, 0):
        project.publish(days_ago, {"acme/__init__.py": "from core import old"}, ["core"])
    workaround = scan(project.watch, more=mute).finding("import-error").workaround
    assert (version(0) in (workaround or "")) is (last_good == 0)
