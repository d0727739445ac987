import pytest

from checks.linking.nccl import pinned_version
from checks.model.evidence import Unknown
from tests.binaries.channel import kinds, only, said
from tests.support.libraries import NCCL_2_18, NCCL_2_19, built_against, elf, nccl

NCCL, PATH = "nvidia-nccl-cu12", "nvidia/nccl/lib/libnccl.so.2"


@pytest.fixture
def nccls(channel):
    return {v: channel.add(NCCL, v, {PATH: nccl(v)}) for v in ("2.18.1", "2.18.3", "2.19.3", "2.20.5")}


def trainer(channel, requirement, uses=NCCL_2_19, **library):
    library = elf("libtrain.so", uses=uses, needs=("libnccl.so.2",), gpus="sm_80", **library)
    return channel.add("train", "1", {"train/libtrain.so": library}, [NCCL + requirement])


def test_missing_symbols_name_the_oldest_listed_nccl_without_fetching_it(channel, nccls):
    build = trainer(channel, "==2.18.1")
    finding = only(channel.judge(build, nccls["2.18.1"]), "nccl-mismatch")
    assert finding.summary == "train 1 imports ncclCommRegister, which NCCL 2.18.1 lacks"
    assert finding.breaks and finding.fix.startswith(f"Require {NCCL} 2.19.3 or newer")
    assert channel.read_whole == [build]


def test_a_symbol_that_the_table_lacks_is_found_by_halving(channel):
    new = f"{NCCL_2_19} ncclFuture"
    builds = [channel.add(NCCL, f"2.{n}.1", {PATH: nccl("2.40.1", new if n >= 51 else None)}) for n in range(40, 56)]
    finding = only(channel.judge(trainer(channel, "==2.40.1", new), builds[0]), "nccl-mismatch")
    assert f"the oldest listed version that has them is {NCCL} 2.51.1" in finding.evidence
    assert len(channel.read_whole) <= 5


def test_when_no_listed_nccl_would_do_it_says_so(channel, nccls):
    finding = only(channel.judge(trainer(channel, "==2.20.5", "ncclCommShrink"), nccls["2.20.5"]), "nccl-mismatch")
    assert f"no listed version of {NCCL} has them" in finding.evidence and "2.27.3" in finding.fix


def test_trouble_with_other_nccls_does_not_hide_the_error(channel, nccls):
    channel.trouble = dict.fromkeys(list(nccls.values())[1:], Unknown("http://index", "HTTP 500"))
    finding = only(channel.judge(trainer(channel, "==2.18.1", "ncclFuture"), nccls["2.18.1"]), "nccl-mismatch")
    assert "listed" not in said(finding)


def test_a_range_that_admits_too_old_an_nccl_is_a_warning(channel, nccls):
    judgement = channel.judge(trainer(channel, ">=2.18"), nccls["2.20.5"])
    finding = only(judgement, "nccl-mismatch", "warning")
    assert "accepts NCCL 2.18.1, which lacks ncclCommRegister" in finding.summary and "2.19.3" in finding.fix
    assert (finding.breaks, judgement.libraries.nccl) == (False, "2.20.5")


@pytest.mark.parametrize(
    ("requirement", "uses"), [(">=2.19", NCCL_2_19), (">=2.18", NCCL_2_18), ("==2.20.5", NCCL_2_19)]
)
def test_a_range_that_admits_only_working_nccls_is_quiet(channel, nccls, requirement, uses):
    assert kinds(channel.judge(trainer(channel, requirement, uses), nccls["2.20.5"])) == []


def test_a_range_that_cannot_be_checked_is_unknown_rather_than_fine(channel, nccls):
    channel.trouble[nccls["2.18.1"]] = Unknown("http://index", "HTTP 500")
    judgement = channel.judge(trainer(channel, ">=2.18"), nccls["2.20.5"])
    assert judgement.read_error and "nccl-mismatch" in judgement.unfinished


@pytest.mark.parametrize(("requirement", "warned"), [("==2.20.5", True), (">=2.19.3", False)])
def test_a_pin_should_be_the_version_built_against(channel, nccls, requirement, warned):
    judgement = channel.judge(trainer(channel, requirement, code=built_against(2, 19, 3)), nccls["2.20.5"])
    summaries = ["train 1 was built against NCCL 2.19.3, but pins 2.20.5"] if warned else []
    assert [finding.summary for finding in judgement.findings] == summaries


@pytest.mark.parametrize(
    ("requirement", "version"),
    [(f"{NCCL}==2.19.3", "2.19.3"), (f"{NCCL} (==2.19.3)", "2.19.3"), ("nccl 2.19.3.1 h1_0", "2.19.3"),
     ("nccl=2.19.3", "2.19.3"),
     ("nccl >=2.19.3,<3", None), (f"{NCCL}==2.19.*", None), (f"{NCCL}~=2.19.3", None), (NCCL, None)],
)  # fmt: skip
def test_pins_are_told_from_ranges(requirement, version):
    assert pinned_version(requirement) == version
