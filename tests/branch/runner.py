"""Enough of GitHub Actions to run a workflow and the action's own shell steps, each job on fresh folders."""

import os
import re
import shutil
import signal
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from tempfile import mkdtemp
from typing import NamedTuple

import yaml

ACTION = Path(__file__).parents[2] / "action.yml"
GH = """#!/bin/sh
case "$*" in
  *POST*) echo "$*" >> "$PAGES/builds" ;;
  *) cat "$PAGES/branch" ;;
esac
"""


class Job(NamedTuple):
    passed: bool
    log: str
    summary: str
    status: str  # the action's output

    @property
    def commands(self):
        """The lines that the runner would act on."""
        return re.findall(r"^::.*", re.sub(r"(?s)::stop-commands::(\w+)\n.*?\n::\1::", "", self.log), re.MULTILINE)


def evaluate(expression, context):
    """Actions' expressions are Python's, but for the spelling of operators and names."""
    spelling = {"&&": " and ", "||": " or ", "!": " not "}

    def in_python(found):
        word = found[0]
        return word if word[0] == "'" else spelling.get(word) or repr(context[word])

    code = re.sub(r"'[^']*'|&&|\|\||!(?!=)|\w+(\.[\w-]+)+", in_python, expression)
    return eval(code, {"cancelled": lambda: False, "contains": str.__contains__, "endsWith": str.endswith})


def filled(values, context):
    def fill(found):
        return str(evaluate(found[1].strip(), context))

    return {name: re.sub(r"\$\{\{(.*?)\}\}", fill, str(value)) for name, value in (values or {}).items()}


class Actions:
    """`caches` and `artifacts` hold folders by name. The monitor is the one under test, as if already installed."""

    def __init__(self, repository):
        self._repository, self.caches, self.artifacts = repository, {}, {}
        self.pages = Path(mkdtemp(dir=repository.folder))
        (self.pages / "gh").write_text(GH)
        (self.pages / "gh").chmod(0o755)
        self._step = None

    def kill(self):
        os.killpg(self._step.pid, signal.SIGKILL)

    def run(self, workflow, now, files=None):
        """Run a workflow's jobs in turn, with `files` added to each checkout, for as long as they pass."""
        jobs = []
        for job in yaml.safe_load(workflow)["jobs"].values():
            [checkout, step] = job["steps"]
            assert checkout["uses"].startswith("actions/checkout@")
            jobs.append(self._job(step, now, files or {}))
            if not jobs[-1].passed:
                break
        return jobs

    def _job(self, use, now, files):
        workspace, temp = self._repository.clone(), Path(mkdtemp(dir=self._repository.folder))
        for name, content in files.items():
            (workspace / name).parent.mkdir(exist_ok=True)
            (workspace / name).write_bytes(content)
        _as_installed(temp / "nightly-monitor")
        known, action = self._repository.variables, yaml.safe_load(ACTION.read_text())
        context = defaultdict(str, {f"secrets.{name}": value for name, value in known.items()})
        context |= {"github.token": known["GITHUB_TOKEN"], "runner.temp": str(temp), "runner.os": "Linux"}
        inputs = {name: about["default"] for name, about in action["inputs"].items()}
        assert use["with"].keys() <= inputs.keys()
        inputs = filled(inputs | use["with"] | {"arguments": f"--now {now}"}, context)
        context |= {f"inputs.{name}": value for name, value in inputs.items()}
        variables = os.environ | {name: known[name] for name in ("GITHUB_REPOSITORY", "GITHUB_API_URL")}
        variables |= filled(use.get("env"), context) | {
            "RUNNER_TEMP": str(temp),
            "RUNNER_OS": "Linux",
            "GITHUB_OUTPUT": str(temp / "output"),
            "GITHUB_STEP_SUMMARY": str(temp / "summary"),
            "XDG_CACHE_HOME": str(temp / "cache"),
            "XDG_DATA_HOME": str(temp / "data"),
            "PAGES": str(self.pages),
            "PATH": f"{self.pages}:{os.environ['PATH']}",
        }
        passed, log = True, ""
        (temp / "summary").touch()
        for step in action["runs"]["steps"]:
            condition = step.get("if", "True")
            if not ((passed or "cancelled()" in condition) and evaluate(condition, context)):
                continue
            if "uses" in step:
                outputs = self._stand_in(step["uses"].partition("@")[0], filled(step["with"], context))
            else:
                (temp / "output").write_text("")
                self._step = subprocess.Popen(
                    ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]],
                    cwd=workspace,
                    env=variables | filled(step.get("env"), context),
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    text=True,
                    start_new_session=True,
                )
                log += self._step.communicate()[0]
                passed &= self._step.returncode == 0
                outputs = dict(line.split("=", 1) for line in (temp / "output").read_text().splitlines())
            context |= {f"steps.{step.get('id')}.outputs.{name}": value for name, value in outputs.items()}
        return Job(passed, log, (temp / "summary").read_text(), context["steps.command.outputs.status"])

    def _stand_in(self, action, given):
        match action.removeprefix("actions/"):
            case "setup-python":
                return {"python-path": sys.executable}
            case "cache/restore":
                for key in [key for key in self.caches if key.startswith(given["restore-keys"])][-1:]:
                    shutil.copytree(self.caches[key], given["path"], dirs_exist_ok=True)
                    return {"cache-matched-key": key}
            case "cache/save":
                self.caches.setdefault(given["key"], given["path"])
            case "upload-artifact":
                self.artifacts[given["name"]] = given["path"]
            case "download-artifact":
                shutil.copytree(self.artifacts[given["name"]], given["path"])
            case _:
                raise AssertionError(f"no stand-in for {action}")
        return {}


def _as_installed(venv):
    (venv / "bin").mkdir(parents=True)
    for name, command in (("python", sys.executable), ("nightly-monitor", f"{sys.executable} -m monitor")):
        (venv / "bin" / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        (venv / "bin" / name).chmod(0o755)
    (venv / "installed").touch()
