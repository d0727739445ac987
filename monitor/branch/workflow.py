"""Writing the GitHub workflow that runs a configuration through `action.yml`."""

import json
import re
import tomllib
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from jinja2 import Environment

from monitor.branch.git import GitError, git
from monitor.config.settings import Config
from monitor.errors import UsageError, explained

WORKFLOW = Path(".github/workflows/nightly-monitor.yml")
UNKNOWN_ACTION = "OWNER/nightly-monitor@main"
DELAY = timedelta(minutes=17)  # GitHub starts runs late, or drops them, at the top of the hour
SCAN_HOURS = (0, 1, 6, 12, 18)  # after `ready_by`; the second confirms what the first found
# Its own delimiters leave Actions' `${{ }}` alone.
_JINJA = Environment(variable_start_string="<<", variable_end_string=">>", trim_blocks=True, keep_trailing_newline=True)
_ON_GITHUB = re.compile(r"github\.com[:/]([\w.-]+/[\w.-]+?)(\.git)?/?$")


def repository_for(config_path: Path, force: bool) -> Path:
    """Find the top of the repository that holds a configuration. Raises UsageError if it cannot take the workflow."""
    config_path, top = config_path.resolve(), Path.cwd()
    with suppress(GitError):
        top = Path(git("rev-parse", "--show-toplevel", folder=config_path.parent))
    if not config_path.is_relative_to(top):
        raise UsageError(f"{config_path} is not in the repository that is to run it")
    if (path := top / WORKFLOW).exists() and not force:
        raise UsageError(f"{path} exists; --force overwrites it")
    return top


def write_workflow(config_path: Path, config: Config, force: bool = False) -> list[str]:
    """Write the workflow into the repository that holds the configuration, and return the lines to print."""
    config_path, top = config_path.resolve(), repository_for(config_path, force)
    path = top / WORKFLOW
    tables = tomllib.loads(config_path.read_text("utf-8-sig"))
    sources = [{**watch, "github": None, "slack": None} for watch in tables.get("watch", ())]
    pins, action, secrets = any(watch.project or watch.test for watch in config.watch), _action(), _secrets(tables)
    if any(not (slack.get("token") or slack.get("webhook_url")) for slack in _receivers(tables, "slack")):
        secrets = sorted({*secrets, "SLACK_BOT_TOKEN"})
    text = _JINJA.from_string(Path(__file__).with_name("workflow.yml.jinja").read_text("utf-8")).render(
        crons=sorted({_cron(watch.ready_by, (0,) if pins else SCAN_HOURS) for watch in config.watch}),
        pins=pins,
        action=action,
        config=config_path.relative_to(top).as_posix(),
        files_issues=bool(_receivers(tables, "github")),
        secrets=secrets,
        secrets_of_sources=_secrets(sources),
    )
    with explained(OSError, UsageError, f"cannot write {path}"):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    is_unknown = action == UNKNOWN_ACTION
    steps = {
        f"In the workflow, replace {UNKNOWN_ACTION} with your copy of nightly-monitor on GitHub.": is_unknown,
        f"Settings > Secrets and variables > Actions: add {', '.join(secrets)}.": secrets,
        'Settings > Actions > General: tick "Allow GitHub Actions to create and approve pull requests".': pins,
        "After the first run, Settings > Pages: deploy from the branch nightly-monitor, folder / (root).": True,
    }
    todo = [f"  - {step}" for step, is_needed in steps.items() if is_needed]
    shown = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
    return [f"Wrote {shown}. Commit and push it with {config_path.name}. Only you can do the rest:", *todo]


def _receivers(tables: dict[str, Any], kind: str) -> list[dict[str, Any]]:
    """List the receivers as they are written. Loading them can take variables that only the workflow will have."""
    of_watches = (tables.get(kind, {}) | watch.get(kind, {}) for watch in tables.get("watch", ()))
    listed = (table for table in tables.get("receiver", ()) if str(table.get("type")).strip().lower() == kind)
    return [*filter(None, of_watches), *listed]


def _cron(ready_by: time | None, hours: tuple[int, ...]) -> str:
    start = datetime.combine(date.min, ready_by or time.min, UTC) + DELAY
    return f"{start.minute or 1} {','.join(map(str, sorted((start.hour + hour) % 24 for hour in hours)))} * * *"


def _secrets(tables: object) -> list[str]:
    """List the variables that the tables read, but for those that Actions and the action set."""
    return sorted(set(re.findall(r"\$\{\s*(?!GITHUB_)(\w+)\s*\}", json.dumps(tables, default=str))))


def _action() -> str:
    """Name the very commit that is running, if it was installed from GitHub or from a clone of a repository there."""
    with suppress(PackageNotFoundError, KeyError, GitError):
        source = json.loads(distribution("nightly-monitor").read_text("direct_url.json") or "{}")
        url, commit = source["url"], source.get("vcs_info", {}).get("commit_id")
        if "dir_info" in source and ((clone := Path(url2pathname(urlsplit(url).path))) / ".git").exists():
            url, commit = git("remote", "get-url", "origin", folder=clone), git("rev-parse", "HEAD", folder=clone)
        if commit and (found := _ON_GITHUB.search(url)):
            return f"{found[1]}@{commit}"
    return UNKNOWN_ACTION
