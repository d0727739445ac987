import json

import pytest

from tests.support.gpu_nightlies import GpuNightlies
from tests.support.index import Index
from tests.support.nightlies import LINUX, day, night


@pytest.fixture
def advise(cli):
    def advise(*options, python="3.12", format="json"):
        done = cli(
            "advise", "--now", f"{day()}T20:00Z", "--platform", LINUX, "--python", python, "--format", format, *options
        )
        return done.returncode, json.loads(done.stdout) if format == "json" else done.stdout

    return advise


@pytest.fixture
def channel(host, scan):
    """The V100 was dropped nine nights ago."""
    channel = GpuNightlies(host, ("cu126", "cu128"), pythons=("3.12", "3.13"))
    for days_ago in range(26):
        channel.compile(days_ago, gpus="sm_80 sm_90" if days_ago < 9 else "sm_70 sm_80 sm_90")
    scan.configure(channel.watch | {"inspect": False})
    return channel


def test_the_newest_night_and_variant_and_only_the_files_of_that_cell(host, channel, advise, tmp_path):
    status, advice = advise("--gpu", "H100", "--driver", "570.86")
    assert (status, advice["variant"], advice["binaries_read"]) == (0, "cu128", True)
    assert advice["install"] == {"engine": f"3.0.0.dev{night()}+cu128"}
    assert not [each for each in host.seen if "cp313" in each.path or "+cu126" in each.path]
    assert not list(tmp_path.glob("history.db*"))


def test_a_dropped_gpu_gets_its_last_night_without_reading_every_night(host, channel, advise):
    status, line = advise("--gpu", "V100", "--driver", "570", "--variant", "cu126", format="command")
    assert (status, line) == (
        0,
        f"pip install --pre engine==3.0.0.dev{night(9)}+cu126 --index-url {channel['cu126'].url}\n",
    )
    assert (
        len(
            {
                each.path
                for each in host.seen
                if each.method == "GET" and each.path.endswith("cp312-manylinux_2_28_x86_64.whl")
            }
        )
        <= 9
    )


@pytest.mark.parametrize(
    ("options", "obstacle"),
    [
        (["--platform", "windows-arm64"], "platform"),
        (["--python", "3.9"], "python"),
        (["--gpu", "V100", "--driver", "570", "--max-age", "5"], "age"),
        (["--gpu", "H100", "--driver", "470.57"], "driver"),
    ],
)
def test_when_nothing_fits_it_names_the_obstacle(channel, advise, options, obstacle):
    status, advice = advise(*options)
    assert (status, advice["obstacle"], advice["command"]) == (1, obstacle, None)


def test_a_file_that_fits_many_pythons_serves_one_that_is_no_cell(host, scan, advise):
    index = Index(host)
    index.wheel("engine", f"1.0.dev{night()}", "cp310-abi3-manylinux_2_28_x86_64")
    scan.configure({"kind": "pip", "index": index.url, "install": ["engine"]})
    assert advise(python="3.14")[1]["install"] == {"engine": f"1.0.dev{night()}"}


def test_a_source_that_does_not_answer_is_no_obstacle(host, channel, cli):
    host.faults["*"] = 401
    done = cli("advise")
    assert (done.returncode, done.stdout) == (3, "")
    assert "HTTP 401" in done.stderr
