"""The command's entry point, under a name that no project of a user's has."""

import os
import sys


def main() -> None:
    """Look in `PYTHONPATH` last, so that a user's own `checks/` or `monitor.py` cannot stand in for ours.

    The variable itself stays as it is, for the commands that `bisect` and `pin` run.
    """
    if "PYTHONPATH" in os.environ:
        theirs = {os.path.realpath(folder) for folder in os.environ["PYTHONPATH"].split(os.pathsep)}
        ours = os.path.realpath(os.path.dirname(__file__))  # noqa: PTH120
        sys.path.sort(key=lambda folder: os.path.realpath(folder) in theirs - {ours})
    from monitor.cli import main

    main()
