"""The status page of services under live traffic, alone and in a fleet."""

import json
import re
import subprocess

from browser import ENTER, Browser, beside, post, read
from fleet_harness import Server
from harness import eventually, example, fetch, running


def switch(page: str, way: str, *what: str) -> None:
    for it in what:
        fetch(beside(page, f"/{way}/{it}"), b"")


class Alone(Browser):
    def test_breakers_that_fail_together_are_shown_by_every_router_and_leave_their_outages(self) -> None:
        _, page = self.serve(program="shop")
        switch(page, "down", "payments", "stock", "acme")
        for router, has_keys in [("/counts", False), ("/public", True), ("/ops/circuit", False)]:
            self.visit(beside(page, f"{router}#name=tenants"))
            self.sees("h1", "3 of 5 breakers not closed")
            self.sees("#outages", "so far")
            self.assertEqual("acme" in self.texts("#panel")[0] + self.texts("main")[0], has_keys, router)

        self.unlock()
        self.open("payments")
        eventually("5 s of outage", lambda: read(f"{page}/breaker?name=payments")["outage"]["seconds"] > 5)
        self.control("force_open")
        self.sees("#summary .pill", "forced open")
        [times] = re.findall(r"forced open for (\d+) s: forced open manually.The outage began (\d+) s ago: \d+ of the last 20 calls failed", self.texts("#summary")[0])
        self.assertGreaterEqual(int(times[1]) - int(times[0]), 4)
        self.screenshot("outage")

        switch(page, "up", "payments", "stock", "acme")
        post(page, "reset?name=payments")
        for name, ending in [("payments", "reset manually"), ("stock", "succeeded"), ("tenants", "succeeded")]:
            self.visit(beside(page, f"/counts#name={name}"))
            self.sees("#outages", ending)
            [outage] = self.texts("#outages tr")
            self.assertRegex(outage, r", for \d+ s, [1-9]\d+ calls refused.*of the last 20 calls failed(; it was then forced open)?. Ended: ")

    def test_a_pause_is_shown_with_its_key_and_the_calls_that_wait(self) -> None:
        _, page = self.serve(program="shop")
        fetch(beside(page, "/throttle"), b"")
        self.visit(beside(page, "/counts"))
        self.sees("#trouble [data-id=uploads]", "1 key paused at the server's request.3 calls waiting.")
        self.visit(beside(page, "/public"))
        self.sees("#trouble [data-id=uploads]", "paused at the server's request: photos (")
        self.click("#trouble [data-id=uploads] div a")
        self.sees("#summary", "the server asked for a pause of 60 s")
        self.assertRegex(self.texts("#summary")[0], r"Paused at the server's request, with \d+ s left.3 calls waiting")

    def test_a_fault_is_injected_into_one_key_and_stopped(self) -> None:
        _, page = self.serve(program="shop")
        self.visit(f"{page}#name=tenants&key=acme")
        self.unlock()
        self.click("#controls [value=inject]")
        self.type("#percent", "300")
        self.click("#proceed")
        self.assertEqual((self.texts("#confirm :invalid") != [], self.focused()), (True, "percent"))
        self.click("#cancel")
        self.click("#controls [value=inject]")
        self.assertEqual(self.script("return document.getElementById('percent').value"), "30")
        self.type("#percent", "10")
        self.type("#delay", "500 ms")
        self.type("#lasts", "151s")
        self.click("#proceed")
        self.sees("#summary .injected", "tenants / acme: delay 10% of attempts by 500ms, 2 min ")
        self.control("stop_injecting")
        eventually("the banner to go", lambda: not self.texts(".injected"))

    def test_a_build_without_the_feature_cannot_inject(self) -> None:
        with running(example("checkout", "--package=circuit-examples"), "--serve", "0", stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as service:
            _, page, _, token = (service.stdout.readline().split()[-1] for _ in range(4))
            self.visit(f"{page}#name=payments")
            self.sees("#controls", "Reset")
            self.assertEqual(len(self.texts("#controls button")), 4)
            self.assertEqual(post(page, "inject?name=payments&percent=30&expires=1m", token)[0], 404)


class InAFleet(Browser):
    def setUp(self) -> None:
        super().setUp()
        self.store = Server(self)
        self.processes, self.pages = zip(*[self.replica(**extra) for extra in [{}, {"EXTRA": "mail"}, {}]])
        self.page = self.pages[2]
        eventually("three replicas", lambda: all(read(f"{it}/breakers")["fleet"]["replicas"] == 3 for it in self.pages))

    def replica(self, **environment: str) -> tuple:
        return self.serve(program="shop", FLEET=self.store.url, **environment)

    def test_a_tenant_that_fails_on_other_replicas_is_found_from_this_one(self) -> None:
        for page in self.pages[:2]:
            switch(page, "down", "acme")
        first, second = (read(f"{page}/breakers")["fleet"]["replica"] for page in self.pages[:2])
        self.visit(beside(self.page, "/counts"))
        self.sees("#trouble [data-id=tenants]", "Keys: open on 2 replicas")
        self.assertEqual(self.texts("#trouble .pill"), ["keys open in the fleet"])
        self.assertNotRegex(self.texts("main")[0], f"acme|{first}")

        self.visit(beside(self.page, "/public"))
        for text in ["acme", first, second]:
            self.sees("#trouble [data-id=tenants]", text)
        self.screenshot("fleet-keys")
        self.type("#filter", "acm")
        self.sees("#found", second)
        self.click("#found a")
        self.sees("#summary", "calls failed; closed on this replica")
        self.sees("#summary li", first)

    def test_a_control_is_reported_as_it_turned_out(self) -> None:
        post(self.page, "force_open?name=tenants&key=acme&expires=24h&reason=abuse")
        post(self.page, "bypass?name=tenants&key=globex")
        self.visit(f"{self.page}#name=tenants&key=globex")
        self.unlock()
        self.sees("#summary li", "tenants / globex: bypass")
        self.assertNotIn("acme", self.texts("#summary")[0])

        self.open("tenants")
        self.click("#controls [value=force_open]")
        self.sees("#consequences", "It also ends the control of 2 keys:acme: force open (abuse)")
        self.screenshot("fleet-consequences")
        self.type("#reason", "moving house" + ENTER)
        self.sees("#outcome.done", "applied on 3 of 3 replicas")
        self.sees("#fleet li", "moving house")

        self.click("#keys a")
        self.sees("#panel-title", "tenants / acme")
        self.control("reset")
        self.sees("#outcome.bad", "No effect: reset applied on 0 of 3 replicas")
        self.sees("#outcome li", "It stays forced open, as the whole breaker is")
        self.screenshot("fleet-no-effect")

        post(self.page, "force_open?name=stock&expires=2s")
        self.sees("#transitions li", "its control expired")

    def test_a_breaker_of_other_replicas_is_controlled_and_a_receipt_catches_up(self) -> None:
        self.visit(self.page)
        self.unlock()
        self.open("mail")
        self.sees("#summary", "not in use on this replica")
        self.control("force_open")
        self.sees("#outcome.done", "applied on 1 of 1 replica")
        self.sees("#summary .pill", "forced open in the fleet")
        self.assertEqual(read(f"{self.pages[1]}/breaker?name=mail")["state"], "forced_open")
        self.assertEqual(post(self.page, "force_open?name=mial")[0], 404)

        self.open("stock")
        self.click("#controls [value=bypass]")
        self.replica()
        self.processes[0].kill()
        self.click("#proceed")
        self.sees("#outcome", "3 of 4 replicas")
        self.sees("#outcome.done", "applied on 3 of 3 replicas")

    def test_30_percent_of_payments_fail_for_ten_minutes_and_fall_back(self) -> None:
        # This example's replicas have the breaker `payments`, and lack the feature.
        plain = self.enterContext(running(example("fleet", "--package=circuit-examples"), self.store.url, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        plain.stdout.readline()
        paid = lambda: [sum(it) for it in zip(*[json.loads(fetch(beside(page, "/paid"))) for page in self.pages])]
        self.visit(f"{self.page}#name=payments")
        self.unlock()
        self.click("#controls [value=inject]")
        self.sees("#question", "Inject a fault into payments on the whole fleet (4 replicas)?")
        self.screenshot("inject-question")
        self.click("#proceed")
        self.sees("#outcome", "Partly done: inject a fault applied on 3 of 4 replicas")
        self.sees("#outcome li", "It was built without the feature `inject`")
        self.screenshot("inject")

        made, fell_back = paid()
        eventually("600 payments", lambda: sum(paid()) > made + fell_back + 600)
        made, fell_back = (after - before for after, before in zip(paid(), [made, fell_back]))
        self.assertAlmostEqual(fell_back / (made + fell_back), 0.3, delta=0.1)

        self.screen(390, 720)
        self.visit(beside(self.pages[0], "/counts"))
        self.sees("#faults", "payments: faults on 3 replicas")
        self.assertRegex(self.texts("#faults")[0], r"payments: fail 30% of attempts, (8|9|10) min( \d+ s)? left")
        self.sees("#fleet li", "payments: inject a fault, to fail 30% of attempts")
        self.script("scrollTo(0, document.body.scrollHeight)")
        self.assertTrue(self.is_in_view("#faults") and self.send("title").startswith("Faults injected"))

        self.assertEqual(post(self.page, "stop_injecting?name=payments")[0], 200)
        eventually("the banner to go", lambda: not self.texts("#faults"))
        made, fell_back = paid()
        eventually("more payments", lambda: paid()[0] > made + 50)
        self.assertEqual(paid()[1], fell_back)
