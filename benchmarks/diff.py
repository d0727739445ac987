"""What a first `diff` of real nights costs: python -m benchmarks.diff tensorflow --from 2026-12-01"""

import os
import sys
import tempfile
import time

import httpx

from monitor.cli.app import run


def main():
    sizes, iter_raw = [], httpx.Response.iter_raw

    def counted(response, *arguments):
        for chunk in iter_raw(response, *arguments):
            sizes.append(len(chunk))
            yield chunk

    httpx.Response.iter_raw = counted
    sys.argv[1:1] = ["diff"]
    with tempfile.TemporaryDirectory() as os.environ["XDG_CACHE_HOME"]:
        started = time.perf_counter()
        run()
        seconds = time.perf_counter() - started
    print(f"\n{seconds:.1f} s, {time.process_time():.1f} s of CPU, {sum(sizes) / 1e6:.1f} MB received")


if __name__ == "__main__":
    main()
