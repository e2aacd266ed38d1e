"""The status page of replicas that share a store."""

import json
from typing import Any

from browser import Browser, post, read
from fleet_harness import Server
from harness import eventually, fetch


class FleetPage(Browser):
    def setUp(self) -> None:
        super().setUp()
        self.store = Server(self)
        self.page, self.other = (self.serve("300", FLEET=self.store.url)[1] for _ in range(2))
        eventually("both replicas", lambda: self.fleet()["breakers"].get("search", {}).get("states") == {"closed": 2})

    def fleet(self) -> Any:
        return read(f"{self.page}/breakers")["fleet"]

    def states(self, name: str) -> list[str]:
        return [read(f"{page}/breaker?name={name}")["state"] for page in [self.page, self.other]]

    def test_a_control_reaches_the_scope_that_was_confirmed(self) -> None:
        self.visit(f"{self.page}#name=search")
        self.unlock()
        self.click("#controls [value=force_open]")
        self.sees("#question", "Force open search on the whole fleet (2 replicas)?")
        self.type("#reason", "<b>reindexing</b>")
        self.click("#expires [value='15m']")
        self.screenshot("fleet-question")
        self.click("#proceed")
        self.sees("#outcome.done", "applied on 2 of 2 replicas")
        self.assertEqual(self.states("search"), ["forced_open"] * 2)
        self.sees("#summary li", "search: force open (<b>reindexing</b>) since")
        self.sees("#fleet li", ", until ")

        self.open("hosts")
        self.click("#controls [value=bypass]")
        self.click("#scope [value=replica]")
        self.sees("#question", "Bypass hosts and all its keys on this replica only?")
        self.click("#proceed")
        self.sees("#outcome.done", "applied on this replica")
        self.assertEqual(self.states("hosts"), ["bypassed", "closed"])

        self.visit(f"{self.other}#name=hosts")
        self.unlock()
        self.sees("#trouble [data-id=hosts]", "bypassed in the fleet")
        self.sees("#summary", "Replicas: 1 bypassed, 1 closed")
        self.sees("#summary li", read(f"{self.other}/breakers")["fleet"]["breakers"]["hosts"]["odd"][0]["replica"])
        self.screenshot("fleet")

    def test_bad_input_changes_nothing_and_details_need_the_token(self) -> None:
        for bad in ["expires=soon", "expires=0s", "expires=5m&scope=replica", "reason=" + "x" * 2000]:
            self.assertEqual(post(self.page, f"force_open?name=search&{bad}")[0], 400, bad)
        self.assertEqual((self.states("search"), self.fleet()["controls"]), (["closed"] * 2, []))

        status, answer = post(self.page, "force_open?name=search&key=secret-key&reason=secret-reason")
        self.assertEqual((status, answer["scope"], answer["applied"], answer["state"]), (200, "fleet", 2, "forced_open"))
        post(self.other, "bypass?name=hosts&scope=replica")
        odd = eventually("an odd one out", lambda: self.fleet()["breakers"]["hosts"]["odd"])
        public = fetch(f"{self.page}/breakers").decode()
        for detail in ["secret-key", "secret-reason", self.fleet()["replica"], odd[0]["replica"]]:
            self.assertIn(detail, json.dumps(self.fleet()))
            self.assertNotIn(detail, public)
        self.visit(self.page)
        self.sees("#fleet li", "search / a key: force open since")

    def test_a_lost_store_is_shown_and_a_replica_can_still_be_controlled(self) -> None:
        self.visit(f"{self.page}#name=search")
        self.unlock()
        self.store.kill()
        self.sees("#alarms", "The fleet's store is lost")
        self.assertNotIn("Replicas:", self.texts("#summary")[0])
        self.control("force_open")
        self.sees("#outcome.bad", "Not done: the fleet's store is not available")
        self.sees("#outcome", "Choose “This replica only”")
        self.assertEqual((post(self.page, "bypass?name=search")[0], self.states("search")), (503, ["closed"] * 2))
        self.assertEqual(post(self.page, "bypass?name=search&scope=replica")[1]["state"], "bypassed")

    def test_a_shared_rate_a_partial_failure_and_a_batch_are_shown(self) -> None:
        page, _ = (self.serve("3", FLEET=self.store.url, RATE=rate)[1] for rate in ["40", "60"])
        self.visit(f"{page}#name=partner")
        self.sees("#rate", "2 replicas share 40/1s")
        self.sees("#rate .bad", "The replicas state different rates")
        self.assertEqual(self.texts("#rate tr"), [])
        self.unlock()
        self.sees("#rate tr", "spent ")
        self.sees("#rate tr", " refused")
        self.sees("#rate tr", "0 delayed")
        self.sees("#rate tr", "states 60/1s")
        self.screenshot("shared-rate")

        self.sees("#trouble [data-id=items]", "but it refuses none, since others succeed")
        self.sees("#trouble [data-id=items]", "Last error: no <b>such</b> item")
        self.open("ledger")
        self.sees("#summary", "Low priority: up to ")
        self.open("search")
        self.sees("#facts", "No trouble on this replica since it started.")

    def test_a_control_of_many_keys_is_one_transition_and_names_what_it_ends_elsewhere(self) -> None:
        post(self.other, "bypass?name=webhooks&key=tenant-01&scope=replica")
        self.visit(f"{self.page}#name=webhooks")
        self.unlock()
        eventually("a list that the keyboard can scroll", lambda: self.texts("#keys .rows[tabindex='0']"))
        self.control("force_open")
        self.sees("#outcome li", 'it ended this replica\'s own control of the key "tenant-01"')
        self.sees("#transitions li", "webhooks and 40 keys")
        self.sees("#outages", "it was then forced open")
