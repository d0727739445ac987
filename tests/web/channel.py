"""Made-up scans of a channel shaped like PyTorch's, stored as the service stores them."""

import hashlib
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, time, timedelta

from checks.model.build import Resolution, ResolvedFile
from checks.model.cell import Cell, Verdict, cell_order, matches_any, parse_variant
from checks.model.finding import Finding, Level, Severity
from checks.model.memory import Memory
from checks.model.report import CellReport, Got, NightBuild, Offer, WatchReport
from monitor.alerts.store import track
from monitor.config.load import load_config
from monitor.history.store import record

NOW = datetime(2025, 6, 10, 20, tzinfo=UTC)
TODAY = NOW.date()
DAY = timedelta(days=1)
READY_BY = time(16)
INDEX = "https://download.example.org/whl/nightly"

PYTHONS = ("3.10", "3.11", "3.12", "3.13", "3.14", "3.14t", "3.15", "3.15t")
LINUX, ARM, WINDOWS = "linux-x86_64", "linux-aarch64", "windows-x86_64"
PLATFORMS = {
    "cpu": (LINUX, ARM, WINDOWS, "macos-arm64"),
    **dict.fromkeys(("cu126", "cu130", "cu132"), (LINUX, ARM, WINDOWS)),
    "cu134": (LINUX, ARM),
    **dict.fromkeys(("rocm7.2", "rocm7.14"), (LINUX,)),
    "xpu": (LINUX, WINDOWS),
}
FULL = (
    *(
        Cell(variant, platform, python)
        for variant in PLATFORMS
        for platform in PLATFORMS[variant]
        for python in PYTHONS
    ),
    *(Cell("cpu", "windows-arm64", python) for python in ("3.11", "3.12", "3.13")),
)
SMALL = tuple(Cell(variant, LINUX, python) for variant in ("cpu", "cu126", "cu130") for python in ("3.11", "3.12"))

TARGETS = {
    (12,): ("sm_50", "sm_60", "sm_70", "sm_75", "sm_80", "sm_86", "sm_90"),
    (13,): ("sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120"),
}
OLD_TARGETS = ("sm_50", "sm_60", "sm_70")
AMD_TARGETS = ("gfx90a", "gfx942", "gfx950", "gfx1030", "gfx1100", "gfx1201")
PURE = ("filelock", "fsspec", "jinja2", "markupsafe", "mpmath", "networkx", "numpy", "pillow", "setuptools", "sympy")
NVIDIA = "cublas cudnn cufft cufile curand cusolver cusparse cusparselt nccl nvjitlink nvshmem nvtx".split()  # noqa: SIM905

WATCH = f"""
[[watch]]
name = "pytorch"
kind = "pip"
index = "{INDEX}/{{variant}}"
install = ["torch", "torchvision"]
variants = ["*"]
ready_by = "16:00"
"""


def configure(folder, text=WATCH):
    (folder / "monitor.toml").write_text(text, encoding="utf-8")
    return load_config(folder / "monitor.toml")


@dataclass(frozen=True)
class Fault:
    """Something wrong with some cells, from one night to another."""

    check: str
    cells: str
    first: date
    last: date = date.max
    verdict: Verdict = Verdict.STALE
    package: str = "torch"
    severity: Severity = Severity.ERROR
    summary: str = "torch has no build"
    level: Level = Level.METADATA

    def strikes(self, cell, night):
        return self.first <= night <= self.last and matches_any(cell.name, [self.cells])


def missing(cells, first, last=date.max):
    return Fault("missing-build", cells, first, last, summary=f"torch has no build for {cells}")


def bad_pin(cells, first, last=date.max):
    summary = "torch needs nvidia-cudnn-cu12==9.99.0, which the cu126 index does not list"
    return Fault("unresolvable-pin", cells, first, last, package="nvidia-cudnn-cu12", summary=summary)


def dropped_gpu(cells, first, last=date.max):
    """The build loses its oldest GPUs. It still installs and loads, so the verdict stays `ok`."""
    return Fault("gpu-dropped", cells, first, last, Verdict.OK, summary="torch dropped `sm_70`", level=Level.LIBRARIES)


@dataclass
class Channel:
    cells: tuple = SMALL
    faults: list = field(default_factory=list)
    name: str = "pytorch"
    listed: int = 60  # nights that the index keeps

    def report(self, now=NOW):
        due = now.date() if now.time() >= READY_BY else now.date() - DAY
        cells = tuple(self._cell(cell, due) for cell in sorted(self.cells, key=cell_order))
        striking = (fault for fault in self.faults if any(fault.strikes(cell, due) for cell in self.cells))
        findings = tuple(self._finding(fault, cells, due) for fault in striking)
        listed = tuple(sorted({night for cell in cells for night in cell.nights}))
        return WatchReport(self.name, now, due, cells, findings, due, seconds=4.2, requests=812, listed_nights=listed)

    def _cell(self, cell, due):
        faults = [fault for fault in self.faults if fault.strikes(cell, due) and fault.severity is Severity.ERROR]
        gaps = [fault for fault in self.faults if fault.check == "missing-build" and fault.strikes(cell, fault.first)]
        nights = {
            night: NightBuild(_version("2.15.0", cell, night), _size(cell, night))
            for night in (due - back * DAY for back in range(self.listed))
            if not any(gap.first <= night <= gap.last for gap in gaps)
        }
        verdict = faults[0].verdict if faults else Verdict.OK
        good = _offer(cell, min((fault.first - DAY for fault in faults), default=due))
        night = good.night if verdict is Verdict.STALE else due
        versions = dict(_offer(cell, night).install) | dict.fromkeys(PURE, "3.1.4")
        if cuda := parse_variant(cell.variant).cuda:
            versions |= {f"nvidia-{name}-cu{cuda[0]}": "12.6.4.1" for name in NVIDIA}
        tag = "cp" + cell.python.replace(".", "")
        gets = {name: Got(got, f"{name}-{got}-{tag}-{tag}-{cell.platform}.whl") for name, got in versions.items()}
        installs = verdict not in (Verdict.FAILS, Verdict.UNKNOWN)
        offers = (good,)
        if faults and all(fault.check == "gpu-dropped" for fault in faults):
            gpus = good.gpus and (*(target for target in good.gpus if target not in OLD_TARGETS), "sm_120")
            offers = (replace(_offer(cell, due), gpus=gpus), replace(good, ptx=()))
        return CellReport(
            cell,
            verdict,
            f"pip install --pre torch torchvision --index-url {INDEX}/{cell.variant}",
            gets=gets if installs else None,
            tracked=("torch", "torchvision"),
            night=night,
            offers=offers,
            changes=("torch needs nvidia-cudnn-cu12==9.99.0, and needed ==9.10.2.21",) if faults else (),
            binaries="off" if good.gpus is None else "read",
            nights=nights,
            checked=good.checked,
            resolution=_resolution(cell, gets) if installs else None,
        )

    def _finding(self, fault, cells, due):
        struck = [report for report in cells if fault.strikes(report.cell, due)]
        return Finding(
            fault.check,
            fault.severity,
            fault.package,
            fault.summary,
            evidence=(f"torch → {fault.package}", f"The nearest listed version is 9.10.2.21, at {INDEX}/cu126/."),
            fix=f"Upload {fault.package}, or change the pin.",
            workaround=struck[0].last_good.command,
            since=fault.first,
            cells=tuple(report.cell.name for report in struck),
            level=fault.level,
            workaround_cell=struck[0].cell.name,
        )


def unreadable(report):
    """The same scan, had no source answered."""
    cells = (CellReport(cell.cell, Verdict.UNKNOWN, cell.command, tracked=cell.tracked) for cell in report.cells)
    return replace(report, cells=tuple(cells), findings=(), complete=False, target=None)


def store(database, config, report, memory=None):
    with database.write() as session:
        record(session, report, memory or Memory())
        track(session, report, config.select([report.name])[0], config)


def store_nights(database, config, channel, count, until=NOW):
    """Two scans a night, which is what it takes to open or close an incident."""
    for back in reversed(range(count)):
        report = channel.report(until - back * DAY)
        store(database, config, replace(report, scanned_at=report.scanned_at - timedelta(minutes=15)))
        store(database, config, report)


def _resolution(cell, gets):
    files = (
        ResolvedFile(
            name, got.version, got.file, f"{INDEX}/{got.file}", _digest(got.file), None, False, _requires(name)
        )
        for name, got in sorted(gets.items())
    )
    return Resolution("pip", cell, ("torch", "torchvision"), tuple(files))


def _digest(file):
    return f"sha256={hashlib.sha256(file.encode()).hexdigest()}"


def _requires(name):
    return PURE if name == "torch" else ()


def _version(release, cell, night):
    return f"{release}.dev{night:%Y%m%d}+{cell.variant}"


def _size(cell, night):
    return (850 if parse_variant(cell.variant).is_gpu else 190) * 10**6 + night.toordinal() % 90 * 4_000_000


def _offer(cell, night):
    install = {"torch": _version("2.15.0", cell, night), "torchvision": _version("0.30.0", cell, night)}
    pins = " ".join(f"{name}=={version}" for name, version in install.items())
    variant = parse_variant(cell.variant)
    offer = Offer(cell, night, install, f"pip install --pre {pins} --index-url {INDEX}/{cell.variant}", variant.cuda)
    offer = replace(offer, checked=(Level.METADATA, Level.IMPORTS))
    if cell.python != "3.12" or cell.variant == "cu134":  # a sample of the binaries is read
        return offer
    targets = AMD_TARGETS if variant.family == "rocm" else TARGETS.get(variant.cuda[:1], ())
    ptx = ("compute_90",) if cell.variant == "cu126" else ()
    checked = *offer.checked, Level.LIBRARIES
    return replace(offer, gpus=targets, ptx=ptx, nccl="2.29.7" if variant.cuda else None, checked=checked)
