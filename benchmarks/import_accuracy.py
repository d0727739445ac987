"""Holds `inspect` against a real import of each install in `installs.toml`.

python -m benchmarks.import_accuracy FOLDER [NAME or GROUP…]
"""

import sys
from collections import Counter
from pathlib import Path

from benchmarks.environments import built
from checks.model.finding import Severity
from monitor.inspect import InspectOptions, inspect_environment
from monitor.progress import no_progress


def alarms(folder, install):
    options = InspectOptions(imports=tuple(install["imports"].split()), offline=True)
    inspection = inspect_environment(folder, options, no_progress)
    return [finding for finding in inspection.findings if finding.severity is not Severity.INFO]


def verdict(install, found):
    """A broken install is caught by an error about importing or loading, and not by a violated requirement."""
    if "cause" not in install:
        return "false alarm" if found else "quiet"
    errors = [finding for finding in found if finding.severity is Severity.ERROR and finding.level != "metadata"]
    says = " ".join(line for finding in errors for line in (finding.summary, *finding.evidence))
    return "caught" if install["cause"] in says else "missed"


def main(root, *names):
    totals = Counter()
    for group, name, install, folder, failure in built(Path(root), names):
        if bool(failure) != ("cause" in install):
            print(group, name, "does not behave as listed:", failure or "it imports", flush=True)
            continue
        found = alarms(folder, install)
        totals[group, result := verdict(install, found)] += 1
        print(group, name, result, *(f"\n    {finding.summary}" for finding in found), flush=True)
    for (group, result), count in sorted(totals.items()):
        print(f"{group}: {count} {result}")


if __name__ == "__main__":
    main(*sys.argv[1:])
