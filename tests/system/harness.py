"""What the system tests share: programs that stop when the test does, and HTTP on loopback."""

import contextlib
import functools
import json
import os
import signal
import socket
import subprocess
import time
import urllib.request
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

ROOT: Path = Path(__file__).resolve().parents[2]
DIRECT: urllib.request.OpenerDirector = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@functools.cache
def example(name: str, *flags: str) -> str:
    """Builds an example and returns the path of its program."""
    if (ROOT / f"tests/system/{name}.rs").exists():
        flags = (*flags, "--features=circuit-tests/system")
    target = "--bin" if name == "checkout" else "--example"
    command = ["cargo", "build", "--locked", target, name, *flags, "--message-format=json"]
    lines = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout.splitlines()
    return next(path for line in lines if (path := json.loads(line).get("executable")))


@contextlib.contextmanager
def running(*command: str, **options: Any) -> Iterator[subprocess.Popen[str]]:
    """Runs a program, and ends it and its children afterwards."""
    with subprocess.Popen(command, text=True, start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def fetch(url: str, body: bytes | None = None, headers: dict[str, str] | None = None, method: str | None = None) -> bytes:
    """A GET, or a POST if there is a body."""
    with DIRECT.open(urllib.request.Request(url, body, headers or {}, method=method), timeout=60) as response:
        return response.read()


def eventually(what: str, check: Callable[[], Any], seconds: float = 60) -> Any:
    """Returns the first true result of `check`. A server that is still starting counts as false."""
    deadline = time.monotonic() + seconds
    last_error: OSError | None = None
    while time.monotonic() < deadline:
        try:
            if result := check():
                return result
        except OSError as error:
            last_error = error
        time.sleep(0.1)
    raise AssertionError(f"gave up waiting for {what}") from last_error
