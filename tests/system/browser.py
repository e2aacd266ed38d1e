"""Headless Chromium, driven as a person would. Needs `chromium` and `chromedriver` on PATH.

With SCREENSHOTS set to a folder, it saves what it sees there.
"""

import base64
import json
import os
import shutil
import subprocess
import unittest
import urllib.error
from pathlib import Path
from typing import Any

from harness import eventually, example, fetch, free_port, running

FLAGS: list[str] = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
SHIFT: str = "\ue008"
TAB: str = "\ue004"
ENTER: str = "\ue007"
ESCAPE: str = "\ue00c"
TOKEN: str = "test-token"
AUTHORIZED: dict[str, str] = {"Authorization": f"Bearer {TOKEN}"}


def read(url: str) -> Any:
    return json.loads(fetch(url, None, AUTHORIZED))


def post(page: str, control: str, token: str = TOKEN) -> tuple[int, Any]:
    try:
        return 200, json.loads(fetch(f"{page}/controls/{control}", b"", {"Authorization": f"Bearer {token}"}))
    except urllib.error.HTTPError as error:
        with error:
            return error.code, json.load(error)


def beside(page: str, path: str) -> str:
    """Another address of the service whose page this is."""
    return page.removesuffix("/ops/circuit") + path


class Browser(unittest.TestCase):
    """One browser for the tests of a class. A test fails if its page throws."""

    @classmethod
    def setUpClass(cls) -> None:
        port = free_port()
        cls.enterClassContext(running("chromedriver", f"--port={port}", "--silent"))
        cls.driver = f"http://127.0.0.1:{port}"
        eventually("chromedriver", lambda: fetch(f"{cls.driver}/status"))
        # Chromium refuses to start as root with its sandbox on.
        flags = FLAGS + (["--no-sandbox"] if os.geteuid() == 0 else [])
        options = {"goog:chromeOptions": {"binary": shutil.which("chromium"), "args": flags}, "goog:loggingPrefs": {"browser": "SEVERE"}}
        cls.driver += "/session/" + cls.send("session", {"capabilities": {"alwaysMatch": options}})["sessionId"]
        cls.addClassCleanup(fetch, cls.driver, method="DELETE")

    def setUp(self) -> None:
        self.screen(1400, 900)

    def tearDown(self) -> None:
        self.assertEqual([it for it in self.send("se/log", {"type": "browser"}) if it["source"] == "javascript"], [])

    def serve(self, *arguments: str, program: str = "status_page", **environment: str) -> tuple[subprocess.Popen[str], str]:
        """Starts a service, and returns it with the address of its page."""
        server = self.enterContext(running(example(program), *arguments, stdout=subprocess.PIPE, env=os.environ | environment))
        return server, server.stdout.readline().strip()

    def visit(self, address: str) -> None:
        self.send("url", {"url": "about:blank"})
        self.send("url", {"url": address})
        self.sees("#updated", "Updated")

    def unlock(self) -> None:
        self.type("#token", TOKEN + ENTER)
        self.sees("#token-note", "Accepted")

    def open(self, name: str) -> None:
        self.click(f"main [data-id='{name}'] a, a[data-id='{name}']")
        self.sees("#panel-title", name)
        eventually("the panel", lambda: self.texts("#summary .pill"))

    def control(self, action: str) -> None:
        self.click(f"#controls [value={action}]")
        self.click("#proceed")

    def sees(self, selector: str, text: str) -> None:
        try:
            eventually(text, lambda: any(text in it for it in self.texts(selector)), 40)
        except AssertionError:
            self.fail(f"{selector} shows {self.texts(selector)}, without {text!r}")

    def texts(self, selector: str) -> list[str]:
        """The text of each match that is displayed."""
        return self.script("return [...document.querySelectorAll(arguments[0])].filter((it) => it.checkVisibility()).map((it) => it.textContent)", selector)

    def boxes(self, selector: str) -> list[dict[str, float]]:
        return self.script("return [...document.querySelectorAll(arguments[0])].map((it) => it.getBoundingClientRect().toJSON())", selector)

    def colour(self, selector: str, part: str = "color") -> str:
        return self.script("return getComputedStyle(document.querySelector(arguments[0]))[arguments[1]]", selector, part)

    def is_in_view(self, selector: str) -> bool:
        """Whether its middle is on the screen, with nothing over it."""
        return self.script(
            """const element = document.querySelector(arguments[0]), { x, y, width, height } = element.getBoundingClientRect();
            return element.contains(document.elementFromPoint(x + width / 2, y + height / 2))""",
            selector,
        )

    def focused(self) -> str:
        return self.script("return document.activeElement.id || document.activeElement.textContent")

    def screen(self, width: int, height: int) -> None:
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 600}
        self.send("goog/cdp/execute", {"cmd": "Emulation.setDeviceMetricsOverride", "params": size})

    def tap(self, box: dict[str, float], again_after: int | None = None) -> None:
        """Presses a place on the screen, whatever is there by now, and perhaps again some milliseconds later."""
        move = {"type": "pointerMove", "x": int(box["x"] + box["width"] / 2), "y": int(box["y"] + box["height"] / 2)}
        steps = [move, {"type": "pointerDown", "button": 0}, {"type": "pointerUp", "button": 0}]
        steps += [{"type": "pause", "duration": again_after}, *steps] if again_after else []
        self.send("actions", {"actions": [{"type": "pointer", "id": "pointer", "actions": steps}]})

    def press(self, *keys: str) -> None:
        steps = [{"type": way, "value": key} for way in ["keyDown", "keyUp"] for key in keys]
        self.send("actions", {"actions": [{"type": "key", "id": "keyboard", "actions": steps}]})

    def click(self, selector: str) -> None:
        self.act(selector, "click", {})

    def type(self, selector: str, text: str) -> None:
        self.script("document.querySelector(arguments[0]).select()", selector)
        self.act(selector, "value", {"text": text})

    def act(self, selector: str, action: str, body: dict[str, Any]) -> None:
        [element] = self.send("element", {"using": "css selector", "value": selector}).values()
        self.send(f"element/{element}/{action}", body)

    def screenshot(self, name: str) -> None:
        if folder := os.environ.get("SCREENSHOTS"):
            Path(folder, f"status-{name}.png").write_bytes(base64.b64decode(self.send("screenshot")))

    def script(self, script: str, *arguments: str) -> Any:
        return self.send("execute/sync", {"script": script, "args": arguments})

    @classmethod
    def send(cls, path: str, body: dict[str, Any] | None = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        return json.loads(fetch(f"{cls.driver}/{path}", data, {"Content-Type": "application/json"}))["value"]
