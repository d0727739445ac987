"""Running `inspect` in this process, and laying out environments for it."""

import base64
import hashlib
import json

from typer.testing import CliRunner

from monitor.cli.app import make_app
from tests.support.index import metadata_text
from tests.support.libraries import NCCL_2_19, built_against, elf

TAG = "cp312-cp312-manylinux_2_28_x86_64"
NCCL, NCCL_PATH, TRAIN_PATH = "nvidia-nccl-cu12", "nvidia/nccl/lib/libnccl.so.2", "train/libtrain.so"
PIP = "python -m pip"
NCCL_FOLDER = "$ORIGIN/../nvidia/nccl/lib"


def train(**changes):
    options = {"uses": NCCL_2_19, "needs": ("libnccl.so.2",), "gpus": "sm_100 sm_80 compute_80"}
    return elf("libtrain.so", **options | {"code": built_against(2, 19, 3)} | changes)


def inspect(*arguments, library_path="", offline=True):
    """The JSON report, with each finding's check and severity under `kinds`."""
    words = ["inspect", *map(str, arguments), "--format", "json", *["--offline"] * offline]
    result = CliRunner().invoke(make_app(), words, env={"LD_LIBRARY_PATH": str(library_path)}, catch_exceptions=False)
    report = json.loads(result.stdout)
    kinds = [(each["check"], each["severity"]) for each in report["findings"]]
    assert result.exit_code == any(severity == "error" for _, severity in kinds)
    return report | {"kinds": kinds}


def mend(*arguments, **options):
    return inspect(*arguments, offline=False, **options)


def put(folder, members):
    for path, content in members.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).symlink_to(content) if isinstance(content, str) else (folder / path).write_bytes(content)


class Venv:
    def __init__(self, root):
        self.root, self.site = root, root / "lib/python3.12/site-packages"

    def install(self, name, version, members, requires=()):
        info = f"{name.replace('-', '_')}-{version}.dist-info"
        digests = {
            path: base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode() for path, data in members.items()
        }
        record = "".join(f"{path},sha256={digest.rstrip('=')},\n" for path, digest in digests.items())
        put(
            self.site,
            {**members, f"{info}/METADATA": metadata_text(name, version, requires), f"{info}/RECORD": record.encode()},
        )
