"""A replica of the first release, built from the repository's history."""

import functools
import shutil
import subprocess
import unittest

from harness import ROOT, example

COMMIT: str = "27941c2"
MANIFEST: str = """
[package]
name = "released"
edition = "2024"

[workspace]
exclude = ["source"]

[dependencies]
circuit-runtime = { path = "source/circuit-runtime", features = ["fleet"] }
serde = { version = "1", features = ["derive"] }
serde_json = "1"
tokio = { version = "1", features = ["full"] }
tracing-subscriber = { version = "0.3", default-features = false, features = ["fmt"] }

[profile.dev]
debug = "line-tables-only"

[[example]]
name = "released_replica"
path = "replica.rs"
"""


@functools.cache
def released_replica() -> str:
    """Returns the path of its program. Skips the test in a checkout that lacks the commit."""
    archive = shutil.which("git") and subprocess.run(["git", "archive", COMMIT], cwd=ROOT, capture_output=True).stdout
    if not archive:
        raise unittest.SkipTest(f"this checkout does not have commit {COMMIT}")
    source = (folder := ROOT / "target/released") / "source"
    source.mkdir(parents=True, exist_ok=True)
    subprocess.run(["tar", "-x", "-C", source], input=archive, check=True)
    # Its only use of the tests' library is for a verb that is not needed here.
    (folder / "replica.rs").write_text((source / "tests/system/replica.rs").read_text().replace("circuit_tests::trip", "let _ = "))
    (folder / "Cargo.toml").write_text(MANIFEST)
    shutil.copy(source / "Cargo.lock", folder)
    subprocess.run(["cargo", "update", "--quiet", "--workspace"], cwd=folder, check=True)
    return example("released_replica", f"--manifest-path={folder / 'Cargo.toml'}", f"--target-dir={ROOT / 'target'}")
