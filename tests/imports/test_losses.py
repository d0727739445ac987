import pytest

from checks.imports.losses import find_losses

KEPT = ["acme/__init__.py", "acme/data/labels.yaml", "acme/include/a.h", "acme/a.pyi", "acme/_c.so"]


def losses(gone, source="", added=""):
    def sources(paths):
        return [(path, source) for path in paths[:1]]

    return [loss.what for loss in find_losses([*KEPT, *gone.split()], [*KEPT, *added.split()], sources)]


@pytest.mark.parametrize(
    ("source", "is_named"),
    [
        ("open('ops.yaml')", True),
        ('ROOT / "data/ops.yaml"', True),
        ("f'{ROOT}/data/ops.yaml'", True),
        ("'../data/ops.yaml'", True),
        ("'other/ops.yaml'", False),
        ("'native_ops.yaml'", False),
        ("# generated from 'ops.yaml'", False),
        ('"""Generated from \'ops.yaml\'."""', False),
        ("'https://example.org/ops.yaml'", False),
        ("raise ValueError('see data/ops.yaml')", False),
    ],
)
def test_a_data_file_counts_if_the_code_still_names_it(source, is_named):
    assert losses("acme/data/ops.yaml", source) == ["acme/data/ops.yaml"] * is_named


@pytest.mark.parametrize(("source", "lost"), [("'ops.yaml'", []), ("'data/ops.yaml'", ["acme/data/ops.yaml"])])
def test_a_file_that_moved_counts_only_if_its_old_folder_is_named(source, lost):
    assert losses("acme/data/ops.yaml", source, added="acme/tables/ops.yaml") == lost


@pytest.mark.parametrize(
    ("source", "added", "is_named"),
    [
        ("CDLL(f'{HERE}/libfast{ENDING}')", "", True),
        ("'libfast' + ending", "", True),
        ("'libfast.%s' % ending", "", True),
        ("'lib/libfast.so.2'", "", True),
        ("'libfast.so'", "acme/lib/libfast.so.3", False),
        ("f'libfast_cuda{major}.so'", "", False),
        ("print('cannot load libfast')", "", False),
    ],
)
def test_a_library_counts_if_the_code_still_names_its_stem(source, added, is_named):
    assert losses("acme/libfast.so.2", source, added) == ["acme/libfast.so.2"] * is_named


def test_a_public_package_under_the_top_one_counts():
    assert losses("acme/vision/__init__.py acme/vision/models.py") == ["the package acme.vision"]


@pytest.mark.parametrize(
    ("gone", "added"),
    [
        ("acme/include/b.h acme/old.py acme/b.pyi", ""),
        ("acme/_private/__init__.py acme/src/__init__.py acme/vision/deep/__init__.py", ""),
        ("acme/tests/__init__.py acme/tests/a.csv acme/tests/b.csv acme/tests/c.csv", ""),
        ("acme/vision/__init__.py", "acme/vision.py"),
        ("acme/a.md acme/b.md acme/c.md", ""),
        ("acme/a.toml acme/b.toml", ""),
        ("acme/a.png acme/b.png acme/c.png", "acme/a.svg acme/b.svg acme/c.svg"),
        ("acme-1.dist-info/licenses/a.txt acme-1.dist-info/b.txt acme-1.dist-info/c.txt", ""),
    ],
)
def test_ordinary_changes_do_not_count(gone, added):
    assert losses(gone, added=added) == []


@pytest.mark.parametrize(
    ("gone", "what"),
    [("acme/a.cmake", "all its CMake files"), ("acme/a.json acme/b.json c.json", "all its .json files")],
)
def test_all_files_of_a_kind_count(gone, what):
    assert losses(gone) == [what]


def test_python_is_only_read_if_a_data_file_is_gone():
    assert find_losses([*KEPT, "acme/old.py", "acme/include/b.h"], KEPT, pytest.fail) == []


def test_the_loss_of_all_python_is_said_once():
    found = find_losses([*KEPT, "acme/vision/__init__.py"], KEPT[1:], pytest.fail)
    assert [loss.what for loss in found] == ["all its Python files"]
