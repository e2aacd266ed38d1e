"""The status page of a service with 300 breakers, in Chromium."""

import json
import re
import subprocess
import unittest

from browser import AUTHORIZED, ENTER, ESCAPE, SHIFT, TAB, Browser
from harness import eventually, example, fetch, running

GREEN: str = "rgb(26, 127, 55)"
RED: str = "rgb(198, 40, 40)"


class StatusPage(Browser):
    def setUp(self) -> None:
        super().setUp()
        self.server, self.page = self.serve("300")
        self.origin = self.page.removesuffix("/ops/circuit")

    def state(self, name: str) -> str:
        return json.loads(fetch(f"{self.page}/breaker?name={name}"))["state"]

    def post(self, path: str) -> None:
        fetch(self.origin + path, b"", AUTHORIZED)

    def visit_payments(self) -> None:
        self.visit(f"{self.page}#name=payments")
        self.unlock()

    def test_all_the_trouble_fits_on_the_first_screen(self) -> None:
        self.visit(f"{self.page}/")
        self.assertEqual(self.texts("h1"), ["6 of 300 breakers not closed, 1 ramping"])
        self.assertEqual(len(self.texts("#trouble-rows tr, .tile")), 300)
        pills = self.texts("#trouble-rows tr:not([data-id=tax]) .pill")
        self.assertEqual(pills, ["open", "keys open", "forced open", "bypassed", "observe only", "ramping"])
        self.assertTrue(self.is_in_view("#trouble-rows tr:last-child"))
        self.sees("#trouble [data-id=maps]", "would be open now")
        self.screenshot("300")
        self.type("#filter", "SEAR")
        self.assertEqual(self.texts("#trouble-rows tr, .tile bdi"), ["search"])

    def test_a_second_tap_does_nothing_and_the_controls_stay_put(self) -> None:
        self.screen(390, 720)
        self.visit_payments()
        buttons = self.boxes("#controls button")
        for pause in [200, 600, 1000]:
            self.tap(buttons[0], again_after=pause)
            self.sees("#question", "Force open payments on this replica only? This cuts off")
            self.screenshot("phone-question")
            self.press(ESCAPE)
            self.assertEqual((self.state("payments"), self.texts("#panel-title")), ("open", ["payments"]))
        self.control("force_open")
        self.sees("#summary .pill", "forced open")
        self.sees("#outcome.done", "force open applied on this replica")
        self.assertEqual(self.boxes("#controls button"), buttons)
        self.tap(buttons[3])
        self.sees("#question", "Reset payments on this replica only? This closes it and sends its traffic back")
        self.press(ENTER)
        self.assertEqual((self.texts("#question"), self.state("payments")), ([], "forced_open"))

    def test_a_refresh_keeps_focus_and_selection(self) -> None:
        self.visit(self.page)
        while self.focused() != "webhooks":
            self.press(TAB)
        self.script("getSelection().selectAllChildren(document.querySelector('#trouble [data-id=payments] td:nth-child(3)'))")
        self.post("/ops/circuit/controls/force_open?name=search")
        self.sees("#trouble-rows a", "search")
        self.assertEqual(self.script("return getSelection().toString()"), "12 of the last 20 calls failed")
        self.post("/ops/circuit/controls/reset?name=webhooks")
        self.sees(".tile", "webhooks")
        self.press(ENTER)
        self.sees("#panel-title", "webhooks")
        self.assertEqual(self.focused(), "panel")
        for _ in range(8):
            self.press(TAB)
        self.assertEqual(self.focused(), "token")
        self.press(ESCAPE)
        eventually("the focus to return", lambda: not self.texts("#panel") and self.focused().startswith("webhooks"))

    def test_done_is_taken_back_after_a_restart(self) -> None:
        self.visit_payments()
        self.control("force_open")
        self.sees("#outcome", "Done")
        self.server.kill()
        self.server.wait()
        self.serve("300", PORT=self.origin.rpartition(":")[2])
        self.sees("#summary", "open for")
        eventually("the new process", lambda: self.texts("#summary .pill") == ["open"])
        self.assertEqual(self.texts("#outcome"), [""])

    def test_a_late_answer_is_waited_for_and_stays_with_its_breaker(self) -> None:
        self.visit_payments()
        self.post("/fault/late")
        self.control("force_open")
        self.sees("#outcome", "waiting for the answer")
        self.assertEqual(len(self.texts("#controls button:disabled")), 6)
        self.sees("#outcome", "Done")
        self.control("bypass")
        self.open("webhooks")
        eventually("the late answer", lambda: self.script("return performance.getEntriesByType('resource').some((it) => it.name.includes('controls/bypass'))"))
        self.assertEqual((self.texts("#outcome"), self.state("payments")), ([""], "bypassed"))

    def test_a_lost_answer_is_unknown(self) -> None:
        self.visit_payments()
        self.post("/fault/lost")
        self.control("force_open")
        self.sees("#outcome", "Unknown whether it was done: status 502")
        self.sees("#summary .pill", "forced open")

    def test_the_panel_has_each_function_and_a_chart(self) -> None:
        self.visit_payments()
        self.assertEqual(self.texts("#functions code"), ["Orders::quote", "Orders::charge"])
        quote = "timeout 1s, retries 2, backoff 100ms, max_backoff 10s, has a fallback"
        self.assertEqual(self.texts("#functions p"), [quote, "timeout 5s, no retries, no fallback"])
        self.assertNotIn("timeout", self.texts("#options")[0])
        self.sees("#options", "failure_rate50%")
        self.assertEqual([it for it in self.texts("#options td") if it.isdigit()], [], "an option lacks its unit")
        self.assertNotIn("0 calls, 0%", self.texts("#summary")[0])
        self.sees("#chart", "20 calls 12 failed 1 refused")
        self.assertEqual([box["height"] > 0 or box["width"] > 0 for box in self.boxes("#chart polyline")], [True] * 3)
        self.screenshot("panel")

    def test_an_outage_keeps_its_length_and_its_first_reason_through_failed_trials(self) -> None:
        self.visit(f"{self.origin}/counts#name=tax")
        eventually("8 s of outage", lambda: int(self.texts("#summary .time")[0].split()[0]) >= 8)
        self.sees("#summary p", "20 of the last 20 calls failed")
        self.assertGreaterEqual(int(self.texts("#trouble [data-id=tax] .time")[0].split()[0]), 8)
        latest, first = [it for it in self.texts("#transitions li") if " tax" in it]
        self.assertGreater(int(re.search(r"(\d+) failed trials", latest)[1]), 30)
        self.assertIn("20 of the last 20 calls failed", first)

    def test_nothing_unwell_is_green(self) -> None:
        self.visit(f"{self.origin}/public")
        self.assertEqual(self.texts(".tile")[:2], ["hosts45% failed", "reports45% slow"])
        edges = [self.colour(f".tile[data-id={name}]", "borderLeftColor") for name in ["hosts", "reports", "search"]]
        self.assertEqual([edge == GREEN for edge in edges], [False, False, True])
        for name, label in [("webhooks", "keys open"), ("mail", "ramping"), ("hosts", "closed")]:
            self.open(name)
            self.assertEqual(self.texts("#summary .pill"), [label])
            self.assertNotEqual(self.colour("#summary .pill", "borderLeftColor"), GREEN)

    def test_a_bad_token_is_explained_in_the_colour_of_failure(self) -> None:
        self.visit(f"{self.page}#name=payments")
        for token, words in [("", "enter the token"), ("test’token", "curly quotes"), ("wrong", "the token is wrong")]:
            if token:
                self.type("#token", token + ENTER)
                self.sees("#token-note", words)
            self.click("#controls [value=reset]")
            self.sees("#outcome", words)
            self.assertEqual((self.colour("#outcome"), self.state("payments")), (RED, "open"))

    def test_it_says_what_it_cannot_read(self) -> None:
        self.visit(f"{self.page}#name=payments")
        for endpoint, place in [("transitions", "#transitions"), ("breaker", "#summary"), ("breakers", "#stale")]:
            self.post(f"/fault/{endpoint}")
            self.sees(place, "status 502")
            self.assertEqual(bool(self.texts("#stale")), endpoint == "breakers")
        self.server.kill()
        self.sees("#stale", "does not answer (no connection)")
        self.script("scrollTo(0, document.body.scrollHeight)")
        self.assertTrue(self.is_in_view("#stale"))
        self.assertEqual(self.send("title"), "No answer: state unknown")

    def test_a_token_is_not_checked_while_the_service_is_down_and_the_last_copy_stays(self) -> None:
        self.visit_payments()
        self.sees("#functions", "Orders::quote")
        self.server.kill()
        self.sees("#stale", "does not answer")
        self.type("#token", "wrong" + ENTER)
        self.sees("#token-note", "Not checked")
        self.sees("#summary", "Not updated: no connection")
        self.sees("#chart", "12 failed")
        self.sees("#transitions li", "open payments")

    def test_the_filter_finds_keys(self) -> None:
        self.visit(self.page)
        self.type("#filter", "TENANT-0")
        self.sees("#nothing", "Enter the token to find keys")
        self.unlock()
        self.sees("#found a", "webhooks / tenant-09")
        self.assertEqual((self.texts("#found .pill"), self.texts("#nothing")), (["open"] + ["closed"] * 9, []))
        self.click("#found a")
        self.sees("#panel-title", "webhooks / tenant-07")

    def test_tab_stays_in_the_panel(self) -> None:
        self.visit(f"{self.origin}/public#name=webhooks")
        self.sees("#keys a", "tenant-07")
        for keys in [[SHIFT, TAB]] * 2 + [[TAB]] * 4 + [[SHIFT, TAB]] * 4:
            self.press(*keys)
            self.assertTrue(self.script("return document.getElementById('panel').contains(document.activeElement)"))

    def test_an_unknown_name_has_no_controls(self) -> None:
        self.visit(f"{self.page}#name=paymnets")
        self.sees("#summary", "no breaker has this name")
        self.assertEqual(self.texts("#controls"), [])

    def test_a_local_control_of_a_key_is_named_before_it_is_ended(self) -> None:
        self.post("/ops/circuit/controls/force_open?name=webhooks&key=tenant-03")
        self.visit(f"{self.page}#name=webhooks")
        self.unlock()
        self.click("#controls [value=bypass]")
        self.sees("#consequences", "It also ends the control of 1 key:tenant-03: forced open on this replica")

    def test_every_outage_and_every_transition_can_be_read(self) -> None:
        for action in ["force_open", "reset"] * 19:
            self.post(f"/ops/circuit/controls/{action}?name=search")
        self.screen(390, 720)
        self.visit(self.page)
        self.click("#to-transitions")
        self.assertTrue(self.is_in_view("#history h2"))
        self.assertEqual(len(self.texts("#transitions li")), 30)
        self.click("#all-transitions")
        self.assertEqual(len([it for it in self.texts("#transitions li") if " search" in it]), 38)
        self.open("search")
        self.assertEqual(len(self.texts("#outages tr")), 19)

    def test_it_fits_a_phone(self) -> None:
        self.screen(390, 720)
        self.visit(self.page)
        self.screenshot("phone")
        self.assertLessEqual(max(box["right"] for box in self.boxes("td, section, input")), 390)
        self.click(".tile:last-child")
        eventually("the panel", lambda: self.texts("#summary .pill"))
        self.assertTrue(self.is_in_view("#panel-title") and self.is_in_view("#summary .pill"))
        self.assertGreaterEqual(min(box["height"] for box in self.boxes("#controls button, #close, #token, #trouble a")), 44)

    def test_keys_and_paths_need_the_token_or_the_services_consent(self) -> None:
        for address, has_controls in [(f"{self.origin}/counts", False), (self.page, True)]:
            self.visit(f"{address}#name=webhooks")
            self.sees("#summary", "of 40 keys, 1 open")
            self.assertNotRegex(self.texts("main")[0] + self.texts("#panel")[0], r"tenant-|\.rs")
            self.assertEqual(len(self.texts("#controls, #token")), 2 * has_controls)
        self.unlock()
        self.assertEqual(self.texts("#keys a")[0], "tenant-07")
        self.visit(f"{self.origin}/public#name=webhooks")
        self.assertEqual((self.texts("#keys a")[0], self.texts("#controls, #token")), ("tenant-07", []))

    def test_it_shows_settings_and_conflicts(self) -> None:
        self.post("/reload/hosts")
        self.post("/reload/hots")
        self.visit(self.page)
        self.sees("#alarms", "search has conflicting options")
        self.sees("#alarms", "Settings were refused")
        self.sees("#settings", "with 1 change")
        self.unlock()
        self.sees("#alarms li", "slow_call_rate does nothing without slow_call")
        self.sees("#alarms li", "hots")
        self.assertEqual(self.texts("#settings li"), ['"hosts" failure_rate: 50 -> 25'])

    def test_names_and_keys_stay_text_and_work_in_links(self) -> None:
        name, key = "<img src=x onerror='window.hit=1'>/?&#", "</script><b>.. 100%+決済"
        self.visit(self.serve("3", name, key)[1])
        self.unlock()
        self.assertEqual(self.texts("#trouble-rows a")[0], name)
        self.click("#trouble-rows a")
        self.sees("#keys a", key)
        self.click("#keys a")
        self.sees("#summary", "20 of the last 20 calls failed")
        self.control("reset")
        self.sees("#summary .pill", "closed")
        self.assertEqual(self.texts("#panel-title"), [f"{name} / {key}"])
        self.assertEqual(self.script("return [window.hit, document.querySelectorAll('img, b').length]"), [None, 0])


class Example(unittest.TestCase):
    def test_it_serves_the_page_with_a_slash_and_logs_a_control(self) -> None:
        with running(example("checkout"), "--serve", "0", stdout=subprocess.PIPE, stderr=subprocess.PIPE) as service:
            _, page, _, token = (service.stdout.readline().split()[-1] for _ in range(4))
            self.assertEqual(fetch(f"{page}/"), fetch(page))
            fetch(f"{page}/controls/bypass?name=payments", b"", {"Authorization": f"Bearer {token}"})
            service.kill()
            self.assertIn('control used name="payments" action="bypass"', service.stderr.read())
