"""The dashboard on loopback, in a thread."""

import threading
import time
from contextlib import contextmanager

import httpx
import uvicorn

from monitor.web.app import create_app


@contextmanager
def serving(site):
    """A client of the real application, on loopback."""
    server = uvicorn.Server(uvicorn.Config(create_app(site), port=0, log_config=None))
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        while not server.started:
            assert thread.is_alive()
            time.sleep(0.005)
        port = server.servers[0].sockets[0].getsockname()[1]
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, verify=False) as client:
            yield client
    finally:
        server.should_exit = True
        thread.join()
