"""A real Prometheus scrapes `checkout --serve` through an outage, and services with other troubles.

Needs `prometheus` on PATH.
"""

import json
import re
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from harness import ROOT, eventually, example, fetch, free_port, running

MONITORING: Path = ROOT / "examples/monitoring"
SELECTOR: re.Pattern[str] = re.compile(r"circuit_breaker_\w+(?:\{[^}]*\})?")


def dashboard_queries() -> list[str]:
    """Every query of the dashboard, with its variables filled in as Grafana would."""
    dashboard = json.loads((MONITORING / "dashboard.json").read_text())
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    for variable in dashboard["templating"]["list"]:
        if found := re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]):
            queries.append(f'count by ({found[2]}) ({found[1]}) unless on ({found[2]}) vector(0)')
    values = {"$job": "checkout|troubles", "$name": ".*", "$__rate_interval": "1m"}
    return [re.sub(r"\$\w+", lambda found: values.get(found[0], found[0]), query) for query in queries]


class Monitoring(unittest.TestCase):
    def test_the_alerts_pass_their_own_tests(self) -> None:
        subprocess.run(["promtool", "test", "rules", "alerts.test.yml"], cwd=MONITORING, check=True)

    def test_every_query_matches_real_series(self) -> None:
        self.start()
        groups = eventually("Prometheus", lambda: self.ask("rules")["groups"])
        alerts: dict[str, str] = {rule["name"]: rule["query"] for rule in groups[0]["rules"]}
        eventually("the first scrape", lambda: self.matches("circuit_breaker_state"))

        def fires(name: str, job: str = "checkout") -> None:
            # The same expression, with minutes cut to seconds so that it can come true here.
            quick = re.sub(r"\b(5|10|offset 15)m", r"\1s", alerts[name]).replace("15m", "2m")
            eventually(name, lambda: self.matches(f'({quick}) and on (job) up{{job="{job}"}}'))
            fired.add(name)

        fired: set[str] = set()
        self.set_broken(True)
        fires("CircuitBreakerNotClosed")
        fires("CircuitBreakerFallbacksFailing")
        fires("CircuitBreakerKeysNotClosed", job="keyed")
        for broken in [False, True] * 4:
            self.set_broken(broken)
        fires("CircuitBreakerFlapping")
        fetch(f"{self.service}circuit/controls/bypass?name=payments", b"", {"Authorization": f"Bearer {self.token}"})
        fires("CircuitBreakerUnderManualControl")
        for name in ["MostCallsFailing", "StillRamping", "RetryBudgetSpent", "LimitKeepsRefusing", "SettingsRefused", "OptionsConflict"]:
            fires(f"CircuitBreaker{name}", job="troubles")
        # No service here has these troubles. Their series are checked below, and their logic by promtool.
        unfired = ["FleetStoreLost", "RatesNotShared", "FaultInjected", "ServerKeepsAskingForAWait", "CallsKeepWaiting"]
        self.assertEqual(set(alerts) - fired, {f"CircuitBreaker{name}" for name in unfired})

        queries = dashboard_queries()
        selectors = {found for query in [*queries, *alerts.values()] for found in SELECTOR.findall(query)}
        # No service here is in a fleet, so those queries have only to be valid and name real metrics.
        unmatched = [query for query in [*queries, *selectors] if not self.matches(query)]
        self.assertEqual([query for query in unmatched if "circuit_breaker_fleet_" not in query], [])
        names = (ROOT / "circuit-runtime/src/telemetry/names.rs").read_text()
        for metric in re.findall(r"circuit_breaker_\w+", " ".join(unmatched)):
            self.assertIn(f'"{metric}"', names)
        print(f"{len(alerts)} alerts, {len(queries)} dashboard queries and {len(selectors)} selectors checked")

    def start(self) -> None:
        checkout = self.enterContext(running(example("checkout"), "--serve", "0", stdout=subprocess.PIPE))
        self.service, _, _, self.token = (checkout.stdout.readline().split()[-1] for _ in range(4))
        keyed = self.enterContext(running(example("status_page"), "3", stdout=subprocess.PIPE))
        troubles = self.enterContext(running(example("troubles"), stdout=subprocess.PIPE))
        urls = {"checkout": self.service, "keyed": keyed.stdout.readline(), "troubles": troubles.stdout.readline()}
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        config = {
            "global": {"scrape_interval": "500ms", "evaluation_interval": "1s"},
            "rule_files": [str(MONITORING / "alerts.yml")],
            "scrape_configs": [
                {"job_name": job, "static_configs": [{"targets": [url.split("/")[2]]}]} for job, url in urls.items()
            ],
        }
        (folder / "prometheus.yml").write_text(json.dumps(config))
        self.prometheus = f"127.0.0.1:{free_port()}"
        flags = [f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={folder}/data"]
        self.enterContext(running("prometheus", *flags, f"--web.listen-address={self.prometheus}", "--log.level=error"))

    def set_broken(self, broken: bool) -> None:
        """Presses the button, and waits for the breaker to notice."""
        fetch(self.service + ("break" if broken else "mend"), b"")
        wanted, status = "open" if broken else "closed", f"{self.service}circuit/breaker?name=payments"
        eventually(wanted, lambda: json.loads(fetch(status))["state"] == wanted)

    def ask(self, path: str) -> Any:
        return json.loads(fetch(f"http://{self.prometheus}/api/v1/{path}"))["data"]

    def matches(self, query: str) -> bool:
        results = self.ask("query?" + urlencode({"query": query}))["result"]
        return any(result["value"][1] != "NaN" for result in results)
