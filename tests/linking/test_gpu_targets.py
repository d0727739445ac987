import pytest

from checks.linking.gpu_targets import targets_of
from checks.model.binary import Binary, GpuCode, Library


@pytest.mark.parametrize(
    ("code", "kernel_files", "covered"),
    [
        ("gfx90a gfx942 gfx1100", "", "gfx90a gfx942 gfx1100"),
        ("gfx90a gfx942 gfx1100", "gfx942 gfx1100", "gfx942 gfx1100"),
        ("gfx942", "gfx90a gfx942", "gfx942"),
        ("gfx11-generic", "gfx942 gfx1100", "gfx1100"),
        ("", "gfx942", "gfx942"),
    ],
)
def test_an_amd_target_needs_code_and_where_any_are_shipped_rocblas_kernel_files(code, kernel_files, covered):
    gpu_code = GpuCode(100, 1, dict.fromkeys(code.split(), 1)) if code else None
    library = Library("app/libapp.so", "elf", "x86_64", gpu_code=gpu_code)
    binary = Binary("app.whl", "app", "1", libraries=(library,), kernel_files=tuple(kernel_files.split()))
    assert set(targets_of(binary).gpus) == set(covered.split())
