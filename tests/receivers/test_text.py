"""What people read."""

import hashlib
import json
import re
from datetime import date

from markdown_it import MarkdownIt

from checks.changes.wording import describe_regression
from checks.model.finding import Link
from checks.model.memory import Culprit, Regression
from monitor.receivers.github import marker
from tests.alerts.story import ARM, CELLS, GOOD, LINUX, pin
from tests.support.receivers import block_texts

HOSTILE = (
    "@octocat @here #12 GH-3 <!channel> <img src=x> [a](http://evil.test) www.evil.test "
    "``` `x` *b* _i_ a|b &lt; \x1b[31m \x00\n# heading\n<!-- nightly-monitor:1 AAAA -->"
)


def test_the_issue_is_a_whole_bug_report(quick_story):
    quick_story.public_url = "https://reader:hunter2@monitor.test/"
    quick_story.scan(pin(LINUX, ARM))
    [issue] = quick_story.github.own
    assert issue["title"] == (
        "[nightly] torch needs nvidia-cudnn-cu12==9.5.1.17, which the cu126 index does not list "
        "(cu126/linux-*/3.12, since 2025-06-09)"
    )
    assert issue["body"].split("\n", 2)[2] == (
        f"""\
**Status:** Error, first seen 2025-06-10 16:20 UTC.

### `nvidia-cudnn-cu12`

**Cause:** torch needs `nvidia-cudnn-cu12==9.5.1.17`, which the `cu126` index does not list. Since 2025-06-09.

```text
torch 2.8.0.dev20250610+cu126 -> nvidia-cudnn-cu12==9.5.1.17
nearest listed: 9.1.0.70
```

**Fix:** Upload `nvidia-cudnn-cu12` 9.5.1.17 to the `cu126` index.

**Reproduce** on `{LINUX}`:

```sh
pip install --pre torch
```

**Workaround** for users, until this is fixed:

```sh
pip install torch=={GOOD}
```

### 2 affected cells

| Cell | Verdict | The command gets | Last good build |
| --- | --- | --- | --- |
| `{LINUX}` | stale | `torch {GOOD}` | `torch {GOOD}` |
| `{ARM}` | stale | `torch {GOOD}` | `torch {GOOD}` |

Where it is stale, users see no error: the command succeeds, but not with the due build.

---

Found by the `unresolvable-pin` check of nightly-monitor, which keeps this description current and closes the issue \
on recovery. If you close it, it stays closed while the incident lasts.

[Incident](https://monitor.test/incidents/1) · [Dashboard](https://monitor.test/watches/nightly) · \
[About this check](https://monitor.test/checks#unresolvable-pin)"""
    )


def test_outside_text_stays_text(quick_story):
    words = {"package": HOSTILE, "summary": HOSTILE, "evidence": (HOSTILE,), "fix": HOSTILE, "workaround": HOSTILE}
    for findings in ([pin(**words)], [], [pin(**words)]):
        quick_story.scan(*findings)
    [issue] = quick_story.github.own
    assert not re.search(r"@\w|#\d|GH-\d|://|www\.|<\w|[\x00-\x1f]", issue["title"])
    for text in (issue["body"], issue["notes"][-1]["body"]):
        html = MarkdownIt().enable("table").render(text)
        alive = re.sub(r"<code.*?</code>|^<!-- nightly-monitor:.*? -->$", "", html, flags=re.DOTALL | re.MULTILINE)
        assert "octocat" in html and not re.search(r"@|#|GH-|evil|<img|<em|<h1|<!|\x1b|\x00", alive)
    for message in quick_story.slack.messages:
        assert not re.search(r"<[!i]|\\u001b|\\u0000", json.dumps(message)) and not re.search(r"@\w", message["text"])
        assert all(block["text"]["verbatim"] for block in message["blocks"] if block["type"] == "section")
        for text in block_texts(message):
            assert not re.search(r"@|evil|\*b\*|_i_", re.sub(r"```.*?```|`.*?`", "", text, flags=re.DOTALL))


def test_any_number_of_long_findings_fits_both_receivers_and_is_still_adopted(quick_story):
    story, long = quick_story, "<&> `漢` " * 600
    cells = [
        cell.replace("cu126", f"cu{120 + n}").replace("3.12", f"3.{9 + m}")
        for n in range(9)
        for m in range(6)
        for cell in CELLS
    ]
    names = [hashlib.sha256(bytes(number)).hexdigest() for number in range(500)]
    words = {"summary": long, "evidence": (long,) * 40, "fix": long, "workaround": long}
    findings = [pin(*cells, package="first", **words), *(pin(cells[0], package=name) for name in names)]
    story.scan(*findings, cells=cells)
    [issue] = story.github.own
    assert story.failures == [] and "more findings" in issue["body"] and "162 affected cells" in issue["body"]
    assert len(issue["body"].encode()) <= 65536
    story.lose_database()
    story.scan(*findings, cells=cells)
    story.scan(cells=cells)
    assert (story.issues, story.threads) == ([("closed", ["Recovered:"])], [["Recovered"]])


def test_a_marker_survives_a_persons_edit_and_a_damaged_one_is_passed_over(quick_story):
    quick_story.scan(pin())
    body = quick_story.github.own[0]["body"]
    assert marker.read("On it.\r\n\r\n" + body.replace("\n", "\r\n")) == marker.read(body) is not None
    assert marker.read(body[:40] + body[60:]) is marker.read(f"> {body}") is marker.read(None) is None


def test_issue_and_message_link_the_commits_and_say_how_sure_the_first_night_is(quick_story):
    links = (
        Link("torch commits since the last good build", "https://me:hunter2@git.test/compare/1a...2b"),
        Link("a](x) <!here> @octocat", "https://git.test/a) b|c>"),
        Link("script", "javascript:alert(1)"),
    )
    quick_story.scan(pin(links=links, since_or_earlier=True, workaround_cell=ARM))
    body, blocks = quick_story.github.own[0]["body"], "\n".join(block_texts(quick_story.slack.messages[0]))
    assert "[torch commits since the last good build](https://git.test/compare/1a...2b)" in body
    assert "<https://git.test/compare/1a...2b|torch commits since the last good build>" in blocks
    for text in (body, blocks):
        assert "2025-06-09 or earlier" in text and f"on `{ARM}`" in text and "git.test/a%29%20b%7Cc%3E" in text
        assert not re.search("hunter2|javascript|@octocat|<!here", text)


def test_the_name_of_whoever_acknowledges_stays_text(quick_story):
    quick_story.scan(pin())
    quick_story.ack(by="@octocat <!channel> [a](http://evil.test)")
    quick_story.deliver()
    [issue] = quick_story.github.own
    for text in (issue["body"], issue["notes"][0]["body"], *map(json.dumps, quick_story.slack.messages)):
        assert "octocat" in text and not re.search(r"@o|<!c|://evil", re.sub(r"`.*?`", "", text))


def test_an_issue_on_a_failing_test_has_all_that_upstream_would_ask_for(quick_story):
    commits, tracker = "https://git.test/torch/compare/1a...2b", "https://git.test/torch/issues"
    output = (*(f"line {number}" for number in range(80)), "FAILED test_model.py::test_loads")
    culprit, repeat = Culprit("torch", "2.8.0.dev1", "2.8.0.dev2", commits, tracker), "nightly-monitor bisect --good A"
    found = Regression(LINUX, date(2025, 6, 8), date(2025, 6, 9), (culprit,), output, repeat)
    links = (Link("Report it to torch", tracker),)
    quick_story.scan(pin(check="test-failed", package="torch", evidence=tuple(describe_regression(found)), links=links))
    body = quick_story.github.own[0]["body"]
    for fact in ("2025-06-08", "2025-06-09", "2.8.0.dev2", commits, f"]({tracker})", repeat, output[-1]):
        assert fact in body
