"""A cell's "What changed", and the commits that a finding links."""

from tests.support.nightlies import LINUX, Nightlies
from tests.support.project import CondaProject, PipProject, version

OLD, NEW = "1a" * 20, "2b" * 20
COMPARE = f"https://github.com/acme/acme/compare/{OLD}...{NEW}"
REPOSITORIES = {"repositories": {"acme": "https://github.com/acme/acme", "engine": "https://github.com/acme/acme"}}


def built_from(commit, package="acme"):
    return {f"{package}/version.py": f"git_version = '{commit}'".encode()}


def test_a_finding_links_the_commits_since_the_last_good_build_and_one_cell_is_opened_for_them(host, scan):
    channel = Nightlies(host, {"cpu": [LINUX]}, nights=0)
    channel.build("cpu", 2, members=built_from(OLD, "engine"))
    for days_ago in (1, 0):
        channel.build(
            "cpu", days_ago, requires=["absent"], members=built_from(NEW if days_ago == 0 else "3c" * 20, "engine")
        )
    result = scan(channel.watch | REPOSITORIES)
    finding = result.finding("unresolvable-pin")
    assert [link.url for link in finding.links] == [COMPARE] and COMPARE in finding.evidence[-1]
    for cell in result.cells.values():
        assert {"engine now needs absent", f"Commits of engine: {OLD[:10]}...{NEW[:10]}"} <= set(cell.changes)
    opened = {seen.path for seen in host.seen if seen.method == "GET" and "Range" in seen.headers}
    assert len([path for path in opened if "engine" in path]) == 2


def test_a_healthy_scan_of_metadata_opens_no_wheel(host, scan):
    project = PipProject(host, **REPOSITORIES)
    project.publish(1, built_from(OLD))
    project.publish(0, built_from(NEW))
    [cell] = scan(project.watch).cells.values()
    assert cell.changes == ()
    assert not [seen for seen in host.seen if seen.method == "GET" and seen.path.endswith(".whl")]


def test_conda_says_what_its_newest_build_asks_for(host, scan):
    project = CondaProject(host)
    project.dependency("libhelp", "1.0")
    project.publish(2, depends=["libhelp >=1"], build="260318_1a2b3c4d")
    project.publish(1, depends=["libhelp >=2"], build="260319_5e6f7a8b")
    result = scan(project.watch | REPOSITORIES)
    assert result.cells[f"default/{LINUX}/any"].changes == (
        f"acme: {version(2)} → {version(1)}",
        "acme needs libhelp >=2, was libhelp >=1",
        "Commits of acme: 1a2b3c4d...5e6f7a8b",
    )
    assert result.finding("unresolvable-pin").links[0].url.endswith("/compare/1a2b3c4d...5e6f7a8b")
