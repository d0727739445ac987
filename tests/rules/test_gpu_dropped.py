from dataclasses import replace

import pytest

from checks.model.cell import Cell
from tests.binaries.channel import kinds, only
from tests.support.in_memory import SO, judge, package, so

CUDA, ROCM = (Cell(variant, "linux-x86_64", "3.12") for variant in ("cu126", "rocm7.1"))


@pytest.mark.parametrize(("source", "found"), [("import ops", [("gpu-dropped", "error", "app")]), ("", [])])
def test_a_dependency_that_importing_reaches_must_serve_the_named_gpus(source, found):
    app = package("app", {"app/__init__.py": source, "app/libapp.so": so(gpus="sm_70 sm_80")}, ["ops"])
    ops = package("ops", {"ops/__init__.py": "from . import _k", f"ops/_k{SO}": so(gpus="sm_80")})
    result = judge(app, ops, cell=CUDA, gpus={"*": ("V100",)})
    assert kinds(result) == found
    assert all(finding.summary == "ops 1 does not run on V100 (sm_70)" for finding in result.findings)
    assert kinds(judge(app, ops, cell=CUDA, gpus={"*": ("A100",)})) == []


def split_build(*targets, version="1", required=True):
    packs = [package(f"amd-app-device-{target}", {}) for target in targets]
    packs = [
        replace(p, native=(replace(p.native[0], kernel_files=(t,)), {})) for p, t in zip(packs, targets, strict=True)
    ]
    requires = [pack.name for pack in packs if required]
    return package("app", {"app/libapp_hip.so": so(kernel_packs=True)}, requires, version=version), *packs


@pytest.mark.parametrize("required", [True, False])
def test_the_targets_of_a_split_build_are_those_of_its_kernel_packs(required):
    both = judge(*split_build("gfx942", "gfx1100", required=required), cell=ROCM, gpus={"*": ("MI300X", "RX 7900")})
    assert (kinds(both), both.libraries.targets.gpus) == ([], ("gfx942", "gfx1100"))
    later = judge(*split_build("gfx942", version="2", required=required), cell=ROCM, after=both)
    assert "no longer runs on Radeon RX 7900" in only(later, "gpu-dropped").summary
    assert "kernel packs" in only(judge(*split_build(version="2"), cell=ROCM, after=both), "no-gpu-code").summary
