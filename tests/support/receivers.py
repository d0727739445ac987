"""GitHub, Slack and a webhook on loopback, as far as alerts use them, with the ways in which they go wrong."""

import json
import re
import threading
import time
from fnmatch import fnmatchcase
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, urlencode, urlsplit


class Request(NamedTuple):
    method: str
    path: str
    fields: dict  # of the query and the body
    token: str
    headers: dict
    body: str

    @property
    def line(self):
        return f"{self.method} {self.path}"


class Answer(NamedTuple):
    status: int
    content: object = ""
    headers: tuple = ()


HANG_UP = Answer(0)


class Receiver(ThreadingHTTPServer):
    """`faults` maps a glob over "METHOD /path" to the Answer that such requests get instead of being served.

    `afterwards` maps a glob to a function that is called once, when such a request has taken effect but is not yet
    answered. What it returns replaces the answer.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.faults, self.afterwards = [], {}, {}
        self._turn = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """A client may be killed while it waits."""

    def lose_reply(self, glob):
        self.afterwards[glob] = lambda: HANG_UP

    def respond(self, request):
        with self._turn:
            self.requests.append(request)
            for glob, answer in self.faults.items():
                if fnmatchcase(request.line, glob):
                    return answer
            answer = self.serve(request)
            hooks = [self.afterwards.pop(glob) for glob in list(self.afterwards) if fnmatchcase(request.line, glob)]
        return (hooks and hooks[0]()) or answer


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        """Requests are kept in `requests`."""

    def do_GET(self):
        address, body = urlsplit(self.path), self.rfile.read(int(self.headers["Content-Length"] or 0)).decode()
        sent = json.loads(body) if body.startswith("{") else dict(parse_qsl(body))
        token = (self.headers["Authorization"] or "").rpartition(" ")[2]
        fields = dict(parse_qsl(address.query)) | sent
        answer = self.server.respond(Request(self.command, address.path, fields, token, dict(self.headers), body))
        if answer is HANG_UP:
            return
        content = (answer.content if isinstance(answer.content, str) else json.dumps(answer.content)).encode()
        self.send_response(answer.status)
        for name, value in (("Content-Type", "application/json"), ("Content-Length", len(content)), *answer.headers):
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_PATCH = do_GET


class FakeWebhook(Receiver):
    """`posts` are the requests that it took."""

    HOOK = "/hooks/secret-of-the-path"

    def __init__(self):
        super().__init__()
        self.posts = []

    @property
    def events(self):
        """The events, less their repeats."""
        return list({post.fields["id"]: post.fields["event"] for post in self.posts}.values())

    def serve(self, request):
        self.posts.append(request)
        return Answer(200, {"ok": True})


class FakeGitHub(Receiver):
    """Serves every repository of the owner `acme`. `issues` holds those of all repositories, oldest first."""

    TOKEN = "ghp-secret-of-the-tests"

    def __init__(self):
        super().__init__()
        self.user = {"login": "watcher", "type": "User"}
        self.issues = []
        self.may_label = True
        self.assignable = {"octocat", "hubot"}
        self.app_key = None  # the public key of App 7, which is installed as number 42

    def become_bot(self, login="github-actions[bot]"):
        self.user = {"login": login, "type": "Bot"}

    @property
    def own(self):
        return [issue for issue in self.issues if issue["user"] is self.user]

    def plant(self, title, body=None, *, user=None, kind="issues", repo="acme/builds"):
        number = len(self.issues) + 1
        issue = {
            "number": number,
            "title": title,
            "body": body,
            "state": "open",
            "locked": False,
            "labels": [],
            "assignees": [],
            "user": user or {"login": "passer-by", "type": "User"},
            "url": f"{self.url}/repos/{repo}/issues/{number}",
            "html_url": f"{self.url}/{repo}/{kind}/{number}",
            "repo": repo,
            "notes": [],
            "deleted": False,
        }
        self.issues.append(issue)
        return issue

    def serve(self, request):
        if request.path.startswith("/app") or request.path.endswith("/installation"):
            return self._app(request)
        if request.token != self.TOKEN:
            return Answer(401, {"message": f"Bad credentials: {request.token}"})
        if request.path == "/user":
            refusal = Answer(403, {"message": "Resource not accessible by integration"})
            return refusal if self.user["type"] == "Bot" else Answer(200, self.user)
        if len(request.fields.get("title", "")) > 256 or len(request.fields.get("body", "")) > 65536:
            return Answer(422, {"message": "Validation Failed"})
        if asked := re.fullmatch(r"/repos/acme/[\w-]+/assignees/([\w-]+)", request.path):
            return Answer(204 if asked[1] in self.assignable else 404)
        route = re.fullmatch(r"/repos/(acme/[\w-]+)(/issues)?(?:/(\d+))?(/comments|/assignees)?", request.path)
        if not route:
            return Answer(404, {"message": "Not Found"})
        repo, issues, number, part = route.groups()
        if not issues:
            about = {"url": self.url + request.path, "has_issues": True, "permissions": {"push": self.may_label}}
            return Answer(200, about)
        if not number:
            return self._create(repo, request) if request.method == "POST" else self._list(repo, request)
        issue = self.issues[int(number) - 1]
        if issue["deleted"]:
            return Answer(410, {"message": "This issue was deleted"})
        if part == "/comments":
            return self._comments(issue, request)
        if part == "/assignees":
            issue["assignees"] += [
                {"login": login} for login in request.fields["assignees"] if login in self.assignable
            ]
            return Answer(201, issue)
        issue.update(request.fields)
        return Answer(200, issue)

    def _app(self, request):
        import jwt

        try:
            assert jwt.decode(request.token, self.app_key, ["RS256"])["iss"] == "7"
        except (jwt.PyJWTError, AssertionError):
            return Answer(401, {"message": "A JSON web token could not be decoded"})
        if request.line == "POST /app/installations/42/access_tokens":
            return Answer(201, {"token": self.TOKEN, "expires_at": "2999-01-01T00:00:00Z"})
        return Answer(200, {"id": 42, "slug": self.user["login"].removesuffix("[bot]")})

    def _create(self, repo, request):
        assignees = request.fields.get("assignees", [])
        if not self.assignable.issuperset(assignees):
            return Answer(422, {"message": "Validation Failed", "errors": [{"field": "assignees", "code": "invalid"}]})
        issue = self.plant(request.fields["title"], request.fields["body"], user=self.user, repo=repo)
        issue["labels"] = [{"name": name} for name in request.fields.get("labels", []) if self.may_label]
        issue["assignees"] = [{"login": login} for login in assignees]
        return Answer(201, issue)

    def _list(self, repo, request):
        listed = [
            issue
            for issue in reversed(self.issues)
            if issue["repo"] == repo
            and not issue["deleted"]
            and request.fields.get("state", "open") in ("all", issue["state"])
            and request.fields.get("creator", issue["user"]["login"]) == issue["user"]["login"]
        ]
        return self._page(listed, request)

    def _comments(self, issue, request):
        if request.method == "GET":
            return self._page(issue["notes"], request)
        if issue["locked"]:
            return Answer(403, {"message": "Unable to create comment because issue is locked."})
        issue["notes"].append({"body": request.fields["body"], "user": self.user})
        return Answer(201, issue["notes"][-1])

    def _page(self, items, request):
        size, page = int(request.fields.get("per_page", 30)), int(request.fields.get("page", 1))
        following = f"{self.url}{request.path}?{urlencode(request.fields | {'page': page + 1})}"
        headers = (("Link", f'<{following}>; rel="next"'),) if items[size * page :] else ()
        return Answer(200, items[size * (page - 1) : size * page], headers)


def slack_error(name):
    return Answer(200, {"ok": False, "error": name})


class FakeSlack(Receiver):
    """The Web API under /api, and a webhook at `HOOK`. `messages` are as they stand, oldest first."""

    TOKEN = "xoxb-secret-of-the-tests"
    HOOK = "/services/T1/B1/secret-of-the-hook"

    def __init__(self):
        super().__init__()
        self.channels = {"#builds": "C100", "#other": "C200"}
        self.messages = []

    @property
    def parents(self):
        return [message for message in self.messages if "thread_ts" not in message]

    @property
    def replies(self):
        return [message for message in self.messages if "thread_ts" in message]

    def serve(self, request):
        fields, method = request.fields, request.path.removeprefix("/api/")
        fault = _payload_fault(fields)
        if request.path == self.HOOK:
            return Answer(400, fault) if fault else Answer(200, self._keep(fields, "C100") and "ok")
        if request.token != self.TOKEN:
            return slack_error("invalid_auth")
        if method == "auth.test":
            return Answer(200, {"ok": True, "user": "watcher", "user_id": "U1"})
        channel = fields["channel"]
        channel = self.channels.get(channel, channel) if method == "chat.postMessage" else channel
        if channel not in self.channels.values():
            return slack_error("channel_not_found")
        if method.startswith("conversations."):
            return self._read(fields)
        if fault:
            return slack_error(fault)
        if method == "chat.postMessage":
            return Answer(200, {"ok": True, "channel": channel, "ts": self._keep(fields, channel)})
        for message in self.messages:
            if message["ts"] == fields["ts"]:
                message.update(fields)
                return Answer(200, {"ok": True})
        return slack_error("message_not_found")

    def _keep(self, fields, channel):
        self.messages.append(fields | {"channel": channel, "ts": f"{int(time.time())}.{len(self.requests):06}"})
        return self.messages[-1]["ts"]

    def _read(self, fields):
        hidden = () if fields.get("include_all_metadata") == "1" else ("metadata",)
        found = [
            {name: value for name, value in message.items() if name not in hidden}
            for message in reversed(self.messages)
            if (message["channel"], message.get("thread_ts")) == (fields["channel"], fields.get("ts"))
            and float(message["ts"]) > float(fields["oldest"])
        ]
        start = int(fields.get("cursor", 0))
        end = start + int(fields["limit"])
        cursor = {"next_cursor": str(end) if found[end:] else ""}
        return Answer(200, {"ok": True, "messages": found[start:end], "response_metadata": cursor})


def block_texts(message):
    return [part["text"] for block in message.get("blocks", []) for part in block.get("elements") or [block["text"]]]


def _payload_fault(fields):
    texts = block_texts(fields)
    if not (texts or fields.get("text")):
        return "no_text"
    if len(texts) > 50 or not all(0 < len(text) <= 3000 for text in texts):
        return "invalid_blocks"
    return "msg_too_long" if len(fields["text"]) > 4000 or sum(map(len, texts)) > 12000 else None
