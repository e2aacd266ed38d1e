"""The status page in headless Chromium. Needs `chromium` and `chromedriver` on PATH.

With SCREENSHOTS set to a folder, it saves what it sees there.
"""

import base64
import json
import os
import shutil
import subprocess
import unittest
from pathlib import Path
from typing import Any

from harness import eventually, example, fetch, free_port, running

FLAGS: list[str] = [
    "--headless",
    "--window-size=1400,1000",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


class StatusPage(unittest.TestCase):
    def setUp(self) -> None:
        port = free_port()
        self.enterContext(running("chromedriver", f"--port={port}", "--silent"))
        self.driver = f"http://127.0.0.1:{port}"
        eventually("chromedriver", lambda: fetch(f"{self.driver}/status"))
        # Chromium refuses to start as root with its sandbox on.
        flags = FLAGS + (["--no-sandbox"] if os.geteuid() == 0 else [])
        options = {"goog:chromeOptions": {"binary": shutil.which("chromium"), "args": flags}}
        self.driver += "/session/" + self.send("session", {"capabilities": {"alwaysMatch": options}})["sessionId"]
        self.addCleanup(fetch, self.driver, method="DELETE")

    def test_open_breakers_come_first_among_3(self) -> None:
        self.visit("3")
        self.assertEqual(self.texts("h1"), ["2 of 3 breakers not closed"])
        self.assertEqual(self.texts("#trouble-rows a"), ["payments", "webhooks"])
        self.assertEqual(self.texts("#trouble-rows td:nth-child(3)"), ["12 of the last 20 calls failed", "of 40 keys, 1 open"])
        self.assertEqual(self.texts(".tile bdi"), ["search"])
        self.click("#trouble-rows tr:nth-child(2) a")
        eventually("the details", lambda: "tenant-07" in self.texts("#facts a")[:1])
        self.screenshot("3")

    def test_all_the_trouble_fits_on_the_first_screen_among_300(self) -> None:
        self.visit("300")
        self.assertEqual(len(self.texts("#trouble-rows tr, .tile")), 300)
        self.assertEqual(self.texts("#trouble-rows .pill"), ["open", "keys open", "forced open", "bypassed"])
        self.assertTrue(self.script("return document.querySelector('#trouble').getBoundingClientRect().bottom < innerHeight"))
        self.assertTrue(self.script("return document.documentElement.scrollWidth <= innerWidth"))
        self.screenshot("300")
        self.type("#filter", "SEAR")
        self.assertEqual(self.texts("#trouble-rows tr, .tile bdi"), ["search"])

    def test_names_and_keys_stay_text_and_work_in_links(self) -> None:
        name, key = "<img src=x onerror='window.hit=1'>/?&#", "</script><b>.. 100%+決済"
        self.visit("3", name, key)
        self.assertEqual(self.texts("#trouble-rows a")[0], name)
        self.click("#trouble-rows a")
        eventually("the keys", lambda: key in self.texts("#facts a"))
        self.click("#facts a")
        eventually("the key", lambda: self.texts("#summary bdi") == [f"{name} / {key}"])
        self.assertEqual(self.script("return [window.hit, document.querySelectorAll('img, b').length]"), [None, 0])

    def test_the_controls_need_the_token(self) -> None:
        self.visit("3")
        self.click("#trouble-rows a")
        eventually("the controls", lambda: self.texts("#summary .pill") == ["open"])
        self.click("[data-action=reset]")
        eventually("a refusal", lambda: self.texts("#outcome")[0].startswith("Not done"))
        self.type("#token", "test-token")
        self.click("[data-action=reset]")
        eventually("the reset", lambda: self.texts("#trouble-rows a") == ["webhooks"])

    def test_it_refreshes_itself_and_says_when_it_cannot(self) -> None:
        server = self.visit("3")
        fetch(f"{self.page}/controls/force_open?name=search", b"", {"Authorization": "Bearer test-token"})
        eventually("a refresh", lambda: "search" in self.texts("#trouble-rows a") and "search" in self.texts("#transitions a"))
        server.kill()
        eventually("a warning", lambda: "does not answer" in "".join(self.texts("#stale:not([hidden])")))

    def visit(self, *arguments: str) -> subprocess.Popen[str]:
        server = self.enterContext(running(example("status_page"), *arguments, stdout=subprocess.PIPE))
        self.page = server.stdout.readline().strip()
        self.send("url", {"url": self.page})
        eventually("the page", lambda: self.texts("#transitions li"))
        return server

    def send(self, path: str, body: dict[str, Any] | None = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        return json.loads(fetch(f"{self.driver}/{path}", data, {"Content-Type": "application/json"}))["value"]

    def script(self, script: str, *arguments: str) -> Any:
        return self.send("execute/sync", {"script": script, "args": arguments})

    def texts(self, selector: str) -> list[str]:
        return self.script("return [...document.querySelectorAll(arguments[0])].map((it) => it.textContent)", selector)

    def act(self, selector: str, action: str, body: dict[str, Any]) -> None:
        def attempt() -> bool:
            [element] = self.send("element", {"using": "css selector", "value": selector}).values()
            return self.send(f"element/{element}/{action}", body) is None

        # A refresh can replace the element between finding it and using it.
        eventually(selector, attempt)

    def click(self, selector: str) -> None:
        self.act(selector, "click", {})

    def type(self, selector: str, text: str) -> None:
        self.act(selector, "value", {"text": text})

    def screenshot(self, name: str) -> None:
        if folder := os.environ.get("SCREENSHOTS"):
            Path(folder, f"status-{name}.png").write_bytes(base64.b64decode(self.send("screenshot")))
