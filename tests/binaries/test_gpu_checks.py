import pytest

from checks.model.cell import Cell
from checks.model.evidence import BadFile, Defect, Waiting
from tests.binaries.channel import kinds, only, said
from tests.support.libraries import bundle, container, elf

ROCM = Cell("rocm6.4", "linux-x86_64", "3.12")


def night(channel, day, gpus, label="+cu126", more=None, **library):
    members = {"app/libapp.so": elf("libapp.so", gpus=gpus, **library), **(more or {})}
    return channel.add("app", f"1.dev202506{day:02}{label}", members)


@pytest.mark.parametrize(
    ("before", "after", "outcome", "names"),
    [
        ("sm_35 sm_80", "sm_37 sm_80", "error", "Tesla K40"),
        ("sm_70 sm_90", "sm_70", "error", "H100"),
        ("sm_90 sm_100", "sm_90 sm_100a", "error", "B300"),
        ("sm_90 compute_90", "sm_90", "error", "B200"),
        ("sm_80 sm_90 compute_80", "sm_80 compute_80", "warning", "H100"),
        ("sm_80 sm_86", "sm_80", None, ""),
        ("sm_80 sm_87", "sm_80", None, ""),  # there is no Jetson with an x86 processor
        ("sm_90 compute_90", "sm_90 sm_100 sm_120", None, ""),
        ("sm_80 compute_80", "sm_80 compute_80", None, ""),
    ],
)
def test_gpus_are_compared_and_not_targets(channel, before, after, outcome, names):
    judgement = channel.judge(night(channel, 10, after), previous=night(channel, 9, before))
    if outcome:
        finding = only(judgement, "gpu-dropped", outcome)
        assert names in finding.summary and "1.dev20250609" in said(finding) and not finding.breaks
    else:
        assert kinds(judgement) == []


def test_a_drop_lasts_until_cover_returns_or_gpus_leaves_it_out(channel):
    first = channel.judge(night(channel, 10, "sm_80"), previous=night(channel, 9, "sm_70 sm_80"))
    later = night(channel, 11, "sm_80")
    second = channel.judge(later, state=first.state)
    assert "the last build that had it was app 1.dev20250609" in said(only(second, "gpu-dropped"))
    assert channel.judge(later, state=second.state).state == second.state
    assert kinds(channel.judge(later, state=second.state, gpus=["A100"])) == []
    assert kinds(channel.judge(night(channel, 12, "sm_70 sm_80"), state=second.state)) == []


@pytest.mark.parametrize("versions", [("1.dev20250609", "1.dev20250610"), ("1.9", "1.10")])
def test_an_older_build_is_not_blamed_for_what_a_later_one_gained(channel, versions):
    old, new = (
        channel.add("app", version, {"app/libapp.so": elf("libapp.so", gpus=gpus)})
        for version, gpus in zip(versions, ("sm_80", "sm_80 sm_90"), strict=True)
    )
    assert kinds(channel.judge(old, state=channel.judge(new).state)) == []
    only(channel.judge(new, state=channel.judge(new).state, gpus=["V100"]), "gpu-dropped")


def test_required_gpus_count_only_for_their_makers_variants(channel):
    build = night(channel, 10, "sm_80")
    assert kinds(channel.judge(build, gpus=["A100", "MI300X"])) == []
    assert "does not run on H100 (sm_90)" in only(channel.judge(build, gpus=["H100"]), "gpu-dropped").summary
    cpu = night(channel, 10, "", "+cpu")
    assert kinds(channel.judge(cpu, cell=Cell("cpu", "linux-x86_64", "3.12"), gpus=["H100"])) == []


def test_bundled_libraries_and_a_few_extra_kernels_do_not_count(channel):
    own = container("sm_80 sm_100") * 19 + container("sm_80 sm_89")
    foreign = elf("libbig.so", sections=((".nv_fatbin", container("sm_52", bytes(9000))),))
    more = {"app.libs/libbig.so": foreign, "app/libcublas.so.12": foreign}
    judgement = channel.judge(night(channel, 10, "", more=more, sections=((".nv_fatbin", own),)))
    assert (judgement.libraries.targets.gpus, judgement.libraries.cuda) == (("sm_80", "sm_100"), (12, 6))


def test_where_each_architecture_has_its_own_kernels_all_count(channel):
    code = container("sm_80") * 6 + container("sm_90") * 3 + container("sm_75")
    assert channel.judge(night(channel, 10, "", sections=((".nv_fatbin", code),))).libraries.targets.gpus == (
        "sm_75",
        "sm_80",
        "sm_90",
    )


@pytest.mark.parametrize("source", ["bundles", "kernel files"])
def test_amd_drops_are_told_in_product_names(channel, source):
    def build(day, targets):
        if source == "bundles":
            return night(channel, day, "", "+rocm6.4", sections=((".hip_fatbin", bundle(targets, 3)),))
        files = {f"app/lib/rocblas/library/TensileLibrary_lazy_{target}.dat": b"" for target in targets.split()}
        return night(channel, day, "", "+rocm6.4", files)

    judgement = channel.judge(build(10, "gfx942 gfx1100"), cell=ROCM, previous=build(9, "gfx90a gfx942 gfx1100"))
    assert "MI250" in only(judgement, "gpu-dropped").summary and judgement.libraries.targets.gpus == (
        "gfx942",
        "gfx1100",
    )


def test_lost_gpu_code_is_one_finding_night_after_night_though_a_dependency_has_some(channel):
    blas = channel.add("blas", "1", {"blas/libblas.so": elf("libblas.so", gpus="sm_80")})
    first = channel.judge(night(channel, 10, ""), blas, previous=night(channel, 9, "sm_80"))
    second = channel.judge(night(channel, 11, ""), blas, state=first.state)
    assert only(first, "no-gpu-code").breaks and only(second, "no-gpu-code").breaks


def test_an_install_with_libraries_needs_gpu_code_somewhere(channel):
    build = night(channel, 10, "")
    kernels = channel.add("kernels", "1", {"kernels/libk.so": elf("libk.so", gpus="sm_90")})
    only(channel.judge(build), "no-gpu-code")
    judgement = channel.judge(build, kernels)
    assert (kinds(judgement), judgement.libraries.targets.gpus) == ([], ("sm_90",))
    assert kinds(channel.judge(channel.add("pure", "1", {}))) == []
    assert kinds(channel.judge(night(channel, 10, "", ""), cell=Cell("default", "linux-x86_64", "3.12"))) == []


def test_kernels_in_the_makers_runtime_alone_leave_the_gpus_unknown(channel):
    fft = channel.add("nvidia-cufft-cu12", "11", {"nvidia/libcufft.so.11": elf("libcufft.so.11", gpus="sm_52")})
    judgement = channel.judge(night(channel, 10, ""), fft, gpus=["A100"])
    assert (kinds(judgement), judgement.libraries.targets) == ([], None)


def test_a_cpu_build_in_a_cuda_cell_is_left_to_the_variant_check(channel):
    assert kinds(channel.judge(night(channel, 10, "", "+cpu"), previous=night(channel, 9, "sm_80"))) == []


def test_a_deleted_previous_build_is_no_obstacle(channel):
    previous = night(channel, 9, "sm_70 sm_80")
    channel.trouble[previous] = BadFile(previous, Defect.NOT_SERVED, "is gone")
    assert kinds(channel.judge(night(channel, 10, "sm_80"), previous=previous)) == []


def test_a_waiting_previous_build_hides_no_error_and_is_asked_for_again(channel):
    previous = night(channel, 9, "sm_70 sm_80")
    channel.trouble[previous] = Waiting()
    judgement = channel.judge(night(channel, 10, "sm_80"), previous=previous)
    assert judgement.waiting == {"libraries"} and "gpu-dropped" in judgement.unfinished
    judgement = channel.judge(night(channel, 11, "sm_80", needs=("libgone.so",)), previous=previous)
    assert only(judgement, "missing-library") and judgement.state["cover"] == {}


def test_the_toolkit_of_an_unlabelled_build_comes_from_its_runtime(channel):
    runtime = channel.add("nvidia-cuda-runtime-cu12", "12.4.127", {"n/libcudart.so.12": elf("libcudart.so.12")})
    build = night(channel, 10, "sm_80", "", needs=("libcudart.so.12",))
    assert channel.judge(build, runtime, cell=Cell("default", "linux-x86_64", "3.12")).libraries.cuda == (12, 4)
