import pytest

from checks.changes.commits import commit_in_name, commit_in_text, commit_range, repository_in_metadata, version_files

COMMIT = "1a2b3c4d" * 5


@pytest.mark.parametrize(
    ("version", "file", "commit"),
    [
        ("0.11.1rc2.dev45+g1a2b3c4d5.cu129", "", "1a2b3c4d5"),
        ("3.11.0.dev901+g1234567", "", "1234567"),
        ("1.17.0.dev0+git20250610.1a2b3c4", "", "1a2b3c4"),
        ("3.0.0.dev0+2161.g1a2b3c4d5e", "", "1a2b3c4d5e"),
        ("3.3.1+git1a2b3c4d", "", "1a2b3c4d"),
        ("0.23.0a0+1a2b3c4", "", "1a2b3c4"),
        ("25.08.00a99", "cudf-25.08.00a99-cuda12_py311_250610_12345678.conda", "12345678"),
        ("24.10.00a1", "cudf-24.10.00a1-cuda12_py311_240801_g1a2b3c4d5e_1.tar.bz2", "1a2b3c4d5e"),
        ("2.8.0.dev20250610+cu126", "", None),
        ("1.0+20250610", "", None),  # a date
        ("1.0+git20250610", "", None),
        ("2.3.0", "numpy-2.3.0-py311h1a2b3c4_0.conda", None),  # the hash of conda's variant
    ],
)
def test_a_commit_in_a_version_or_build_string(version, file, commit):
    assert commit_in_name(version, file) == commit


@pytest.mark.parametrize(
    ("text", "commit"),
    [
        (f"cuda: Optional[str] = '12.6'\ngit_version = '{COMMIT}'\n", COMMIT),
        (f'git_revision = "{COMMIT}"\r\n', COMMIT),
        (f"_xla_git_hash = '{'f' * 40}'\n_git_hash: str | None = '{COMMIT}'\n", COMMIT),
        (f'__version__="3.0"\n__git_version__="{COMMIT}"\n', COMMIT),
        ("__commit_id__ = commit_id = 'g1a2b3c4d5'\n", "1a2b3c4d5"),
        (f'version_json = """\n{{\n "full-revisionid": "{COMMIT}",\n}}"""', COMMIT),
        ("__git_version__ = 'v1.12.1-150748-g5555b96603e'", "5555b96603e"),
        (f"{COMMIT}\n", COMMIT),
        ("git_version = 'Unknown'\nbuild = '20250610'\n", None),
        (f"# git_version = '{COMMIT}'", None),
    ],
)
def test_a_commit_in_a_version_file(text, commit):
    assert commit_in_text(text) == commit


def test_only_files_directly_in_a_package_are_version_files():
    paths = ["a/_version_meson.py", "a/version.py", "a/_vendor/b/version.py", "a/conversion.py", "a/GIT_COMMIT"]
    assert version_files(paths) == ["a/GIT_COMMIT", "a/version.py", "a/_version_meson.py"]


@pytest.mark.parametrize(
    ("headers", "repository"),
    [
        (
            "Home-page: https://github.com/a/site\nProject-URL: Source, https://github.com/a/b.git",
            "github.com/a/b",
        ),
        ("Project-URL: Bug Tracker, https://gitlab.com/a/b/issues", "gitlab.com/a/b"),
        ("Project-URL: Homepage, https://github.com/sponsors/a", None),
        ("Project-URL: Source, https://github.com.elsewhere.invalid/a/b", None),
        ("Name: a\n\nHome-page: https://github.com/a/b", None),  # in the description
    ],
)
def test_the_repository_in_metadata(headers, repository):
    assert repository_in_metadata(headers) == (repository and f"https://{repository}")


def test_the_address_suits_the_host_and_has_no_password():
    found = commit_range("a", "1234567", "89abcde", "https://me:secret@gitlab.corp.invalid/a/b.git")
    assert found.url == "https://gitlab.corp.invalid/a/b/-/compare/1234567...89abcde"
    assert commit_range("a", COMMIT, COMMIT[:9], None) is None
