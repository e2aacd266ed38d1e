"""New crates outside the checkout, built on the committed code as a user would build them."""

import os
import re
import subprocess
import tarfile
import tempfile
import unittest
from pathlib import Path

from harness import ROOT

EXAMPLE: str = re.search(r"```rust\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
REFUSAL: str = '^circuit breaker "prices" is open'
FROM_GIT: str = f'git = "{ROOT.as_uri()}"'
TOKIO: str = 'tokio = { version = "1", features = ["macros", "rt-multi-thread"] }'
TARGET: Path = ROOT / "target/install"


class Install(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def test_from_a_git_url(self) -> None:
        self.assertRegex(self.run_crate(EXAMPLE, f"{TOKIO}\ncircuit-runtime = {{ {FROM_GIT} }}"), REFUSAL)

    def test_from_the_output_of_cargo_package(self) -> None:
        crates = ["circuit-macros", "circuit-runtime"]
        command = ["cargo", "package", "--no-verify", "--allow-dirty", f"--target-dir={self.folder}"]
        subprocess.run(command + [f"--package={crate}" for crate in crates], cwd=ROOT, check=True)
        for archive in (self.folder / "package").glob("*.crate"):
            with tarfile.open(archive) as contents:
                contents.extractall(self.folder)
        macros, runtime = (next(self.folder.glob(f"{crate}-*")) for crate in crates)
        for crate in (macros, runtime):
            self.assertLessEqual({"LICENSE-APACHE", "LICENSE-MIT", "README.md"}, {it.name for it in crate.iterdir()})
            self.assertNotRegex((crate / "README.md").read_text(), r"\]\((?!https://)")
        self.assertRegex((runtime / "Cargo.toml").read_text(), r'circuit-macros\]\nversion = "=')
        dependencies = f"""{TOKIO}
            circuit-runtime = {{ path = "{runtime}", features = ["admin"] }}
            [patch.crates-io]
            circuit-macros = {{ path = "{macros}" }}"""
        self.assertRegex(self.run_crate(EXAMPLE, dependencies), REFUSAL)

    def test_with_the_runtime_renamed(self) -> None:
        source = EXAMPLE.replace("circuit_runtime", "breakers").replace("#[circuit_breaker(", "#[circuit_breaker(crate = breakers, ")
        dependency = f'breakers = {{ package = "circuit-runtime", {FROM_GIT} }}'
        self.assertRegex(self.run_crate(source, f"{TOKIO}\n{dependency}"), REFUSAL)

    def test_a_breaker_in_a_dependency_is_listed_under_lto(self) -> None:
        source = """fn main() {
            let breaker = circuit_runtime::breaker(circuit_edition_2021::NAME).unwrap();
            println!("{}", breaker.config().failure_rate());
        }"""
        dependencies = f"""circuit-runtime = {{ {FROM_GIT} }}
            circuit-edition-2021 = {{ {FROM_GIT} }}
            [profile.release]
            lto = "fat"
            codegen-units = 1"""
        self.assertEqual(self.run_crate(source, dependencies, "--release"), "35\n")

    def test_timeouts_work_where_a_panic_aborts_and_the_runtime_has_no_timer(self) -> None:
        source = """#[circuit_runtime::circuit_breaker(name = "slow", timeout = "20ms", retries = 1, retry_if = |_| true)]
        async fn slow() -> std::io::Result<()> {
            std::future::pending().await
        }

        fn main() {
            let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
            println!("{:?}", runtime.block_on(slow()).unwrap_err().kind());
        }"""
        dependencies = f"""{TOKIO}
            circuit-runtime = {{ {FROM_GIT} }}
            [profile.dev]
            panic = 'abort'"""
        self.assertEqual(self.run_crate(source, dependencies), "TimedOut\n")

    def run_crate(self, source: str, dependencies: str, *flags: str) -> str:
        crate = self.folder / "newcomer"
        (crate / "src").mkdir(parents=True)
        (crate / "src/main.rs").write_text("#![deny(warnings)]\n" + source)
        (crate / "Cargo.toml").write_text(f'[package]\nname = "newcomer"\nedition = "2024"\n[dependencies]\n{dependencies}\n')
        environment = os.environ | {"CARGO_TARGET_DIR": str(TARGET)}
        command = ["cargo", "run", "--quiet", *flags]
        return subprocess.run(command, cwd=crate, env=environment, check=True, text=True, stdout=subprocess.PIPE).stdout
