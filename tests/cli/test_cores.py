import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from monitor.cli.scanning import one_core


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lets a thread choose its core")
def test_threads_share_one_core_within_the_block_only():
    allowed = os.sched_getaffinity(0)
    with one_core(), ThreadPoolExecutor() as pool:
        [core] = pool.submit(os.sched_getaffinity, 0).result()
        assert pool.submit(os.sched_getscheduler, 0).result() == os.SCHED_BATCH
    assert core in allowed
    assert (os.sched_getaffinity(0), os.sched_getscheduler(0)) == (allowed, os.SCHED_OTHER)
