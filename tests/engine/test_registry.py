from importlib import import_module
from pathlib import Path

from checks import rules
from checks.engine import registry
from checks.model import finding


def test_each_check_is_the_one_file_of_its_name():
    files = sorted(path.stem for path in Path(rules.__file__).parent.glob("[!_]*.py"))
    assert [import_module(f"checks.rules.{file}").CHECK.name.replace("-", "_") for file in files] == files
    assert list(finding.CHECKS) == list(registry.CHECKS) and len(files) == len(finding.CHECKS)


def test_each_check_runs_in_some_scope_and_supersedes_only_known_checks():
    for check in registry.CHECKS.values():
        assert check.install_rules or check.failure_rule or check.watch_rule or check.bad_file_rule, check.name
        assert set(check.supersedes) <= set(registry.CHECKS), check.name


def test_the_checks_that_read_inside_files_are_derived():
    assert {"gpu-dropped", "hash-mismatch", "nccl-mismatch"} <= finding.BINARY_CHECKS
    assert "missing-build" not in finding.BINARY_CHECKS
