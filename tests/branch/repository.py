"""A repository with a bare remote, its nightlies and its receivers; and GitHub's pull requests."""

import re
import subprocess
from pathlib import Path
from tempfile import mkdtemp

from tests.support.project import PipProject
from tests.support.receivers import Answer, FakeGitHub, FakeSlack
from tests.support.scanning import toml_table

BRANCH = "nightly-monitor"
BROKEN = {"acme/__init__.py": "import mempool\n"}


def git(folder, *arguments):
    person = ["-c", "user.name=A person", "-c", "user.email=person@example.org"]
    return subprocess.run(["git", *person, *arguments], cwd=folder, check=True, capture_output=True, text=True).stdout


class GitHubWithPulls(FakeGitHub):
    def __init__(self, origin):
        super().__init__()
        self.pulls, self._origin = [], origin

    def serve(self, request):
        route = re.fullmatch(r"/repos/acme/builds/pulls(?:/(\d+))?", request.path)
        if request.token != self.TOKEN or not route:
            answer = super().serve(request)
            about = {"full_name": "acme/builds", "default_branch": "main"}
            return (
                Answer(200, answer.content | about)
                if request.path == "/repos/acme/builds" and answer.status == 200
                else answer
            )
        if request.method == "GET":
            assert request.fields["head"] == "acme:nightly-pins"
            return Answer(200, self.pulls[::-1])
        if not route[1]:
            number = len(self.pulls) + 1
            addresses = {
                "url": f"{self.url}{request.path}/{number}",
                "html_url": f"{self.url}/acme/builds/pull/{number}",
            }
            self.pulls.append({"number": number, "state": "open", **addresses})
        pull = self.pulls[int(route[1] or 0) - 1]
        head = {"sha": git(self._origin, "rev-parse", "nightly-pins").strip()}
        pull.update(request.fields, head=head, base={"ref": "main"})
        return Answer(200, pull)


class Repository:
    def __init__(self, folder, host, stack):
        self.folder, self.origin, self.upstream = folder, folder / "origin.git", PipProject(host)
        self.github, self.slack = stack.enter_context(GitHubWithPulls(self.origin)), stack.enter_context(FakeSlack())
        git(folder, "init", "--bare", "--initial-branch=main", self.origin)
        self.commit({"monitor.toml": self.config()})

    def config(self, **watch):
        github = {"repo": "${GITHUB_REPOSITORY}", "token": "${GITHUB_TOKEN}", "api_url": "${GITHUB_API_URL}"}
        slack = {"channel": "C100", "token": "${SLACK_TOKEN}", "api_url": f"{self.slack.url}/api/"}
        return (
            toml_table("[[watch]]", {"name": "nightly", **self.upstream.watch, **watch})
            + toml_table("[alerts]", {"open_after": 1, "close_after": 1})
            + toml_table("[github]", github)
            + toml_table("[slack]", slack)
        )

    @property
    def variables(self):
        github = {"GITHUB_REPOSITORY": "acme/builds", "GITHUB_API_URL": self.github.url}
        return github | {"GITHUB_TOKEN": self.github.TOKEN, "SLACK_TOKEN": self.slack.TOKEN}

    def clone(self, branch=None):
        """Make a shallow checkout, as CI does."""
        folder = Path(mkdtemp(dir=self.folder))
        git(folder, "clone", "--depth=1", *(["--branch", branch] if branch else []), self.origin.as_uri(), ".")
        return folder

    def commit(self, files, branch=None):
        folder = self.clone(branch)
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        git(folder, "add", "--all")
        git(folder, "commit", "-m", "Change files")
        git(folder, "push", "origin", f"HEAD:{branch or 'main'}")

    def read(self, path, branch=BRANCH):
        return git(self.origin, "show", f"{branch}:{path}")

    @property
    def heads(self):
        return git(self.origin, "show-ref")

    @property
    def pins(self):
        return re.findall(r"^acme==[\w.]+", self.read("watches/nightly/constraints/default.txt"), re.MULTILINE)

    @property
    def told(self):
        """The states of the issues, and the number of Slack threads."""
        return [issue["state"] for issue in self.github.issues], len(self.slack.parents)
