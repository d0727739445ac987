"""Variants, nights and globs as they are read from names."""

from datetime import date
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from checks.matrix.nights import night_in_version
from checks.model.cell import (
    PLATFORMS,
    as_globs,
    fits_variant,
    matches_any,
    parse_variant,
    split_label,
    variant_in_name,
)


@pytest.mark.parametrize(
    ("text", "variant"),
    [
        ("cu126", "cu126"),
        ("g1a2b3c4.cu129", "cu129"),
        ("cpu.cxx11.abi", "cpu"),
        ("rocm7.14", "rocm7.14"),
        ("py3.9_cuda11.8_cudnn8.7.0_0", "cu118"),
        ("cuda12_py312_250610_e0775848", "cu12"),
        ("cuda120py311h1234567_300", "cu120"),
        ("py3.10_cudnn8_0", None),  # cuDNN is no CUDA
        ("pt28cu126", "cu126"),
        ("py39cuda112h1234567_0", "cu112"),
        ("cpython_0", None),
    ],
)
def test_the_variant_in_a_label(text, variant):
    assert split_label(text)[0] == variant


@pytest.mark.parametrize(
    ("name", "variant"), [("cudf-cu12", "cu12"), ("jax-cuda13-plugin", "cu13"), ("cuda-toolkit", None)]
)
def test_the_variant_in_a_project_name(name, variant):
    assert variant_in_name(name) == variant


@pytest.mark.parametrize(
    ("name", "cuda"), [("cu92", (9, 2)), ("cu102", (10, 2)), ("cu12", (12,)), ("cu1210", (12, 10)), ("rocm6.4", ())]
)
def test_the_cuda_of_a_variant(name, cuda):
    assert parse_variant(name).cuda == cuda


@pytest.mark.parametrize(
    ("label", "wanted", "fits"),
    [
        ("cu12", "cu126", True),
        ("cu126", "cu12", True),
        ("cu128", "cu126", False),
        ("cpu", "cu126", False),
        (None, "cu126", True),
        ("cpu", "default", True),
        ("rocm6.4.1", "rocm6.4", True),
        ("rocm7.14", "rocm7.1", False),
        ("cpu", "cpu-cxx11-abi", True),
    ],
)
def test_which_labels_fit_a_variant(label, wanted, fits):
    assert fits_variant(label, wanted) is fits


@pytest.mark.parametrize(
    ("version", "night"),
    [
        ("2.8.0.dev20250610+cu126", date(2025, 6, 10)),
        ("3.10.0.dev2025061003", date(2025, 6, 10)),
        ("0.0.1.dev202091419", None),  # a month without its zero
        ("1.0.dev20251301", None),
        ("2.4.0.dev0+git20250610.abc", date(2025, 6, 10)),
        ("1.26.0.dev20260505004", date(2026, 5, 5)),  # a serial number follows
        ("10.1.0a20260823", date(2026, 8, 23)),
        ("3.12.0rc20260717", date(2026, 7, 17)),
        ("1.2.post20260717", date(2026, 7, 17)),
        ("2.11.0+rocm10.1.0a20260823", date(2026, 8, 23)),
        ("2.15.0.dev20260917+rocm10.2.0a20260916", date(2026, 9, 17)),  # the label has the toolkit's date
        ("1.0+cu126.20260823", date(2026, 8, 23)),
        ("1.0.dev14+g20260823", None),  # a commit's hash
        ("1.0.dev14+ab20260823", None),
        ("1.0.dev14+20260823f1c", None),
        ("20260823", None),  # a release that is named after its day
        ("1.0.dev1718000000", None),  # seconds since 1970
        ("26.10.0a12.post260805123456", None),
    ],
)
def test_the_night_in_a_version(version, night):
    assert night_in_version(version) == night


CELLS = ["/".join(parts) for parts in product(("cpu", "cu126"), PLATFORMS[:3], ("3.12", "3.13", "3.13t"))]


@given(st.sets(st.sampled_from(CELLS)))
def test_globs_select_exactly_their_cells(chosen):
    globs = as_globs(chosen, CELLS)
    assert {name for name in CELLS if matches_any(name, globs)} == chosen
    assert len(globs) <= len(chosen)
