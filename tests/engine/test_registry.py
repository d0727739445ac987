import re
from pathlib import Path

from checks.context.check import Check
from checks.engine import registry
from checks.model.finding import Level


def test_the_checks_are_those_of_the_manual_and_each_is_the_one_file_of_its_name():
    root = Path(__file__).parents[2]
    page = (root / "docs" / "reference" / "checks.md").read_text(encoding="utf-8")
    documented = sorted(re.findall(r"(?m)^## ([a-z-]+)$", page))
    assert sorted(registry.CHECKS) == documented
    assert sorted(path.stem.replace("_", "-") for path in (root / "checks" / "rules").glob("[!_]*.py")) == documented


def test_each_check_runs_in_some_scope_and_supersedes_only_known_checks():
    for check in registry.CHECKS.values():
        assert any(map(check.on_install, Level)) or check.on_failure or check.on_watch or check.defect, check.name
        assert set(check.supersedes) <= set(registry.CHECKS), check.name


def test_a_second_rule_at_one_level_joins_the_first():
    check = Check("twice")
    first = check.on_install(Level.IMPORTS)(lambda context: ())
    second = check.on_install(Level.IMPORTS)(lambda context: ())
    assert (check.on_install(Level.IMPORTS), check.on_install(Level.METADATA)) == ([first, second], [])
    assert not Check("other").on_install(Level.IMPORTS)
