"""One server on loopback for all tests. Like a proxy, it puts each application under a path prefix of its own."""

import threading
import time
from contextlib import contextmanager

import httpx
import uvicorn

from monitor.web.app import create_app


class Proxy:
    def __init__(self):
        self.url, self._apps = None, []

    def mount(self, app):
        """Serve an ASGI application, and return a client for it."""
        self._apps.append(app)
        return httpx.Client(base_url=f"{self.url}/{len(self._apps) - 1}/", trust_env=False, verify=False, timeout=60)

    async def __call__(self, scope, receive, send):
        number = scope["path"].split("/")[1]
        cut = len(number) + 1
        await self._apps[int(number)](scope | {key: scope[key][cut:] for key in ("path", "raw_path")}, receive, send)


@contextmanager
def proxy():
    app = Proxy()
    server = uvicorn.Server(uvicorn.Config(app, port=0, log_config=None, lifespan="off"))
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        while not server.started:
            assert thread.is_alive()
            time.sleep(0.005)
        app.url = f"http://127.0.0.1:{server.servers[0].sockets[0].getsockname()[1]}"
        yield app
    finally:
        server.should_exit = True
        thread.join()


@contextmanager
def serving(site):
    """Yield a client of the real application, on a server of its own."""
    with proxy() as server, server.mount(create_app(site)) as client:
        yield client
