"""The test programs of the previous release, built from the repository's history."""

import contextlib
import functools
import json
import math
import shutil
import socket
import subprocess
import unittest
from pathlib import Path

from harness import ROOT, example, running

# 0.4.0
PREVIOUS: str = "9a45bb2"
MANIFEST: str = """
[package]
name = "released"
edition = "2024"

[workspace]
exclude = ["source"]

[dependencies]
anyhow = "1"
circuit-runtime = { path = "source/circuit-runtime", features = ["fleet", "inject"] }
fastrand = "2"
serde = { version = "1", features = ["derive"] }
serde_json = "1"
tokio = { version = "1", features = ["full"] }
tracing-subscriber = { version = "0.3", default-features = false, features = ["fmt"] }

[profile.dev]
debug = false

[[example]]
name = "released_replica"
path = "replica.rs"

[[example]]
name = "released_caller"
path = "source/tests/system/caller.rs"
"""


@functools.cache
def manifest() -> Path:
    """Unpacks the release, with its own lockfile. Skips the test in a checkout that lacks the commit."""
    archive = shutil.which("git") and subprocess.run(["git", "archive", PREVIOUS], cwd=ROOT, capture_output=True).stdout
    if not archive:
        raise unittest.SkipTest(f"this checkout does not have commit {PREVIOUS}")
    source = (folder := ROOT / "target/released" / PREVIOUS) / "source"
    source.mkdir(parents=True, exist_ok=True)
    subprocess.run(["tar", "-x", "-C", source], input=archive, check=True)
    # Its only use of the tests' library is for a verb that is not needed here.
    (folder / "replica.rs").write_text((source / "tests/system/replica.rs").read_text().replace("circuit_tests::trip", "let _ = "))
    (folder / "Cargo.toml").write_text(MANIFEST)
    shutil.copy(source / "Cargo.lock", folder)
    subprocess.run(["cargo", "update", "--quiet", "--workspace"], cwd=folder, check=True)
    return folder / "Cargo.toml"


def released(program: str) -> str:
    """Returns the path of its `replica` or its `caller`."""
    return example(f"released_{program}", f"--manifest-path={manifest()}", f"--target-dir={ROOT / 'target'}")


class ReleasedCaller:
    """A replica that calls under a shared rate. It calls until it is told to stop, and sends a datagram for each admitted call."""

    def __init__(self, test: unittest.TestCase, url: str, rate: str, key: str) -> None:
        self.key, self.admitted = key, 0
        self.partner = test.enterContext(socket.socket(type=socket.SOCK_DGRAM))
        self.partner.bind(("127.0.0.1", 0))
        settings = json.dumps({"default": {"rate_limit": rate, "rate_scope": "fleet"}})
        command = [released("caller"), url, "%s:%d" % self.partner.getsockname(), "old", settings]
        self.process = test.enterContext(running(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))

    def call_until(self, admitted: int) -> None:
        """Stops once it has had this many calls admitted in all. A few more may be admitted meanwhile."""
        print(json.dumps({"rate": 20, "key": self.key}), file=self.process.stdin, flush=True)
        self.count_datagrams(admitted, 60)
        # The empty load stops it, and its answer to `view` shows that it has stopped.
        print("{}\nview", file=self.process.stdin, flush=True)
        self.process.stdout.readline()
        with contextlib.suppress(BlockingIOError):
            self.count_datagrams(math.inf, 0)

    def count_datagrams(self, total: float, patience: float) -> None:
        self.partner.settimeout(patience)
        while self.admitted < total:
            self.partner.recv(200)
            self.admitted += 1
