"""A replica of an earlier release, built from the repository's history."""

import functools
import shutil
import subprocess
import unittest

from harness import ROOT, example

# The first release that had a fleet, and the latest.
FIRST: str = "27941c2"
LATEST: str = "248fd4c"
MANIFEST: str = """
[package]
name = "released"
edition = "2024"

[workspace]
exclude = ["source"]

[dependencies]
circuit-runtime = { path = "source/circuit-runtime", features = ["fleet"FEATURES] }
serde = { version = "1", features = ["derive"] }
serde_json = "1"
tokio = { version = "1", features = ["full"] }
tracing-subscriber = { version = "0.3", default-features = false, features = ["fmt"] }

[profile.dev]
debug = "line-tables-only"

[[example]]
name = "replica_COMMIT"
path = "replica.rs"
"""


@functools.cache
def released_replica(commit: str = FIRST) -> str:
    """Returns the path of its program. Skips the test in a checkout that lacks the commit."""
    archive = shutil.which("git") and subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True).stdout
    if not archive:
        raise unittest.SkipTest(f"this checkout does not have commit {commit}")
    source = (folder := ROOT / "target/released" / commit) / "source"
    source.mkdir(parents=True, exist_ok=True)
    subprocess.run(["tar", "-x", "-C", source], input=archive, check=True)
    # Its only use of the tests' library is for a verb that is not needed here.
    (folder / "replica.rs").write_text((source / "tests/system/replica.rs").read_text().replace("circuit_tests::trip", "let _ = "))
    (folder / "Cargo.toml").write_text(MANIFEST.replace("COMMIT", commit).replace("FEATURES", "" if commit == FIRST else ', "inject"'))
    shutil.copy(source / "Cargo.lock", folder)
    subprocess.run(["cargo", "update", "--quiet", "--workspace"], cwd=folder, check=True)
    return example(f"replica_{commit}", f"--manifest-path={folder / 'Cargo.toml'}", f"--target-dir={ROOT / 'target'}")
