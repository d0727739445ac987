"""How the time of `export` grows with the matrix. Run `python -m benchmarks.export`.

Each matrix has three nights of history and ten faults that name half of its cells. It prints CPU time.
"""

import tempfile
import time
from dataclasses import replace
from itertools import product
from pathlib import Path

from checks.model.cell import Cell
from monitor.history.database import Database
from monitor.web.export import export_site
from monitor.web.site import Site
from tests.web.channel import ARM, LINUX, NOW, PYTHONS, TODAY, WINDOWS, Channel, bad_pin, configure, store_nights


def measure(variants):
    names = [f"cu{120 + number}" for number in range(variants)]
    cells = tuple(map(Cell._make, product(names, (LINUX, ARM, WINDOWS), PYTHONS)))
    faults = [replace(bad_pin("*/3.1[0-3]", TODAY), package=f"library-{number}") for number in range(10)]
    with tempfile.TemporaryDirectory() as folder, Database(f"sqlite:///{folder}/db") as database:
        config = configure(Path(folder))
        store_nights(database, config, Channel(cells, faults, listed=3), 3)
        started = time.process_time()
        files = export_site(Site(config, database, lambda: NOW), Path(folder, "site"))
        seconds = time.process_time() - started
    print(f"{len(cells):5} cells {files:6} files {seconds:6.1f} s {1000 * seconds / len(cells):5.1f} ms a cell")


if __name__ == "__main__":
    for count in (4, 8, 16, 32):
        measure(count)
