"""The program that the environment's own Python runs: `harness.py DEADLINE SCRIPT MODULE...`.

It reports each step on standard output, and sends what the packages print to standard error. It runs on Python 3.7
and later. Until something fails it imports next to nothing, since a module imported here could hide a package's
failure to import it.
"""

import faulthandler
import os
import sys
import time

MARK = "@smoke "
SKIP_STATUS = 125  # as for `git bisect run`
EXIT_SECONDS = 10  # a thread that keeps the interpreter from exiting is not a failed import
MAX_FRAMES = 200
MAX_TEXT = 4000


def main() -> None:
    deadline, script, *modules = sys.argv[1:]
    report, own_pid = os.dup(1), os.getpid()
    os.dup2(2, 1)

    def tell(event: str) -> None:
        if os.getpid() == own_pid:  # a package may fork, and return here twice
            os.write(report, ("\n" + MARK + event + "\n").encode())

    faulthandler.enable(report, all_threads=False)
    faulthandler.dump_traceback_later(max(0.1, float(deadline) - time.time()), file=report, exit=True)
    sys.argv[:] = [script or "-c"]
    try:
        for module in modules:
            tell("import " + module)
            __import__(module)
        if script:
            tell("script")
            if run_script(script) == SKIP_STATUS:
                tell("skip")
    except BaseException as error:
        tell("raised " + describe(error))
        os._exit(1)
    tell("exit")
    faulthandler.dump_traceback_later(EXIT_SECONDS, file=report, exit=True)


def run_script(script: str) -> object:
    import runpy

    try:
        runpy.run_path(script, run_name="__main__")
    except SystemExit as exit:
        if exit.code not in (None, 0, SKIP_STATUS):
            raise
        return exit.code
    return 0


def describe(error: BaseException) -> str:
    import json
    import traceback

    frames = [
        [frame.filename, frame.lineno or 0, frame.name, (frame.line or "")[:200]]
        for frame in traceback.extract_tb(error.__traceback__, -MAX_FRAMES)
    ]
    if isinstance(error, SyntaxError) and error.filename:
        frames.append([error.filename, error.lineno or 0, "<module>", (error.text or "").strip()[:200]])
    chain = [error]
    while len(chain) < 4 and (chain[-1].__cause__ or chain[-1].__context__):
        chain.append(chain[-1].__cause__ or chain[-1].__context__ or error)
    causes = [type(cause).__name__ + ": " + message_of(cause) for cause in chain[1:]]
    is_loading = any(isinstance(link, (ImportError, SyntaxError, OSError)) for link in chain)
    loading = isinstance(error, ImportError) and not str(error).startswith("cannot import name")
    library = getattr(error, "path", None) if loading else None
    return json.dumps([type(error).__name__, message_of(error), frames, causes, str(library or ""), is_loading])


def message_of(error: BaseException) -> str:
    try:
        return str(error)[:MAX_TEXT]
    except Exception:
        return ""


if __name__ == "__main__":
    main()
