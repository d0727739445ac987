from checks.engine.registry import CHECKS
from monitor.manual import explanations


def test_the_manual_explains_every_check():
    assert sorted(explanations()) == sorted(CHECKS)


def test_a_check_is_explained_with_its_fix_and_no_path_of_the_checkout(cli):
    text = " ".join(cli("explain", "Import-Error").stdout.split())
    assert "Fix: declare the dependency" in text
    assert ".md" not in text


def test_a_misspelled_check_gets_the_nearest(cli):
    done = cli("explain", "missing-biuld")
    assert done.returncode == 2
    assert done.stderr == "error: no check is named 'missing-biuld'; the nearest is missing-build\n"
