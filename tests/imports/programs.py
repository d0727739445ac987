"""Small installs written as text, followed on paper and really imported.

A line `== path` starts a file. The text before the first is `acme/__init__.py`. A file belongs to the package that is
named after its top-level folder.
"""

import json
import re
import subprocess
import sys
from collections import defaultdict
from textwrap import dedent

from checks.imports.finder import Finder
from checks.imports.state import Target
from checks.imports.summary import FunctionSummary, ModuleSummary, summarize_function, summarize_module
from checks.imports.trace import trace_imports
from checks.model.members import Member, MemberList
from checks.model.platform import parse_platform
from monitor.machine import local_platform, local_python


def files_of(program):
    parts = ["acme/__init__.py", *re.split(r"(?m)^== (\S+)\n?", dedent(program).lstrip("\n"))]
    return dict(zip(parts[::2], parts[1::2], strict=True))


class TextCode:
    """Summaries pass through JSON, as those in the cache do."""

    def __init__(self, files):
        self._files = files

    def module(self, source):
        return ModuleSummary(*json.loads(json.dumps(summarize_module(self.text(source)))))

    def function(self, source, first, last):
        return FunctionSummary(*json.loads(json.dumps(summarize_function(self.text(source), first, last))))

    def text(self, source):
        return self._files[source.path]

    def size(self, source):
        return len(self.text(source))

    def holds(self, source, word):
        return word in self.text(source)


def trace(program, roots="acme", *, platform=None, python=None, complete=True, tracked=("acme",)):
    files, packages = files_of(program), defaultdict(dict)
    for path, text in files.items():
        packages[re.split("[-./]", path)[0]][path] = Member(len(text), "")
    lists = {name: MemberList(members) for name, members in packages.items()}
    target = Target(parse_platform(platform or local_platform()), python or local_python(), {}, complete, tracked)
    return trace_imports(roots.split(), Finder(lists, target.platform, target.python), TextCode(files), target)


def faults(program, roots="acme", **cell):
    """Each as `kind module name`."""
    return [f"{fault.kind} {fault.module} {fault.name}".strip() for fault in trace(program, roots, **cell).faults]


def real_failure(program, folder, roots="acme"):
    """Return the traceback of a real import, which is empty if it works."""
    for path, text in files_of(program).items():
        (folder / "site" / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / "site" / path).write_text(text)
    script = f"import site; site.addsitedir({str(folder / 'site')!r}); import {', '.join(roots.split())}"
    done = subprocess.run([sys.executable, "-ISBc", script], capture_output=True, text=True, env={})
    return done.stderr or "exited" if done.returncode else ""


def table(text):
    """Split programs that each start with a line `### title` or `### title: expected`."""
    parts = re.split(r"(?m)^### (.*)\n", text)[1:]
    return dict(zip(parts[::2], parts[1::2], strict=True))
