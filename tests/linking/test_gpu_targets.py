import pytest

from checks.cuda.libraries import kernel_file_targets
from checks.linking.gpu_targets import targets_of
from checks.model.binary import Binary, GpuCode, Library


@pytest.mark.parametrize(
    ("code", "kernel_files", "covered"),
    [
        ("gfx90a gfx942 gfx1100", "", "gfx90a gfx942 gfx1100"),
        ("gfx90a gfx942 gfx1100", "gfx942 gfx1100", "gfx942 gfx1100"),
        ("gfx942", "gfx90a gfx942", "gfx942"),
        ("gfx11-generic", "gfx942 gfx1100", "gfx1100"),
        ("gfx942 gfx1100", "gfx11-generic", "gfx1100"),
        ("", "gfx942", "gfx942"),
    ],
)
def test_an_amd_target_needs_code_and_where_any_are_shipped_rocblas_kernel_files(code, kernel_files, covered):
    gpu_code = GpuCode(100, 1, dict.fromkeys(code.split(), 1)) if code else None
    library = Library("app/libapp.so", "elf", "x86_64", gpu_code=gpu_code)
    binary = Binary("app.whl", "app", "1", libraries=(library,), kernel_files=tuple(kernel_files.split()))
    assert set(targets_of(binary).gpus) == set(covered.split())


def test_kernel_files_are_known_by_their_folder_and_name():
    names = ["Kernels.so-000-gfx90a-xnack-.hsaco", "TensileLibrary_lazy_gfx1100.dat", "Lib_gfx10-3-generic.co", "a.txt"]
    paths = [*(f"torch/lib/rocblas/library/{name}" for name in names), "torch/lib/hipblaslt/library/Lib_gfx942.co"]
    assert kernel_file_targets(paths) == ("gfx10-3-generic", "gfx1100", "gfx90a")


def test_a_kernel_pack_is_known_by_its_name_and_one_for_a_family_names_no_target():
    paths = ["torch/.kpack/torch_gfx942.kpack", ".kpack/blas_lib_gfx1100.kpack", "torch/.kpack/torch_gfx120x.kpack"]
    assert kernel_file_targets([*paths, "gfx90a/notes.txt"]) == ("gfx1100", "gfx942")
