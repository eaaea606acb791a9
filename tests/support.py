"""Paths and helpers that the tests and the benchmarks share."""

import os
import re
import shutil
import socket
import subprocess
import sysconfig
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

ROOT = Path(__file__).parents[1]
CHAPTERS = sorted((ROOT / "chapters").glob("*.md"))
NUMBERED_CHAPTERS = [path for path in CHAPTERS if path.stem[0].isdigit()]
# The site's pages, by Sphinx's document name. docs/developing.md is for contributors alone.
PAGES = [
    path.relative_to(ROOT).with_suffix("").as_posix()
    for path in [*CHAPTERS, *sorted(ROOT.glob("docs/**/*.md"))]
    if path.name != "developing.md"
]
TEST_BUILD_DIRECTORY = ROOT / "_build" / "tests"
OVERFIT = Path(sysconfig.get_path("scripts")) / "overfit"
LAB_OPTIONS = [
    "--no-browser",
    "--allow-root",
    "--IdentityProvider.token=test",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
]


def lock_test_build(name):
    """Return a lock under which parallel test processes write to `TEST_BUILD_DIRECTORY`."""
    TEST_BUILD_DIRECTORY.mkdir(parents=True, exist_ok=True)
    return FileLock(TEST_BUILD_DIRECTORY / f"{name}.lock")


def find_chromium():
    # The headless shell has no browser interface, and takes a quarter less CPU time.
    names = [os.environ.get("CHROMIUM"), "chromium-headless-shell", "chromium", "chromium-browser"]
    return next(filter(None, map(shutil.which, filter(None, names))), None)


def _wait_until_listening(port):
    """JupyterLab prints its address a moment before it listens there."""
    for _ in range(600):
        with suppress(ConnectionRefusedError), socket.create_connection(("localhost", port)):
            return
        time.sleep(0.05)


@contextmanager
def run_server(*arguments, program=OVERFIT, cwd=ROOT, **environment):
    """Start an `overfit` server, and yield the first address that it prints."""
    server = subprocess.Popen(
        [program, *arguments],
        cwd=cwd,
        env={**os.environ, **environment},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    try:
        addresses = (re.search(r"http://localhost:(\d+)/", line) for line in server.stdout)
        match = next(filter(None, addresses))
        _wait_until_listening(int(match[1]))
        yield match[0]
    finally:
        server.terminate()
        server.communicate(timeout=60)
