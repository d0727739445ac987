"""`action.yml` and the workflows that `init --github` writes."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from checks.model.finding import Cause, Finding, Severity
from monitor.branch.workflow import UNKNOWN_ACTION, WORKFLOW, write_workflow
from monitor.cli.actions import _annotation
from monitor.config.load import load_config
from monitor.errors import UsageError
from tests.branch.repository import BRANCH, BROKEN, git
from tests.branch.runner import ACTION, Actions
from tests.support.index import make_wheel, wheel_name
from tests.support.nightlies import day
from tests.support.project import version
from tests.support.receivers import Answer

GUIDE = (ACTION.parent / "docs/github-actions.md").read_text()
[GATE] = (block for block in re.findall(r"(?s)```yaml\n(.*?)```", GUIDE) if "command: gate" in block)
PROJECT = {"requirements.txt": "acme\n", "check.py": "import acme, os\nassert not os.environ.get('GITHUB_TOKEN')\n"}
PINNED = {"project": "requirements.txt", "test": "python check.py", "install": [], "track": ["acme"]}


def generated(folder, text, name="monitor.toml"):
    git(folder, "init")
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_text(text)
    (folder / name).with_name("requirements.txt").write_text("acme\n")
    said = write_workflow(folder / name, load_config(folder / name), force=True)
    return (folder / WORKFLOW).read_text(), "\n".join(said)


def gate_job():
    """The guide's last step, after a checkout."""
    step = yaml.safe_load(GATE)[-1]
    return yaml.dump({"jobs": {"gate": {"steps": [{"uses": "actions/checkout@v7"}, step]}}})


def test_two_weeks_of_nights_end_with_one_issue_one_thread_and_one_pull_request(repository, host, tmp_path):
    scan, pin = (generated(tmp_path, repository.config(**keys))[0] for keys in ({}, PINNED))
    repository.commit({"monitor.toml": repository.config(**PINNED), **PROJECT})
    actions = Actions(repository)
    (actions.pages / "branch").write_text(BRANCH)

    def night(days_ago, workflow=scan, members=None, passes=True):
        repository.upstream.publish(days_ago, members)
        host.seen.clear()
        *_, last = jobs = actions.run(workflow, f"{day(days_ago)}T16:00Z")
        assert all(job.passed for job in jobs) is passes, last.log
        return last

    def pinned(days_ago):
        return [f"acme=={version(days_ago)}"]

    first = night(13)
    assert (first.status, repository.pins) == ("0", pinned(13))
    assert "1 ok" in first.log and "1 ok" in first.summary
    night(12, pin)
    assert pinned(12)[0] in repository.read("nightly-pins.txt", "nightly-pins")
    night(11)
    assert not any(version(13) in seen.path and seen.method == "GET" for seen in host.seen), "it was in the cache"

    repository.slack.afterwards["POST /api/chat.postMessage"] = actions.kill
    night(10, members=BROKEN, passes=False)
    assert (repository.told, repository.pins) == ((["open"], 1), pinned(11))
    broken = night(9, members=BROKEN)
    assert broken.status == "1" and "mempool" in broken.summary
    night(8, pin, BROKEN)
    assert (repository.told, repository.pins) == ((["open"], 1), pinned(11))
    assert pinned(11)[0] in repository.read("nightly-pins.txt", "nightly-pins")

    host.faults["*"] = 401
    assert night(7, members=BROKEN).status == "3"
    night(6, pin, BROKEN)
    host.faults.clear()
    assert (repository.told[0], repository.pins) == (["open"], pinned(11))
    actions.caches.clear()
    night(5, members=BROKEN)

    def gate(source):
        wheel = make_wheel("acme", version(4), members={"acme/__init__.py": source})
        files = {f"dist/{wheel_name('acme', version(4))}": wheel, "acme/__init__.py": source}
        return actions.run(gate_job(), f"{day(4)}T12:00Z", files)[0]

    stopped = gate(b"\nimport allocator\n")
    assert not stopped.passed and "allocator" in stopped.log and "allocator" in stopped.summary
    assert [line.partition(",title")[0] for line in stopped.commands] == ["::error file=acme/__init__.py,line=2"]
    assert gate(b"").passed

    night(4)
    for days_ago in (3, 2, 1):
        repository.upstream.publish(days_ago)
    night(0, pin)
    assert [issue["state"] for issue in repository.github.issues] == ["closed"]
    assert sum("mempool" in message["text"] for message in repository.slack.parents) == 1
    [pull] = repository.github.pulls
    assert (pull["state"], pull["title"]) == ("open", f"Pin the nightlies of {day(0)}")
    assert repository.pins == pinned(0) and pinned(0)[0] in repository.read("nightly-pins.txt", "nightly-pins")
    assert git(repository.origin, "rev-list", "--count", BRANCH) == "1\n"
    assert "pages/builds" in (actions.pages / "builds").read_text()


def test_a_job_fails_when_alerts_or_the_history_cannot_be_kept_and_another_site_is_left_alone(repository, tmp_path):
    workflow, actions = generated(tmp_path, repository.config())[0], Actions(repository)
    (actions.pages / "branch").write_text("gh-pages")
    repository.upstream.publish(0)
    repository.github.faults["*"] = Answer(401, {"message": "\n::error::from outside"})
    [job] = actions.run(workflow, f"{day()}T16:00Z")
    assert not job.passed and "the token is wrong" in job.log
    assert [line.split()[0] for line in job.commands] == ["::error::Alerts", "::notice::The"]
    assert not (actions.pages / "builds").exists()
    repository.github.faults.clear()
    [job] = actions.run(workflow.replace("command: scan", "{command: scan, branch: 'main; touch pwned'}"), day())
    assert not job.passed and "is not a branch's name" in job.log


def test_no_expression_stands_in_a_script():
    assert not [step for step in yaml.safe_load(ACTION.read_text())["runs"]["steps"] if "${{" in step.get("run", "")]


def test_an_annotation_is_one_line_and_names_only_a_file_of_the_checkout(tmp_path, monkeypatch):
    def annotated(file):
        cause = Cause(file=file, line=3, in_project=True)
        return list(
            _annotation(Finding("import-error", Severity.ERROR, "a", "1%\n::add-mask::x", causes=(cause,)), project)
        )

    (project := tmp_path / "checkout/lib").mkdir(parents=True)
    for path in (project / "a,b.py", tmp_path / "outside.py"):
        path.touch()
    monkeypatch.chdir(project.parent)
    assert annotated("a,b.py") == ["::error file=lib/a%2Cb.py,line=3,title=import-error::1%25%0A::add-mask::x"]
    assert annotated("../../outside.py") == annotated("absent.py") == []


def test_a_workflow_has_the_schedule_permissions_and_secrets_that_its_configuration_needs(repository, tmp_path):
    index = f"{repository.upstream.index.url}/${{INDEX_TOKEN}}"
    text, said = generated(tmp_path, repository.config(index=index, ready_by="22:50", **PINNED), "ci/nightly.toml")
    workflow = yaml.safe_load(text)
    test, store = workflow["jobs"].values()
    assert workflow[True]["schedule"] == [{"cron": "7 23 * * *"}]  # YAML reads `on` as true
    assert (test["permissions"], list(test["steps"][1]["env"])) == ({"contents": "read"}, ["INDEX_TOKEN"])
    assert store["steps"][1]["with"] == {"command": "pin", "job": "store", "config": "ci/nightly.toml"}
    assert "add INDEX_TOKEN, SLACK_TOKEN" in said and "create and approve pull requests" in said
    text, said = generated(tmp_path, '[[watch]]\npreset = "tensorflow"\nready_by = "15:30"\n[slack]\nchannel = "C1"')
    assert "issues" not in text and '"47 3,9,15,16,21 * * *"' in text and len(text.splitlines()) <= 25
    assert "add SLACK_BOT_TOKEN" in said
    slack = '[slack]\nchannel = "C1"\n[[receiver]]\ntype = "slack"\nname = "b"\nchannel = "${ ROOM }"\n'
    text, said = generated(tmp_path, f'[[watch]]\npreset = "tensorflow"\n{slack}token = "${{SLACK_BOT_TOKEN}}"')
    assert "add ROOM, SLACK_BOT_TOKEN." in said and text.count("SLACK_BOT_TOKEN:") == 1
    text, said = generated(tmp_path, '[[watch]]\npreset = "tensorflow"\n[slack]\nwebhook_url = "${NOT_ON_A_LAPTOP}"')
    assert "add NOT_ON_A_LAPTOP." in said
    with pytest.raises(UsageError, match="--force"):
        write_workflow(tmp_path / "monitor.toml", load_config(tmp_path / "monitor.toml"))


def test_init_writes_the_workflow_that_the_guide_shows(commands, monkeypatch):
    monkeypatch.setattr("monitor.branch.workflow._action", lambda: UNKNOWN_ACTION)
    ran = commands(None, "init", "pytorch", "--github")
    assert f"```yaml\n{WORKFLOW.read_text()}```" in GUIDE
    assert ran.out in GUIDE


def test_the_guides_other_commands_work(repository, run, commands, monkeypatch):
    repository.upstream.publish(0, BROKEN)
    lines = re.findall(rf"(?m)(?:^|`)nightly-monitor ([\w ]+) --branch {BRANCH}", GUIDE)
    assert lines == ["incidents", "ack 1", "scan"]
    assert [run(*shlex.split(line)).status for line in ["scan", *lines]] == [1, 0, 0, 1]
    (project := repository.folder / "project").mkdir()
    (project / "requirements.txt").write_text(f"--index-url {repository.upstream.index.url}\nacme\n")
    monkeypatch.chdir(project)
    assert "`nightly-monitor init . --github`" in GUIDE and commands(None, "init", ".", "--github").status == 0
    assert list(yaml.safe_load(WORKFLOW.read_text())["jobs"]) == ["test", "store"]


@pytest.mark.parametrize("keys", [{}, PINNED], ids=["scan", "pin"])
def test_actionlint_accepts_the_workflows_and_the_action(repository, tmp_path, keys):
    if not (shutil.which("actionlint") and shutil.which("shellcheck")):
        pytest.skip("actionlint and shellcheck are not installed")
    text, _ = generated(tmp_path, repository.config(**keys))
    local = re.sub(r"uses: \S+/nightly-monitor@\S+", "uses: ./", text)  # so that the inputs are checked too
    # actionlint reads an action's steps only as those of a workflow.
    action = yaml.safe_load(Path(shutil.copy(ACTION, tmp_path)).read_text())
    inputs = {name: {"type": "string"} for name in action["inputs"]}
    job = {"runs-on": "ubuntu-latest", "steps": action["runs"]["steps"]}
    gate = {"runs-on": "ubuntu-latest", "steps": yaml.safe_load(re.sub(r"\S+/nightly-monitor@\S+", "./", GATE))}
    steps = {"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"action": job, "gate": gate}}
    (tmp_path / WORKFLOW).with_name("local.yml").write_text(local)
    (tmp_path / WORKFLOW).with_name("steps.yml").write_text(yaml.dump(steps))
    done = subprocess.run(["actionlint"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
