"""Requirements files, with their options and includes, as pip reads them."""

import getopt
import os
import re
import shlex
from collections.abc import Callable
from pathlib import Path

from packaging.utils import canonicalize_name

from checks.matrix.nights import is_prerelease, night_in_version
from monitor.errors import UsageError
from monitor.project.declared import ProjectFiles, logical_lines, read_text, shown, without_options
from monitor.project.pin_file import written_lines
from monitor.project.stand_ins import name_in

_SHORT = {"-r": "--requirement", "-c": "--constraint", "-e": "--editable", "-i": "--index-url", "-f": "--find-links"}
_LONG = """requirement= constraint= editable= index-url= extra-index-url= pypi-url= find-links= no-index pre no-binary=
only-binary= prefer-binary require-hashes no-require-hashes hash= trusted-host= use-feature= all-releases= only-final=
config-settings="""
_PIN = re.compile(r"(?<=[\w\]])\s*==\s*([\w.+!]+)\s*$")
_ARCHIVE = re.compile(r"\.(whl|zip|tar|tar\.\w+|tgz)$", re.IGNORECASE)

# Reads the project's own folder with these extras, and tells whether it could.
OwnFolder = Callable[[list[str]], bool]


class RequirementsReader:
    """A project may include its pin file, whose pins must not hold their own watch back."""

    def __init__(self, declared: ProjectFiles, pin_file: Path | None, own_folder: OwnFolder) -> None:
        self._declared, self._own_folder = declared, own_folder
        self._read: set[tuple[Path, bool]] = set()
        self._pin_file = pin_file and pin_file.resolve()

    def read(self, path: Path, constraint: bool = False, inside: tuple[Path, ...] = ()) -> None:
        path = path.resolve()
        if path in inside or len(inside) > 50:
            raise UsageError(f"{shown(path)}: includes itself, or lies more than 50 includes deep")
        if (inside and path == self._pin_file and not path.exists()) or (path, constraint) in self._read:
            return
        self._read.add((path, constraint))
        lines = read_text(path).splitlines()
        written = written_lines(lines)
        for (number, *_), text in logical_lines(lines):
            place = f"{shown(path)}:{number}"
            if not text.startswith("-"):
                line = without_options(text)
                pin = _PIN.search(line.partition(";")[0])
                is_night = bool(pin and (night_in_version(pin[1]) or is_prerelease(pin[1])))
                if pin and path == self._pin_file and (constraint or is_night or number in written):
                    line = "" if constraint else line.replace(pin[0], " ", 1)
                elif pin and night_in_version(pin[1]):
                    self._declared.pinned_in[canonicalize_name(name_in(line))] = path
                if line:
                    self._requirement(line, place, constraint)
                continue
            for option, value in _options(text, place):
                if option not in ("--requirement", "--constraint"):
                    self._option(option, value, place)
                elif "://" in value:
                    self._declared.skip(place, value, "files are not fetched")
                else:
                    self.read(path.parent / os.path.expandvars(value), option == "--constraint", (*inside, path))

    def _requirement(self, line: str, place: str, constraint: bool) -> None:
        name = re.split(r"[@;\[]", line)[0].strip()
        if name.startswith(".") or re.search(r"[/\\]", name) or _ARCHIVE.search(name):
            self._local(line, place, "it is not on an index")
        else:
            self._declared.require(os.path.expandvars(line), place, constraint)

    def _local(self, line: str, place: str, why: str) -> None:
        own = re.fullmatch(r"(?:file:)?\./?(?:\[([\w\s.,-]*)\])?", line)
        if not (own and self._own_folder((own[1] or "").replace(",", " ").split())):
            self._declared.skip(place, line, why)
            is_address = re.match(r"[\w+-]{2,}:|.*@", line)
            found = os.path.expandvars(line) if is_address else str(self._declared.folder / line)
            self._declared.unjudged.append(found)

    def _option(self, option: str, value: str, place: str) -> None:
        declared = self._declared
        if option == "--editable":
            self._local(value, place, "it is editable")
        elif option in ("--index-url", "--pypi-url"):
            declared.index = next(iter(declared.on_hosts(place, value)), declared.index)
        elif option == "--extra-index-url":
            declared.extra_indexes += declared.on_hosts(place, value)
        elif option == "--find-links":
            declared.find_links += declared.on_hosts(place, value)
        elif option in ("--no-binary", "--only-final") and value != ":none:":
            declared.skip(place, f"{option} {value}", "the option is not followed")
        elif option == "--no-index":
            declared.index = ""


def _options(line: str, place: str) -> list[tuple[str, str]]:
    try:
        options, rest = getopt.getopt(shlex.split(line.replace("\\", "/")), "r:c:e:i:f:C:", _LONG.split())
    except ValueError:
        raise UsageError(f"{place}: a quote is not closed") from None
    except getopt.GetoptError as error:
        raise UsageError(f"{place}: {error.msg[:100]}") from None
    if rest:
        raise UsageError(f"{place}: pip ignores a requirement that follows an option; give it a line of its own")
    return [(_SHORT.get(option, option), value) for option, value in options]
