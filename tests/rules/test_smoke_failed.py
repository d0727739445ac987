"""What a smoke test's result does to the findings of the other checks."""

from types import SimpleNamespace

import pytest

from checks.context.check import NotChecked
from checks.model.build import Install
from checks.model.finding import Cause, Finding, Severity
from checks.model.imports import ImportTrace
from checks.model.smoke import Frame, SmokeFailure, SmokeOutcome, SmokeResult, Step
from checks.rules.smoke_failed import by_running, last_word

FRAMES = (Frame("acme/__init__.py", 3, "<module>", "", "acme"),)


def claim(check, summary, imports=("acme",), severity=Severity.ERROR, **cause):
    return Finding(check, severity, "acme", summary, breaks=True, failing_imports=imports, causes=(Cause(**cause),))


def raised(what, message, step=Step.IMPORT, **values):
    return SmokeFailure(step, "acme", SmokeOutcome.RAISED, what, message, FRAMES, package="acme", **values)


def judged(result, *findings):
    install = Install({name: SimpleNamespace(name=name) for name in ("acme", "numpy")}, {})
    context = SimpleNamespace(
        smoke=result,
        install=install,
        tracked_names=["acme"],
        findings=findings,
        not_at_hand=lambda name: [],
        imports=SimpleNamespace(trace=ImportTrace(holders={"numpy": "numpy"})),
    )
    return last_word(context, [*findings, *by_running(context)])


NO_MODULE = claim("import-error", "acme imports mempool, which nothing provides", module="mempool")
UNCONFIRMED = claim("import-error", "acme may lack mempool", severity=Severity.WARNING, module="mempool")
NO_LIBRARY = claim("missing-library", "acme needs libfast.so.2", imports=(), library="libfast.so.2")
OLD_NUMPY = claim("abi-mismatch", "acme was built for NumPy 1", provider="numpy")


@pytest.mark.parametrize(
    ("finding", "severity"),
    [
        (NO_MODULE, Severity.INFO),
        (UNCONFIRMED, Severity.INFO),
        (claim("import-error", "another import fails", ("acme.extra",)), Severity.ERROR),
        (NO_LIBRARY, Severity.ERROR),  # it is loaded later, on first use
        (claim("platform-floor", "acme needs a newer glibc than its tag says"), Severity.ERROR),
        (claim("missing-library", "importing needs a driver", severity=Severity.WARNING), Severity.WARNING),
    ],
)
def test_a_pass_disproves_only_a_claim_that_the_same_import_fails(finding, severity):
    [reviewed] = judged(SmokeResult(("acme",)), finding)
    assert (reviewed.severity, reviewed.breaks) == (severity, severity is not Severity.INFO)


@pytest.mark.parametrize(
    ("failure", "cause"),
    [
        (raised("ModuleNotFoundError", "No module named 'mempool'", module="mempool", is_loading=True), NO_MODULE),
        (raised("ValueError", "numpy.dtype size changed"), OLD_NUMPY),
        (
            raised(
                "ImportError", "libfast.so.2: cannot open shared object file", library="libfast.so.2", is_loading=True
            ),
            NO_LIBRARY,
        ),
        (
            raised("OSError", "libfast.so.2: cannot open shared object file", Step.SCRIPT, library="libfast.so.2"),
            NO_LIBRARY,
        ),
    ],
)
def test_a_traceback_joins_the_finding_that_explains_it(failure, cause):
    findings = judged(SmokeResult(failures=(failure,)), OLD_NUMPY, NO_MODULE, NO_LIBRARY)
    assert [finding.check for finding in findings if failure.what in str(finding.evidence)] == [cause.check]
    assert len(findings) == 3


def test_a_failure_makes_an_error_of_the_warning_that_it_confirms():
    failure = raised("ModuleNotFoundError", "No module named 'mempool'", module="mempool")
    [finding] = judged(SmokeResult(failures=(failure,)), UNCONFIRMED)
    assert (finding.check, finding.severity, finding.breaks) == ("import-error", Severity.ERROR, True)


def test_a_file_that_the_installer_refuses_is_the_builds_fault():
    failure = SmokeFailure(Step.INSTALL, "acme-1.whl", SmokeOutcome.REFUSED, "", "unknown folder", package="acme")
    [finding] = judged(SmokeResult(failures=(failure,)))
    assert finding.summary.endswith("installing acme-1.whl is refused: unknown folder")


def test_a_failure_with_another_cause_is_a_finding_of_its_own():
    findings = judged(SmokeResult(failures=(raised("KeyError", "'acme'"),)), NO_MODULE, NO_LIBRARY)
    assert findings[:2] == [NO_MODULE, NO_LIBRARY]
    assert findings[2].key == ("smoke-failed", "acme")


def test_a_finding_of_its_own_names_the_package_that_lacks_the_name():
    [finding] = judged(SmokeResult(failures=(raised("AttributeError", "gone", module="numpy.lib", name="pad"),)))
    assert finding.causes == (Cause("numpy.lib", "pad", "acme/__init__.py", 3, provider="numpy"),)


def test_a_test_that_was_cut_short_has_not_passed():
    with pytest.raises(NotChecked, match="no room"):
        judged(SmokeResult(("acme",), skipped="no room", temporary=True))
