"""A healthy nightly channel for tests to break: `engine`, and `vision`, which pins the same night's engine."""

from datetime import UTC, date, datetime, timedelta

from tests.support.index import Index

LINUX, ARM, WINDOWS, MAC = "linux-x86_64", "linux-aarch64", "windows-x86_64", "macos-arm64"
PLATFORM_TAGS = {
    LINUX: "manylinux_2_28_x86_64",
    ARM: "manylinux_2_28_aarch64",
    WINDOWS: "win_amd64",
    MAC: "macosx_11_0_arm64",
}
LIBRARIES = {"nvidia-cublas-cu12": "12.8.4.1", "nvidia-nccl-cu12": "2.27.5"}
TODAY = date(2026, 3, 20)


def night(days_ago=0):
    return f"{TODAY - timedelta(days_ago):%Y%m%d}"


def day(days_ago=0):
    return TODAY - timedelta(days_ago)


def days_ago_now():
    """`days_ago` for the real today, for commands that have no `--now`."""
    return (TODAY - datetime.now(UTC).date()).days


def wheel_tag(platform, python):
    abi = f"cp{python.replace('.', '')}"
    return f"{abi.removesuffix('t')}-{abi}-{PLATFORM_TAGS[platform]}"


def linux_pins(changes=None, base=LIBRARIES):
    """`changes` adds pins, or with None takes them away."""
    return [
        f"{name}=={version}; sys_platform == 'linux'" for name, version in (base | (changes or {})).items() if version
    ]


class Nightlies:
    def __init__(self, host, matrix=None, pythons=("3.12", "3.13"), nights=5, names=("engine", "vision"), **options):
        self.matrix = matrix or {"cpu": [LINUX, MAC], "cu128": [LINUX, ARM, WINDOWS]}
        self.pythons, self.names = pythons, names
        self.indexes = {variant: Index(host, f"/nightly/{variant}", **options) for variant in self.matrix}
        self.watch = {
            "kind": "pip",
            "index": f"{host.url}/nightly/{{variant}}",
            "install": list(names),
            "variants": list(self.matrix),
            "ready_by": "15:00",
        }
        for variant, index in self.indexes.items():
            index.wheel("helper", "1.0", sidecar=False)
            for name, version in LIBRARIES.items() if variant.startswith("cu") else ():
                self.library(variant, name, version)
            for days_ago in range(nights):
                self.build(variant, days_ago)

    def __getitem__(self, variant):
        return self.indexes[variant]

    def library(self, variant, name, version, machines=("x86_64", "aarch64"), **options):
        for machine in machines:
            self[variant].wheel(name, version, f"py3-none-manylinux2014_{machine}", **options)

    def build(self, variant, days_ago=0, *, requires=None, platforms=None, pythons=None, pinned_night=None, **engine):
        """Publishes a night, or replaces its files. Further arguments are for the engine's wheel."""
        if requires is None:
            requires = linux_pins() if variant.startswith("cu") else []
        first, second = self.names
        for platform in platforms or self.matrix[variant]:
            suffix = f".dev{night(days_ago)}" + ("" if platform == MAC else f"+{variant}")
            pin = f"{first}==3.0.0.dev{night(days_ago if pinned_night is None else pinned_night)}"
            for python in pythons or self.pythons:
                self[variant].wheel(
                    first, f"3.0.0{suffix}", wheel_tag(platform, python), ["helper", *requires], **engine
                )
                self[variant].wheel(second, f"1.0.0{suffix}", wheel_tag(platform, python), [pin])
