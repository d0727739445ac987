import os
import sys

import psutil
import pytest

from monitor.smoke.supervisor import supervise


def test_ctrl_c_while_popen_holds_its_lock_ends_the_command_and_does_not_hang():
    pids = []

    def interrupt(frame, event, function):
        if event == "c_return" and frame.f_code.co_name == "_internal_poll" and function.__name__ == "acquire":
            pids.append(frame.f_locals["self"].pid)
            raise KeyboardInterrupt

    sys.setprofile(interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            supervise(["sleep", "600"], os.environ, None, None)
    finally:
        sys.setprofile(None)
    assert psutil.Process(pids[0]).wait() == -9
