"""New crates outside the checkout, built on the committed code as a user would build them."""

import os
import re
import subprocess
import tarfile
import tempfile
import unittest
from pathlib import Path

from harness import ROOT

README: str = (ROOT / "README.md").read_text()
EXAMPLE: str = re.search(r"```rust\n(.*?)```", README, re.DOTALL)[1]
OUTPUT: str = re.search(r"```text\n(.*?)```", README, re.DOTALL)[1]
EXPORTER: str = 'metrics-exporter-prometheus = { version = "0.19", default-features = false }'
NIGHTLY: dict[str, str] = {"RUSTC_BOOTSTRAP": "1"}
FROM_GIT: str = f'git = "{ROOT.as_uri()}"'
TOKIO: str = 'tokio = { version = "1", features = ["macros", "rt-multi-thread"] }'
TARGET: Path = ROOT / "target/install"


class Install(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def test_from_a_git_url(self) -> None:
        self.run_example(EXAMPLE, f"circuit-runtime = {{ {FROM_GIT} }}")

    def test_with_the_commands_of_the_readme_as_typed(self) -> None:
        (self.folder / "circuit").symlink_to(ROOT)
        self.cargo(self.folder, "new", "--vcs=none", "newcomer")
        crate, commands = self.folder / "newcomer", re.search(r"```sh\n(cargo add.*?)```", README, re.DOTALL)[1]
        subprocess.run(["sh", "-ec", commands], cwd=crate, check=True, capture_output=True)
        (crate / "src/main.rs").write_text(EXAMPLE)
        self.assertLessEqual(set(OUTPUT.splitlines()), set(self.cargo(crate, "run").splitlines()))

    def test_from_the_output_of_cargo_package(self) -> None:
        macros, runtime = self.unpack()
        for crate in (macros, runtime):
            self.assertLessEqual({"LICENSE-APACHE", "LICENSE-MIT", "README.md"}, {it.name for it in crate.iterdir()})
            self.assertIn(EXAMPLE, (crate / "README.md").read_text())
            self.assertNotRegex((crate / "README.md").read_text(), r"\]\((?!https://)")
        self.assertRegex((runtime / "Cargo.toml").read_text(), r'circuit-macros\]\nversion = "=')
        dependencies = f"""circuit-runtime = {{ path = "{runtime}", features = ["admin"] }}
            [patch.crates-io]
            circuit-macros = {{ path = "{macros}" }}"""
        self.run_example(EXAMPLE, dependencies)

    def test_the_packages_work_with_the_least_versions_that_they_state(self) -> None:
        _, runtime = self.unpack_as_workspace()
        (runtime / "examples").mkdir()
        (runtime / "examples/least.rs").write_text("""#[circuit_runtime::circuit_breaker(name = "least", timeout = "1s")]
        async fn _least() -> std::io::Result<()> { Ok(()) }
        fn main() { println!("{}", circuit_runtime::breakers()[0].name()); }""")
        with (runtime / "Cargo.toml").open("a") as manifest:
            manifest.write('[[example]]\nname = "least"\n')
        self.cargo(self.folder, "generate-lockfile", "-Zdirect-minimal-versions", **NIGHTLY)
        self.assertEqual(self.cargo(runtime, "run", "--locked", "--all-features", "--example=least"), "least\n")

    def test_the_packages_docs_stand_alone_as_docs_rs_builds_them(self) -> None:
        _, runtime = self.unpack_as_workspace()
        self.cargo(runtime, "doc", "--all-features", "--no-deps", RUSTDOCFLAGS="--cfg docsrs -D warnings", **NIGHTLY)
        docs = TARGET / "doc/circuit_runtime"
        for item, feature in [("struct.BreakerMiddleware", "reqwest"), ("struct.Breaker", "inject"), ("fleet/index", "fleet")]:
            self.assertRegex((docs / f"{item}.html").read_text(), f"Available on <strong>crate feature <code>{feature}")
        self.assertIn("Take a payment once", (docs / "manual/guide/index.html").read_text())
        for page in docs.glob("manual/*/index.html"):
            text = re.search(r'<div class="docblock">.*', page.read_text(), re.DOTALL)[0]
            for path, anchor in re.findall(r'<a href="(?!https://)([^"#]*)#?([^"]*)"', text):
                target = (page.parent / (path or page.name)).read_text()
                self.assertTrue(not anchor or f'id="{anchor}"' in target, f"{page}: {path}#{anchor}")

    def test_with_the_runtime_renamed(self) -> None:
        source = EXAMPLE.replace("circuit_runtime", "breakers").replace("#[circuit_breaker(", "#[circuit_breaker(crate = breakers, ")
        self.run_example(source, f'breakers = {{ package = "circuit-runtime", {FROM_GIT} }}')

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

    def unpack(self) -> tuple[Path, Path]:
        """The folders of the two packages, which `cargo package` has verified."""
        crates = ["circuit-macros", "circuit-runtime"]
        self.cargo(ROOT, "package", "--allow-dirty", *(f"--package={crate}" for crate in crates))
        version = re.search(r'^version = "(.*)"', (ROOT / "Cargo.toml").read_text(), re.MULTILINE)[1]
        for crate in crates:
            with tarfile.open(TARGET / f"package/{crate}-{version}.crate") as contents:
                contents.extractall(self.folder)
        return tuple(self.folder / f"{crate}-{version}" for crate in crates)

    def unpack_as_workspace(self) -> tuple[Path, Path]:
        macros, runtime = self.unpack()
        (self.folder / "Cargo.toml").write_text(f"""[workspace]
            resolver = "3"
            members = ["{macros.name}", "{runtime.name}"]
            [patch.crates-io]
            circuit-macros = {{ path = "{macros.name}" }}""")
        return macros, runtime

    def run_example(self, source: str, dependencies: str) -> None:
        printed = self.run_crate(source, f"{TOKIO}\n{EXPORTER}\n{dependencies}")
        self.assertLessEqual(set(OUTPUT.splitlines()), set(printed.splitlines()))

    def run_crate(self, source: str, dependencies: str, *flags: str) -> str:
        crate = self.folder / "newcomer"
        (crate / "src").mkdir(parents=True)
        (crate / "src/main.rs").write_text("#![deny(warnings)]\n" + source)
        (crate / "Cargo.toml").write_text(f'[package]\nname = "newcomer"\nedition = "2024"\n[dependencies]\n{dependencies}\n')
        return self.cargo(crate, "run", *flags)

    def cargo(self, folder: Path, *arguments: str, **variables: str) -> str:
        environment = os.environ | {"CARGO_TARGET_DIR": str(TARGET)} | variables
        command = ["cargo", "--quiet", *arguments]
        return subprocess.run(command, cwd=folder, env=environment, check=True, text=True, stdout=subprocess.PIPE).stdout
