from datetime import date

import pytest

from checks.model.policy import Mute
from checks.model.status import apply_mutes
from tests.alerts.story import ARM, LINUX, START, pin, report

TODAY = START.date()


@pytest.mark.parametrize(
    ("mute", "is_muted"),
    [
        (Mute(package="cuda_cudart"), True),
        (Mute(package="cuda-cudart"), True),  # as the configuration normalises it
        (Mute(package="cuda_*"), True),
        (Mute(package="cuda"), False),
        (Mute(check="size-jump"), False),
        (Mute(watch="other"), False),
        (Mute(cells=("cu126/linux-*/*",)), True),
        (Mute(cells=(ARM,)), False),
        (Mute(until=TODAY), True),
        (Mute(until=date(2025, 6, 9)), False),
    ],
)
def test_what_a_mute_covers(mute, is_muted):
    [finding] = apply_mutes(report(START, [pin(LINUX, ARM, package="cuda_cudart")]), [mute], TODAY).findings
    assert (finding.muted is not None) == is_muted


def test_muting_again_leaves_no_trace_of_earlier_mutes():
    judged = report(START, [pin(LINUX, ARM), pin(check="size-jump", severity="warning")])
    whole = apply_mutes(judged, [Mute("unresolvable-pin", cells=(cell,), reason=cell) for cell in (LINUX, ARM)], TODAY)
    assert [finding.muted for finding in whole.findings] == [None, f"{LINUX}; {ARM}"]
    partly = apply_mutes(whole, [Mute("unresolvable-pin", cells=(ARM,))], TODAY)
    assert partly.findings[0].evidence[-1] == f"A mute covers some of these cells, but not {LINUX}"
    assert apply_mutes(partly, [], TODAY) == judged
