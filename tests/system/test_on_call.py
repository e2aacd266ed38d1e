"""What the status page of one replica shows of the trouble of the others, in a real fleet."""

import json
import re
import subprocess
from typing import Any

from browser import Browser, beside, post, read
from fleet_harness import STATUS, FleetTest, Relay, Replica, Server
from harness import eventually, fetch
from released import released

ERROR: str = "Last error: <b>no</b> item at https://stock.example"
# A time of day, and then its zone.
ZONED: str = r"\d:\d\d(\s[AP]M)? [A-Z]{3}"


def start(page: str, *troubles: str) -> None:
    for trouble in troubles:
        fetch(beside(page, f"/start/{trouble}"), b"")


def fleet(page: str) -> Any:
    return read(f"{page}/breakers")["fleet"]


class OnCall(Browser):
    """`self.page` is a healthy replica's. `self.other` reaches the store through a relay that a test can close."""

    def setUp(self) -> None:
        super().setUp()
        self.store = Server(self)
        self.relay = Relay(self, self.store)
        _, self.page = self.replica(self.store.url)
        self.process, self.other = self.replica(self.relay.url)
        eventually("both replicas", lambda: fleet(self.page)["replicas"] == 2)
        self.name = fleet(self.other)["replica"]

    def replica(self, url: str) -> tuple[subprocess.Popen[str], str]:
        return self.serve(program="shop", FLEET=url)

    def row(self, name: str) -> str:
        return self.texts(f"#trouble [data-id={name}]")[0]

    def test_trouble_elsewhere_has_its_place_and_cause_on_every_router_and_its_error_only_with_details(self) -> None:
        start(self.other, "items", "policy", "permit", "many")
        fetch(beside(self.other, "/down/stock"), b"")
        for router, hint in [("/counts", "This service does not show errors."), ("/ops/circuit", "Enter the token to see the error.")]:
            self.visit(beside(self.page, router))
            self.sees("h1", "2 of 307 breakers not closed, 1 failing, 1 refusing")
            self.sees("#trouble [data-id=items]", hint)
            self.assertRegex(self.row("items"), r"failing in the fleet.*on another replica, 7\d of the last 100 calls failed")
            self.assertRegex(self.row("partner"), r"refusing in the fleet.*rate_limit of 10/1s is reached; \d+ calls? refused")
            self.assertIn("20 of the last 20 calls failed", self.row("mail"))
            self.assertEqual(len(self.texts("#trouble-rows tr, .tile")), 307)
            self.assertNotRegex(fetch(beside(self.page, f"{router}/breakers")).decode(), f"no</b>|{self.name}")

        self.unlock()
        self.sees("#trouble [data-id=stock]", "Last error: down")
        self.visit(beside(self.page, "/public#name=items"))
        self.sees("#summary li", ERROR)
        self.assertRegex(self.texts("#summary li")[0], f"Failing on {self.name} since .*{ZONED}: .* at .*{ZONED}")
        self.assertIn(ERROR, self.row("items"))
        self.assertEqual(self.texts("b"), [])
        self.assertNotIn("SECRET", self.store.cli("HGETALL", STATUS))
        self.screenshot("on-call")

        # The troubled replica's own page gives the same picture.
        headline = self.texts("h1")
        self.visit(beside(self.other, "/public"))
        self.assertEqual(self.texts("h1"), headline)
        self.assertIn(ERROR, self.row("items"))

    def test_a_failing_replica_shows_a_worse_state_elsewhere_and_keeps_its_history(self) -> None:
        start(self.page, "items")
        self.visit(beside(self.page, "/public#name=items"))
        self.sees("h1", "1 of 5 breakers failing")
        post(self.other, "force_open?name=items&scope=replica")
        self.sees("#summary p", "forced open manually; failing on this replica")
        self.assertEqual((self.texts("h1"), self.texts("#summary .pill")), (["1 of 5 breakers not closed"], ["forced open in the fleet"]))
        self.sees("#options", "open_forlearned, now 500ms")

        post(self.page, "force_open?name=items")
        eventually("the spell to end", lambda: any(re.match(r"failing .*, for \d+ s", it) for it in self.texts("#outages tr")))
        self.sees("#outages", ERROR)

    def test_a_replica_that_is_cut_off_is_silent_and_one_that_restarts_is_not(self) -> None:
        start(self.other, "items")
        self.visit(f"{self.page}#name=stock")
        self.unlock()
        self.sees("h1", "1 of 5 breakers failing")
        self.relay.is_open.clear()
        self.sees("#alarms li", f"{self.name} last reported at")
        self.assertEqual(self.texts("h1"), ["1 of 5 breakers failing, 1 replica silent"])
        self.assertIn(f"on {self.name} (silent)", self.row("items"))
        self.control("force_open")
        self.sees("#outcome", "Partly done: force open applied on 1 of 2 replicas")
        self.sees("#outcome li", f"It is silent: it has lost the store, or has stopped. {self.name}")
        self.screenshot("silent")

        self.relay.is_open.set()
        self.sees("#outcome.done", "applied on 2 of 2 replicas")
        self.assertEqual(post(self.page, "force_open?name=tenants&key=acme")[1]["applied"], 2)
        self.process.kill()
        self.replica(self.store.url)
        self.sees("#fleet", f"probably replaced: {self.name}")
        self.visit(f"{self.page}#name=tenants&key=globex")
        self.unlock()
        self.control("bypass")
        self.sees("#outcome.done", "Done: bypass applied on 2 of 2 replicas")
        self.assertEqual(self.texts("#alarms"), [])

    def test_any_of_hundreds_of_keys_in_trouble_elsewhere_is_found_and_can_be_read(self) -> None:
        start(self.other, "keys")
        self.visit(beside(self.page, "/public#name=hooks"))
        self.sees("#summary", "Keys: 150 open on 1 replica, 150 refusing on 1 replica")
        self.sees("#trouble [data-id=hooks]", f"is refusing on {self.name}")
        self.sees("#facts", "The fleet may have more keys in trouble than it lists")
        self.assertGreater(min(box["width"] for box in self.boxes("#keys td:nth-child(2)")), 100)
        self.screenshot("many-keys")
        self.click("#close")
        for key, cause in [("dead-149", "20 of the last 20 calls failed"), ("eager-149", "rate_limit of 20/3600s is reached")]:
            self.type("#filter", key)
            self.sees("#found tr", f"{key}.example")
            self.sees("#found tr", f"on {self.name}, {cause}")
        self.visit(beside(self.other, "/counts"))
        self.sees("#trouble [data-id=hooks]", "of 300 keys, 150 open, 150 refusing")
        self.assertNotIn(".example", json.dumps(read(beside(self.other, "/counts/breaker?name=hooks"))))

    def test_the_dialog_keeps_what_was_typed_and_tells_what_a_control_comes_to(self) -> None:
        self.visit(f"{self.page}#name=payments")
        self.unlock()
        self.control("stop_injecting")
        self.sees("#outcome", "Nothing to stop: no fault was being injected.")

        self.click("#controls [value=inject]")
        self.assertEqual(self.texts("#consequences"), [""])
        self.type("#reason", "game day")
        self.type("#lasts", "2 weeks")
        self.click("#proceed")
        self.sees("#mistake", "is a time with its unit")
        self.type("#lasts", "2 min")
        self.click("#proceed")
        self.sees("#outcome.done", "applied on 2 of 2 replicas")
        self.assertRegex(self.texts("#outcome")[0], ZONED)
        self.sees("#fleet li", "(game day)")
        self.control("stop_injecting")
        self.sees("#outcome.done", "stop injecting applied")

        self.click("#controls [value=bypass]")
        self.click("#scope [value=replica]")
        self.sees("#consequences", "A restart of this replica undoes it.")

    def test_on_a_phone_a_tap_after_typing_the_token_lands_and_a_due_trial_reads_well(self) -> None:
        start(self.page, "permit")
        self.screen(390, 720)
        self.visit(self.page)
        self.sees("#trouble [data-id=mail] td:nth-child(5)", "due")
        self.sees("#trouble [data-id=mail]", "Replicas: 1 half-open")
        label = "return getComputedStyle(document.querySelector('#trouble [data-id=mail] td:nth-child(5)'), '::before').content"
        self.assertEqual(self.script(label), '"Next trial "')
        self.type("#token", "test-token")
        [tile] = self.boxes(".tile[data-id=stock]")
        self.tap(tile)
        self.sees("#panel-title", "stock")
        self.click("#close")
        self.sees("#token-note", "Accepted")
        self.assertEqual(self.boxes(".tile[data-id=stock]")[0]["y"], tile["y"])
        self.screenshot("phone-token")


class BesideThePreviousRelease(FleetTest):
    def test_trouble_and_silence_are_no_damage_to_it_whichever_release_counts_the_reports(self) -> None:
        program, store = released("replica"), Server(self)
        for service, programs in [("old-counts", [program, None]), ("new-counts", [None, program])]:
            # The first to join counts the reports.
            first, second = (Replica(self, store.url, service, it) for it in programs)
            old, new = (first, second) if programs[0] else (second, first)
            for replica, name in [(new, "mail"), (old, "stock")]:
                replica.ask("fail", name)
            is_open = lambda replica, name: replica.ask("view")["breakers"].get(name, {}).get("states") == {"open": 1}
            eventually("each other's outage", lambda: is_open(old, "mail") and is_open(new, "stock"))
            self.assertEqual(new.ask("view")["breakers"]["stock"]["odd"][0]["reason"], "20 of the last 20 calls failed")
            self.assertEqual([it.ask("view")["skipped_records"] for it in [old, new]], [0, 0])
        Replica(self, store.url, service, program).process.kill()
        eventually("its silence", lambda: new.ask("view")["replaced"])
        self.await_view(old, "replicas", 2)
        self.assertEqual((old.ask("view")["skipped_records"], is_open(old, "mail")), (0, True))
