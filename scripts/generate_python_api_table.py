"""Writes checks/linking/python_api.json: the names of Python's C API that only some versions export.

It needs `nm`, and one or more installs of each version. A name that any install of a version exports counts for it.

    for minor in 9 10 11 12 13 14 15; do micromamba create -y -p pythons/$minor -c conda-forge python=3.$minor; done
    python scripts/generate_python_api_table.py pythons/*
"""

import re
import sys
from collections import defaultdict
from pathlib import Path

from generate_host_tables import defined_names, write


def exported(prefixes: list[Path]) -> dict[int, set[str]]:
    """Read the C API of each minor version. It is in the executable, or in the libpython that this loads."""
    names: dict[int, set[str]] = defaultdict(set)
    for prefix in prefixes:
        for file in (*prefix.glob("bin/python3.*"), *prefix.glob("lib/libpython3.*")):
            match = re.fullmatch(r"(?:lib)?python3\.(\d+)(?:\.so\.1\.0)?", file.name)
            if match and not file.is_symlink():  # conda has a link named python3.1
                names[int(match[1])] |= {name for name in defined_names([file]) if re.match(r"_?Py(?!Init_)", name)}
    return dict(sorted(names.items()))


def table(names: dict[int, set[str]]) -> dict:
    by_minors: dict[tuple[int, ...], set[str]] = defaultdict(set)
    for name in set.union(*names.values()) - set.intersection(*names.values()):
        by_minors[tuple(minor for minor in names if name in names[minor])].add(name)
    groups = {" ".join(map(str, minors)): group for minors, group in sorted(by_minors.items())}
    return {"source": "scripts/generate_python_api_table.py", "minors": list(names), "by_minors": groups}


if __name__ == "__main__":
    api = exported([Path(argument) for argument in sys.argv[1:]])
    if len(api) < 2:
        sys.exit(__doc__)
    write("python_api.json", table(api))
